"""Reading a request's body within its limits, and writing one."""

import json
from collections.abc import AsyncGenerator
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from .errors import TOO_DEEP, ApiError

MAX_BODY_BYTES = 32_000_000
_DEEPEST = 100


async def blocks_of(client: Request) -> AsyncGenerator[bytes]:
    too_large = ApiError(413, f"A request may be {MAX_BODY_BYTES // 10**6} MB. Send less at a time.")
    if int(client.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    size = 0
    try:
        async for block in client.stream():
            if (size := size + len(block)) > MAX_BODY_BYTES:
                raise too_large
            yield block
    except ClientDisconnect:
        raise ApiError(400, "The body was cut off.") from None


def _is_too_deep(body: object) -> bool:
    level: list[Any] = [body]
    for _ in range(_DEEPEST):
        values = (value for outer in level for value in (outer.values() if isinstance(outer, dict) else outer))
        level = [value for value in values if isinstance(value, dict | list)]
    return bool(level)


async def json_of(client: Request) -> dict[str, Any]:
    try:
        body = json.loads(b"".join([block async for block in blocks_of(client)]))
    except RecursionError:
        raise ApiError(400, TOO_DEEP) from None
    except ValueError as error:
        raise ApiError(400, f"The body is not valid JSON ({error}).") from None
    if not isinstance(body, dict):
        raise ApiError(400, "The body must be a JSON object.")
    if _is_too_deep(body):
        raise ApiError(400, TOO_DEEP)
    return body


def json_response(value: object) -> Response:
    return Response(json.dumps(value), media_type="application/json")
