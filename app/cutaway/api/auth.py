"""Who may use the API, and errors in OpenAI's shape."""

import hmac
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_KINDS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_OWN_NAMES = ("127.0.0.1", "localhost")


class ApiError(Exception):
    """A refusal, with its HTTP status and OpenAI's body."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        self.status = status
        kind = _KINDS.get(status, "server_error" if status >= 500 else "invalid_request_error")
        message = message.encode(errors="replace").decode()
        self.body: dict[str, Any] = {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status, {"Retry-After": "1"} if self.status in (429, 503) else None)


class AuthMiddleware:
    """Lets through only programs on this machine that have the key."""

    def __init__(self, app: ASGIApp, key: str, port: int) -> None:
        self._app = app
        self._key = key.encode()
        self._hosts = {*_OWN_NAMES, *(f"{name}:{port}" for name in _OWN_NAMES)}
        self._origins = {None, *(f"http://{name}:{port}" for name in _OWN_NAMES)}

    def _refusal(self, headers: Headers) -> ApiError | None:
        # A page that points its own name at this machine still sends that name as the Host.
        if headers.get("host", "").lower() not in self._hosts or headers.get("origin") not in self._origins:
            return ApiError(
                403, "Requests from web pages are refused. Call 127.0.0.1 from a program.", "foreign_origin"
            )
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(key.strip().encode("latin-1"), self._key):
            text = "Send the key as “Authorization: Bearer …”. See “cutaway serve”, or Settings, Servers."
            return ApiError(401, text, "invalid_api_key")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope))
        await (refusal.response() if refusal else self._app)(scope, receive, send)
