"""Who may use the API: programs on this machine, and the web pages that were allowed, with the key."""

import hmac
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from .errors import ApiError
from .host import Access

_OWN_NAMES = ("127.0.0.1", "localhost")


def _refusing(app: ASGIApp, refusal_of: Callable[[Headers], ApiError | None]) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = refusal_of(Headers(scope=scope))
        await (refusal.response(scope["path"]) if refusal else app)(scope, receive, send)

    return guard


def guarded(app: ASGIApp, key: str, port: int, access: Access) -> ASGIApp:
    """A browser asks whether it may call before it sends any key, so that is answered between the two checks."""
    names = [*_OWN_NAMES, *map(str.lower, access.hosts)]
    hosts = {*names, *(f"{name}:{port}" for name in names)}
    origins = {None, *access.origins, *(f"http://{name}:{port}" for name in _OWN_NAMES)}

    def stranger(headers: Headers) -> ApiError | None:
        # A page that points its own name at this machine still sends that name as the Host.
        if headers.get("host", "").lower() not in hosts:
            return ApiError(
                403, "That Host is refused. Call 127.0.0.1, or name it with --allow-host.", "foreign_origin"
            )
        if headers.get("origin") in origins:
            return None
        text = (
            "Web pages are refused. Call 127.0.0.1, and allow the page's origin in Settings or with --allow-origin."
        )
        return ApiError(403, text, "foreign_origin")

    def without_key(headers: Headers) -> ApiError | None:
        # A browser names a page's origin, or else says that another site made the request.
        is_from_page = "origin" in headers or headers.get("sec-fetch-site", "none") != "none"
        if not (access.needs_key or is_from_page):
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = (token if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        if any(hmac.compare_digest(text.strip().encode("latin-1"), key.encode()) for text in given):
            return None
        text = "Send the key as “Authorization: Bearer …” or “x-api-key”. See “cutaway serve”, or Settings, API."
        text += (
            "" if is_from_page else " For a program that cannot send one, there is a switch there, and --no-key."
        )
        return ApiError(401, text, "invalid_api_key")

    browsable = CORSMiddleware(
        _refusing(app, without_key), access.origins, ("GET", "POST", "DELETE"), ("*",), allow_private_network=True
    )
    return _refusing(browsable, stranger)
