"""Caches on disk: one safetensors file a conversation, in a folder for each model. All are disposable."""

import json
import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import mlx.core as mx

from .. import device
from ..request import Owner
from .entry import CacheEntry
from .names import chat_file_stem
from .window import Span, Window

FORMAT = 1
_log = logging.getLogger(__name__)


def _flatten(tree: Any, arrays: dict[str, mx.array]) -> Any:
    if isinstance(tree, mx.array):
        if not tree.size:  # safetensors cannot hold an empty array
            return {"empty": tree.shape, "dtype": str(tree.dtype).rpartition(".")[2]}
        arrays[key := str(len(arrays))] = mx.contiguous(tree)
        return {"array": key}
    return [_flatten(item, arrays) for item in tree] if isinstance(tree, list | tuple) else tree


def _rebuild(tree: Any, arrays: dict[str, mx.array]) -> Any:
    if isinstance(tree, dict):
        return arrays[tree["array"]] if "array" in tree else mx.zeros(tree["empty"], getattr(mx, tree["dtype"]))
    return [_rebuild(item, arrays) for item in tree] if isinstance(tree, list) else tree


def _is_whole(path: Path) -> bool:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        header_size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(min(header_size, size)))
    ends = (array["data_offsets"][1] for name, array in header.items() if name != "__metadata__")
    return bool(size == 8 + header_size + max(ends))


def _stems(name: str | None, owner: Owner, digests: Sequence[str]) -> list[str]:
    """What a conversation's file may be called, oldest first. A guest's never replaces the person's."""
    stems = [chat_file_stem(name)] if name else digests
    return [stem if owner == "person" else f"{stem}.{owner}" for stem in stems]


class DiskCache:
    """Owns one model's folder of caches, and the thread that writes to it."""

    def __init__(self, root: Path, fingerprint: str, cap_bytes: int) -> None:
        self._root = root
        self._cap_bytes = cap_bytes
        self._fingerprint = f"{FORMAT}-{fingerprint}"
        self._folder = root / self._fingerprint
        self._writer = ThreadPoolExecutor(1, "cutaway-cache")
        self._writes: list[tuple[Future[None], int]] = []  # each with the bytes that it holds until it is done

    def _path(self, stem: str) -> Path:
        return self._folder / f"{stem}.safetensors"

    def write(self, entry: CacheEntry) -> None:
        """Take a snapshot now, and write it on another thread."""
        if entry.kv_cache.nbytes > self._cap_bytes:
            return
        window = entry.window
        arrays: dict[str, mx.array] = {}
        facts = {
            "fingerprint": self._fingerprint,
            "window": asdict(window),
            "memory": _flatten(entry.kv_cache.snapshot(), arrays),
        }
        mx.eval(arrays)  # a lazy array cannot cross threads
        *earlier, stem = _stems(entry.name, entry.owner, window.digests[: window.question + 1])
        written = self._writer.submit(self._write, stem, arrays, facts, set(earlier))
        self._writes = [write for write in self._writes if not write[0].done()]
        self._writes.append((written, entry.kv_cache.nbytes))

    @property
    def unwritten_bytes(self) -> int:
        return sum(size for written, size in self._writes if not written.done())

    def _write(self, stem: str, arrays: dict[str, mx.array], facts: dict[str, Any], outdated: set[str]) -> None:
        partial = self._path(f"{stem}.{os.getpid()}.partial")
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            device.leave_out_of_backups(self._root)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            partial.touch(mode=0o600)
            mx.save_safetensors(str(partial), arrays, {"cutaway": json.dumps(facts)})
            partial.replace(self._path(stem))
            self._trim(outdated)
        except (OSError, RuntimeError, ValueError) as error:
            _log.warning("A cache was not saved: %s", error)
            with suppress(OSError):
                partial.unlink()

    def _trim(self, outdated: set[str]) -> None:
        """Remove what the new file supersedes and what a crash left, then the oldest files over the cap."""
        total = 0
        files = [(path.stat(), path) for path in self._root.glob("*/*.safetensors")]
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
            abandoned = ".partial" in path.name and time.time() - stat.st_mtime > 600
            superseded = path.parent == self._folder and path.stem in outdated
            if abandoned or superseded or (total := total + stat.st_size) > self._cap_bytes:
                path.unlink(missing_ok=True)

    def find(self, name: str | None, owner: Owner, digests: Sequence[str]) -> tuple[Path, int] | None:
        """A conversation's latest file, and its size."""
        present = {path.stem: path for path in self._folder.glob("*.safetensors")}
        for stem in reversed(_stems(name, owner, digests)):
            if stem in present:
                with suppress(OSError):
                    return present[stem], present[stem].stat().st_size
        return None

    def read(self, path: Path, entry: CacheEntry) -> bool:
        """Fill an empty entry from a file. One that cannot be trusted is removed."""
        try:
            if not _is_whole(path):
                raise ValueError("it is cut short")
            loaded: Any = mx.load(str(path), return_metadata=True)
            arrays = loaded[0]
            facts = json.loads(loaded[1]["cutaway"])
            if facts["fingerprint"] != self._fingerprint:
                raise ValueError("it is another model's")
            mx.eval(arrays)
            spans = [Span(**{**span, "hole": tuple(span["hole"])}) for span in facts["window"]["spans"]]
            entry.window = Window(**{**facts["window"], "spans": spans})
            entry.kv_cache.restore(_rebuild(facts["memory"], arrays))
            os.utime(path)
        except (OSError, RuntimeError, ValueError, LookupError, TypeError, AttributeError) as error:
            _log.warning("A cache was ignored: %s", error)
            with suppress(OSError):
                path.unlink()
            return False
        entry.source = "disk"
        return True

    def wait(self) -> None:
        """Until the writes that were asked for have landed."""
        self._writer.submit(int).result()

    def close(self) -> None:
        self._writer.shutdown()
