"""Every request that the app has made, for the Privacy page."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from cutaway_engine import watch_network

from . import paths


@dataclass(frozen=True, slots=True)
class Entry:
    time: float
    method: str
    url: str
    blocked: bool


def file() -> Path:
    return paths.data_dir() / "requests.jsonl"


def start(is_offline: Callable[[], bool]) -> None:
    def allow(method: str, url: str) -> bool:
        entry = Entry(time.time(), method, url, blocked=is_offline())
        with paths.prepare(file()).open("a", encoding="utf-8") as log:
            print(json.dumps(asdict(entry)), file=log)
        return not entry.blocked

    watch_network(allow)


def entries() -> list[Entry]:
    found = []
    with suppress(FileNotFoundError):
        for line in file().read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                found.append(Entry(**json.loads(line)))
    return found
