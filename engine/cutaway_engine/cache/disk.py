"""Caches on disk: a folder for each conversation, in one for each model. All are disposable.

New files are written beside the old, and the index that names them is renamed into place last.
"""

import json
import logging
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import mlx.core as mx

from .. import device
from ..request import Owner
from . import blocks
from .entry import CacheEntry
from .layers import arrays_in
from .names import chat_file_stem, delete
from .window import Span, Window

FORMAT = 2
_INDEX = "index.json"
_log = logging.getLogger(__name__)


def _stems(name: str | None, owner: Owner, digests: Sequence[str]) -> list[str]:
    """What a conversation's folder may be called, oldest first. A guest's never replaces the person's."""
    stems = [chat_file_stem(name)] if name else digests
    return [stem if owner == "person" else f"{stem}.{owner}" for stem in stems]


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))


class DiskCache:
    """Owns one model's folder of caches, and the thread that writes to it."""

    def __init__(self, root: Path, fingerprint: str, cap_bytes: int) -> None:
        self._root = root
        self._cap_bytes = cap_bytes
        self._fingerprint = f"{FORMAT}-{fingerprint}"
        self._folder = root / self._fingerprint
        self._writer = ThreadPoolExecutor(1, "cutaway-cache")
        self._writes: list[tuple[Future[None], int]] = []  # each with the bytes that it holds until it is done

    def write(self, entry: CacheEntry) -> None:
        """Note now what has changed, and write it on another thread."""
        if entry.kv_cache.nbytes > self._cap_bytes:
            return
        window = entry.window
        present = {int(path.stem, 16) for path in entry.folder.glob("*.safetensors")} if entry.folder else set()
        index, files = blocks.changes(entry.kv_cache, present)
        index |= {"fingerprint": self._fingerprint, "window": asdict(window)}
        mx.eval(arrays_in(list(files.values())))  # a lazy array cannot cross threads
        folder = self._folder / _stems(entry.name, entry.owner, window.digests[: window.question + 1])[-1]
        entry.saving = self._writer.submit(self._write, entry.folder, folder, index, files)
        entry.folder = folder
        self._writes = [write for write in self._writes if not write[0].done()]
        self._writes.append((entry.saving, entry.kv_cache.nbytes))

    @property
    def unwritten_bytes(self) -> int:
        return sum(size for written, size in self._writes if not written.done())

    def _make_folder(self, earlier: Path | None, folder: Path) -> None:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        device.leave_out_of_backups(self._root)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if earlier and earlier != folder and earlier.exists():  # one with no name is called by its latest question
            delete(folder)
            earlier.rename(folder)
        folder.mkdir(mode=0o700, exist_ok=True)

    def _write(self, earlier: Path | None, folder: Path, index: dict[str, Any], files: blocks.Files) -> None:
        try:
            self._make_folder(earlier, folder)
            while files:
                number, tree = files.popitem()
                blocks.write_file(blocks.path_of(folder, number), tree)
            partial = folder / f"{os.getpid()}.partial"
            partial.touch(mode=0o600)
            partial.write_text(json.dumps(index))
            partial.replace(folder / _INDEX)
            named = {blocks.path_of(folder, number) for number in blocks.numbers_in(index)}
            for path in set(folder.iterdir()) - named - {folder / _INDEX}:
                path.unlink(missing_ok=True)
            self._trim()
        except (OSError, RuntimeError, ValueError) as error:
            _log.warning("A cache was not saved: %s", error)
            shutil.rmtree(folder, ignore_errors=True)

    def _trim(self) -> None:
        """Remove the oldest conversations that are over the cap."""
        total = 0
        with suppress(FileNotFoundError):  # another process is trimming too
            for path in sorted(self._root.glob("*/*"), key=lambda path: -path.stat().st_mtime):
                if (total := total + _size(path)) > self._cap_bytes:
                    delete(path)

    def find(self, name: str | None, owner: Owner, digests: Sequence[str]) -> tuple[Path, int] | None:
        """A conversation's folder, and its size."""
        self.wait()
        present = {path.parent.name for path in self._folder.glob(f"*/{_INDEX}")}
        for stem in reversed(_stems(name, owner, digests)):
            if stem in present:
                with suppress(OSError):
                    return self._folder / stem, _size(self._folder / stem)
        return None

    def read(self, folder: Path, entry: CacheEntry) -> bool:
        """Fill an empty entry from a folder. One that cannot be trusted is removed."""
        try:
            index = json.loads((folder / _INDEX).read_bytes())
            if index["fingerprint"] != self._fingerprint:
                raise ValueError("it is another model's")
            spans = [Span(**{**span, "hole": tuple(span["hole"])}) for span in index["window"]["spans"]]
            entry.window = Window(**{**index["window"], "spans": spans})
            blocks.load(folder, index, entry.kv_cache)
            os.utime(folder)
        except (OSError, RuntimeError, ValueError, LookupError, TypeError, AttributeError) as error:
            _log.warning("A cache was ignored: %s", error)
            shutil.rmtree(folder, ignore_errors=True)
            return False
        entry.source = "disk"
        entry.folder = folder
        return True

    def wait(self) -> None:
        """Until the writes that were asked for have landed."""
        self._writer.submit(int).result()

    def close(self) -> None:
        self._writer.shutdown()
