"""The latest requests that the app has made, for the Privacy page."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from cutaway_engine import use_hub_token, watch_network

from ..records import Moment, checked
from . import hub_token, paths
from .lock import vault

ROTATE_AT_BYTES = 250_000


@dataclass(frozen=True, slots=True)
class LoggedRequest:
    """One request, made or blocked."""

    time: Moment
    method: str
    url: str
    blocked: bool


def _files() -> tuple[Path, Path]:
    """The older half of the log, and the newer."""
    return paths.data_dir() / "requests.1.jsonl", paths.data_dir() / "requests.jsonl"


def start(is_offline: Callable[[], bool]) -> None:
    """Stand at the engine's door to the network."""

    def allow(method: str, url: str) -> bool:
        entry = LoggedRequest(time.time(), method, url, blocked=is_offline())
        older, newer = _files()
        with suppress(FileNotFoundError):
            if newer.stat().st_size > ROTATE_AT_BYTES:
                newer.replace(older)
        vault.append(newer, f"{json.dumps(asdict(entry))}\n")
        return not entry.blocked

    watch_network(allow)
    use_hub_token(hub_token.read)


def entries() -> list[LoggedRequest]:
    """The oldest first."""
    found = []
    for file in _files():
        with suppress(FileNotFoundError):
            for line in vault.read(file).splitlines():
                with suppress(ValueError):
                    found.append(checked(LoggedRequest, json.loads(line)))
    return found
