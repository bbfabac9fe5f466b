"""Who may use the API: programs on this machine, and the web pages that were allowed, with the key."""

import hmac
from collections.abc import Callable, Collection

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from .errors import ApiError

_OWN_NAMES = ("127.0.0.1", "localhost")


def _refusing(app: ASGIApp, refusal_of: Callable[[Headers], ApiError | None]) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = refusal_of(Headers(scope=scope))
        await (refusal.response(scope["path"]) if refusal else app)(scope, receive, send)

    return guard


def guarded(app: ASGIApp, key: str, port: int, allowed_origins: Collection[str]) -> ASGIApp:
    """A browser asks whether it may call before it sends any key, so that is answered between the two checks."""
    hosts = {*_OWN_NAMES, *(f"{name}:{port}" for name in _OWN_NAMES)}
    origins = {None, *allowed_origins, *(f"http://{name}:{port}" for name in _OWN_NAMES)}

    def stranger(headers: Headers) -> ApiError | None:
        # A page that points its own name at this machine still sends that name as the Host.
        if headers.get("host", "").lower() in hosts and headers.get("origin") in origins:
            return None
        text = (
            "Web pages are refused. Call 127.0.0.1, and allow the page's origin in Settings or with --allow-origin."
        )
        return ApiError(403, text, "foreign_origin")

    def without_key(headers: Headers) -> ApiError | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = (token if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        if any(hmac.compare_digest(text.strip().encode("latin-1"), key.encode()) for text in given):
            return None
        text = "Send the key as “Authorization: Bearer …” or “x-api-key”. See “cutaway serve”, or Settings, API."
        return ApiError(401, text, "invalid_api_key")

    browsable = CORSMiddleware(
        _refusing(app, without_key), allowed_origins, ("GET", "POST"), ("*",), allow_private_network=True
    )
    return _refusing(browsable, stranger)
