"""Caches on disk: a folder for each conversation, in one for each model. All are disposable.

New files are written beside the old, and the index that names them is renamed into place last.
"""

import json
import logging
import os
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import mlx.core as mx

from .. import device
from ..cipher import CacheCipher
from ..request import Owner
from . import blocks
from .entry import CacheEntry
from .folder import FORMAT, INDEX, CacheStore, chat_file_stem, conversations, locked, remove, strays
from .layers import arrays_in
from .window import Span, Window

_log = logging.getLogger(__name__)


def _stems(name: str | None, owner: Owner, digests: Sequence[str], cipher: CacheCipher | None) -> list[str]:
    """What a conversation's folder may be called, oldest first. A guest's never replaces the person's."""
    stems = [chat_file_stem(name)] if name else map(cipher.disguise if cipher else str, digests)
    return [stem if owner == "person" else f"{stem}.{owner}" for stem in stems]


def _size(folder: Path) -> int:
    return sum(file.lstat().st_size for file in folder.iterdir())


def _checksummed(index: bytes) -> bytes:
    return b'{"crc32": "%08x", "index": %b}' % (zlib.crc32(index), index)


def _read_index(folder: Path, cipher: CacheCipher | None) -> Any:
    stored = (folder / INDEX).read_bytes()
    stored = cipher.unseal(stored) if cipher else stored
    index = stored.partition(b'"index": ')[2][:-1]
    if _checksummed(index) != stored:
        raise ValueError("its index is damaged")
    return json.loads(index)


def _window_in(index: Any) -> Window:
    spans = [Span(**{**span, "hole": tuple(span["hole"])}) for span in index["window"]["spans"]]
    return Window(**{**index["window"], "spans": spans})


class DiskCache:
    """Owns one model's folder of caches, and the thread that makes every change to it."""

    def __init__(self, store: CacheStore, fingerprint: str, *, replies_change: bool) -> None:
        """`replies_change` if the template will write a reply in another way once a question follows it."""
        self._replies_change = replies_change
        self._root = root = store.root
        self._cap_bytes = store.cap_bytes
        self._cipher = store.cipher
        self._fingerprint = f"{FORMAT}-{fingerprint}"
        self._folder = root / self._fingerprint
        self._writer = ThreadPoolExecutor(1, "cutaway-cache")
        self._writes: list[tuple[Future[None], int]] = []  # each with the bytes that it holds until it is done
        if os.path.isdir(root):  # noqa: PTH112 - this form, unlike Path's, raises nothing
            self._change(self._tidy)

    def _change(self, change: Callable[[], None]) -> Future[None]:
        """It never fails: a cache is disposable, and the job that waits for it is not."""

        def run() -> None:
            try:
                self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
                with locked(self._root):
                    change()
            except Exception as error:
                _log.warning("The caches on disk could not be changed: %r", error)

        return self._writer.submit(run)

    def write(self, entry: CacheEntry) -> None:
        """Note now what has changed, and write it on another thread."""
        if entry.kv_cache.nbytes > self._cap_bytes:
            return
        window = entry.window
        earlier = entry.folder
        present = {number for number in entry.checksums if earlier and blocks.path_of(earlier, number).exists()}
        points = entry.kv_cache.resting_points(reply_will_change=self._replies_change)
        entry.kept_bytes = entry.nbytes  # it may have a new checkpoint
        index, files = blocks.changes(entry.kv_cache, points, present)
        index |= {"fingerprint": self._fingerprint, "window": asdict(window)}
        mx.eval(arrays_in(list(files.values())))  # a lazy array cannot cross threads
        folder = (
            self._folder / _stems(entry.name, entry.owner, window.digests[: window.question + 1], self._cipher)[-1]
        )
        checksums = {number: entry.checksums[number] for number in blocks.numbers_in(index) - files.keys()}
        entry.folder = folder
        entry.checksums = checksums  # the writer adds the new files'
        entry.saving = self._change(lambda: self._write(earlier, folder, index, files, checksums))
        self._writes = [write for write in self._writes if not write[0].done()]
        self._writes.append((entry.saving, entry.kv_cache.nbytes))

    @property
    def unwritten_bytes(self) -> int:
        return sum(size for written, size in self._writes if not written.done())

    def _make_folder(self, earlier: Path | None, folder: Path) -> None:
        device.leave_out_of_backups(self._root)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if earlier and earlier != folder and earlier.exists():  # one with no name is called by its latest question
            remove([folder])
            earlier.rename(folder)
        folder.mkdir(mode=0o700, exist_ok=True)

    def _write(
        self,
        earlier: Path | None,
        folder: Path,
        index: dict[str, Any],
        files: blocks.Files,
        checksums: blocks.Checksums,
    ) -> None:
        try:
            self._make_folder(earlier, folder)
            while files:
                number, tree = files.popitem()
                checksums[number] = blocks.write_file(blocks.path_of(folder, number), tree, self._cipher)
            partial = folder / "index.partial"
            partial.touch(mode=0o600)
            stored = _checksummed(json.dumps(index | {"checksums": list(checksums.items())}).encode())
            partial.write_bytes(self._cipher.seal(stored) if self._cipher else stored)
            partial.replace(folder / INDEX)
        except Exception:
            remove([folder])
            raise
        named = {blocks.path_of(folder, number) for number in checksums}
        remove(set(folder.iterdir()) - named - {folder / INDEX})
        self._tidy()

    def _tidy(self) -> None:
        """Remove the strays, and the oldest conversations that are over the cap."""
        unwanted = list(strays(self._root))
        total = 0
        for path in sorted(conversations(self._root), key=lambda path: -path.stat().st_mtime):
            if (total := total + _size(path)) > self._cap_bytes:
                unwanted.append(path)
        remove(unwanted)

    def find(self, name: str | None, owner: Owner, digests: Sequence[str]) -> tuple[Path, int] | None:
        """A conversation's folder, and its size."""
        self.wait()
        with suppress(OSError):
            present = {path.name for path in self._folder.iterdir()}
            for stem in reversed(_stems(name, owner, digests, self._cipher)):
                if stem in present and (self._folder / stem / INDEX).exists():
                    return self._folder / stem, _size(self._folder / stem)
        return None

    def peek(self, folder: Path) -> tuple[Window, int] | None:
        """A folder's window, and how many tokens its cache holds. No arrays are read."""
        try:
            index = _read_index(folder, self._cipher)
        except (OSError, ValueError):
            return None
        return (
            (_window_in(index), blocks.count_tokens(index)) if index["fingerprint"] == self._fingerprint else None
        )

    def read(self, folder: Path, entry: CacheEntry) -> bool:
        """Fill an empty entry from a folder. One that cannot be trusted is removed."""
        try:
            index = _read_index(folder, self._cipher)
            if index["fingerprint"] != self._fingerprint:
                raise ValueError("it is another model's")
            entry.window = _window_in(index)
            entry.checksums = dict(index["checksums"])
            blocks.load(folder, index, entry.checksums, entry.kv_cache, self._cipher)
            os.utime(folder)
        except Exception as error:
            _log.warning("A cache was discarded: %r", error)
            self._change(lambda: remove([folder]))
            return False
        entry.source = "disk"
        entry.folder = folder
        return True

    def wait(self) -> None:
        """Until the writes that were asked for have landed."""
        self._writer.submit(lambda: None).result()

    def close(self) -> None:
        self._writer.shutdown()
