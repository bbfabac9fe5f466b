"""Signing in to a remote MCP server with OAuth. The flow is the SDK's. Its tokens are kept as our other keys are."""

import asyncio
import json
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cutaway_engine import NetworkError, connect_async

from ..errors import AppError
from ..storage import paths
from ..storage.lock import vault
from ..waiting import POLL_SECONDS, Cancel

if TYPE_CHECKING:
    from mcp.client.oauth import StoreKey, UserAuth

_TOKENS = "tokens"  # the SDK's kind of entry for them
_lock = threading.Lock()
Entries = dict[str, tuple[str, str, float | None]]  # by the SDK's key: the kind, the value and when it expires


def _file() -> Path:
    return paths.data_dir() / "mcp-sign-ins.json"


def _read() -> dict[str, Entries]:
    """By server address. A damaged file only costs signing in again."""
    with suppress(FileNotFoundError, ValueError):
        if isinstance(stored := json.loads(vault.read(_file())), dict):
            return stored
    return {}


def _write(url: str, entries: Entries) -> None:
    if kept := {address: found for address, found in (_read() | {url: entries}).items() if found}:
        vault.write(_file(), json.dumps(kept))
    else:
        _file().unlink(missing_ok=True)


class _TokenStore:
    """The SDK's `OAuthStore`, for one server."""

    def __init__(self, url: str) -> None:
        self._url = url

    def _current(self) -> Entries:
        entries = _read().get(self._url, {})
        return {key: entry for key, entry in entries.items() if entry[2] is None or entry[2] > time.time()}

    async def get(self, key: "StoreKey", /) -> str | None:
        entry = self._current().get(str(key))
        return entry[1] if entry else None

    async def compare_and_set(
        self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        with _lock:
            entries = self._current()
            if entries.pop(str(key), ("", None))[1] != expected:
                return False
            if value is not None:
                entries[str(key)] = (key.kind, value, time.time() + ttl if ttl else None)
            _write(self._url, entries)
        return True


def auth_for(url: str) -> "UserAuth":
    """It sends and refreshes the stored tokens, and never opens a browser by itself."""
    from mcp.client.oauth import OAuthApp

    app = OAuthApp("Cutaway", store=_TokenStore(url), http_client_factory=lambda: connect_async(url, {}))
    return app.auth(url, user_id="owner")


def is_signed_in(url: str) -> bool:
    values = (value for kind, value, _ in _read().get(url, {}).values() if kind == _TOKENS)
    return any(json.loads(value).get("tokens") for value in values)


def _run(work: Coroutine[Any, Any, object], cancel: Cancel) -> None:
    async def until_stopped() -> None:
        task = asyncio.create_task(work)
        while not task.done():
            await asyncio.wait([task], timeout=POLL_SECONDS)
            cancel.check()
        task.result()

    asyncio.run(until_stopped())


def sign_in(url: str, open_in_browser: Callable[[str], object], cancel: Cancel) -> None:
    """Blocks until the person has agreed in their browser, for five minutes at most."""
    from mcp.client.oauth import OAuthError, PreRegistrationRequiredError, authorize_in_browser

    async def open_url(address: str) -> None:
        open_in_browser(address)

    try:
        _run(authorize_in_browser(auth_for(url), open_url=open_url), cancel)
    except PreRegistrationRequiredError:
        raise AppError(
            "This server lets only apps that it knows sign in. Get a token from it, and add that as a header."
        ) from None
    except OAuthError as error:
        cause = error.__cause__ if isinstance(error.__cause__, NetworkError) else error
        raise AppError(f"Signing in failed: {str(cause).rstrip('.')}. Try again.") from None


def sign_out(url: str, cancel: Cancel) -> None:
    """The server is asked to revoke the tokens. They leave this machine whether or not it answers."""
    try:
        if is_signed_in(url):
            with suppress(Exception):
                _run(auth_for(url).delete_tokens(), cancel)
    finally:
        with _lock:
            _write(url, {})


def addresses() -> list[str]:
    """Of the servers for which anything is stored."""
    return list(_read())
