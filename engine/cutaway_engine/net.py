"""The one door to the network."""

import ipaddress
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from .errors import NetworkError

if TYPE_CHECKING:
    import httpx2

TIMEOUT_SECONDS = 30

_watcher: Callable[[str, str], bool] | None = None
_hub_token: Callable[[], str] = str


def watch_network(allow: Callable[[str, str], bool] | None) -> None:
    """Show every request's method and URL to `allow`, on the thread that makes it. False blocks it."""
    global _watcher
    _watcher = allow


def use_hub_token(token: Callable[[], str]) -> None:
    """Ask `token` for the Hub's access token. While it gives none, HF_TOKEN or that of “hf auth login” serves."""
    global _hub_token
    _hub_token = token


def hub_token() -> str | None:
    return _hub_token() or None


def _check(request: "httpx2.Request") -> None:
    # Without the query, which holds a download's signed credential or the words of a search.
    if _watcher and not _watcher(
        request.method, str(request.url.copy_with(query=None, username=None, password=None))
    ):
        raise NetworkError(
            "Cutaway is set to work offline. Turn that off under Settings, Privacy, to use the network."
        )


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def _client_options(url: str) -> dict[str, Any]:
    # A proxy could not reach this machine's own ports, and has no business seeing what goes to them.
    return {"trust_env": not _is_loopback(urlsplit(url).hostname or ""), "timeout": TIMEOUT_SECONDS}


@contextmanager
def _proxy_explained() -> Iterator[None]:
    """Making a client reads the proxies that the environment names."""
    try:
        yield
    except ValueError:
        raise NetworkError(
            "The proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. "
            "Its address must start with http://, https://, socks5:// or socks5h://."
        ) from None


def _pin_to_public_address(request: "httpx2.Request") -> None:
    """The address that was checked is the one that is connected to, so a name cannot change its answer in between."""
    host = request.url.raw_host.decode()
    try:
        found = [
            ipaddress.ip_address(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        ]
    except (OSError, ValueError):
        raise NetworkError(f"Could not find {host}. Check the address, and the connection.") from None
    plain = [getattr(address, "ipv4_mapped", None) or address for address in found]
    if not all(address.is_global and not address.is_multicast for address in plain):
        raise NetworkError(
            f"{host} is on this machine or its private network. Type its address yourself to allow it."
        )
    request.url = request.url.copy_with(host=str(min(plain, key=lambda address: address.version)))
    request.extensions["sni_hostname"] = host


@contextmanager
def connect(url: str, *, public_only: bool = False) -> Iterator["httpx2.Client"]:
    """A client for a server that the user named. It follows no redirect, so nothing goes anywhere else."""
    import httpx2

    hooks = [_check, _pin_to_public_address] if public_only else [_check]  # offline, not even a name is looked up

    try:
        with _proxy_explained():
            client = httpx2.Client(event_hooks={"request": hooks}, **_client_options(url))
        with client:
            yield client
    except (httpx2.RequestError, httpx2.InvalidURL) as error:
        raise NetworkError(
            f"Could not reach {urlsplit(url).netloc.rpartition('@')[2]} ({type(error).__name__}). "
            "Check its address, and that it is running."
        ) from None


class HangUp:
    """Ends a request from another thread, even while the server is silent. `note` is the request's trace."""

    def __init__(self) -> None:
        self._sockets: list[socket.socket] = []

    def note(self, event: str, facts: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._sockets.append(facts["return_value"].get_extra_info("socket"))

    def now(self) -> None:
        for connection in self._sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def connect_async(url: str, headers: dict[str, str]) -> "httpx2.AsyncClient":
    """For streams that may be silent for long: the caller sets the deadline."""
    import httpx2

    async def check(request: httpx2.Request) -> None:
        _check(request)

    options = _client_options(url)
    options["timeout"] = None
    with _proxy_explained():
        return httpx2.AsyncClient(headers=headers, event_hooks={"request": [check]}, **options)


def silence_telemetry() -> None:
    """Stop the Hub client's own requests. It reads this when it is imported, and mlx-lm imports it."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@contextmanager
def hub() -> Iterator["httpx2.Client"]:
    """The Hub client's connection pool, with failures to connect put into plain words."""
    silence_telemetry()
    import httpx2
    from huggingface_hub import constants, errors, get_session

    constants.HF_HUB_DISABLE_TELEMETRY = True
    with _proxy_explained():
        client = get_session()
    if _check not in client.event_hooks["request"]:  # the hook runs for redirects too
        client.event_hooks["request"].append(_check)
    try:
        yield client
    except errors.OfflineModeIsEnabled:
        raise NetworkError(
            "This model has to be downloaded, but HF_HUB_OFFLINE is set. Unset it, or pick a model on disk."
        ) from None
    except httpx2.TransportError as error:
        raise NetworkError(
            f"Could not reach {constants.ENDPOINT} ({type(error).__name__}). "
            "Check the connection and try again: the download goes on from where it stopped."
        ) from error
