"""Copies that an earlier version made with plain rounding. One is removed once it is replaced and nobody uses it."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path


def remove_folder(folder: Path) -> None:
    """Renamed first, so that a crash cannot leave half a model under its real name."""
    doomed = folder.with_name(f".{folder.name.lstrip('.')}@removed")
    shutil.rmtree(doomed, ignore_errors=True)
    shutil.rmtree(folder.rename(doomed))


class OlderCopies:
    """Owns a shared lock on each older copy that this engine has used, since its files may be read at any time."""

    def __init__(self) -> None:
        self._held: dict[Path, tuple[int, Path]] = {}  # each one's descriptor, and its replacement

    def holds(self, folder: Path) -> bool:
        return folder in self._held

    def hold(self, folder: Path, replacement: Path) -> bool:
        """Keep every process from discarding a copy, until `let_go`. False if there is none."""
        if folder not in self._held:
            try:
                descriptor = os.open(folder, os.O_RDONLY)
            except FileNotFoundError:
                return False
            with suppress(OSError):  # on a disk with no locks, nobody can discard it either
                fcntl.flock(descriptor, fcntl.LOCK_SH)
            self._held[folder] = descriptor, replacement
        return True

    def discard(self, folder: Path) -> None:
        """Remove a copy that has been replaced, unless it is held. Then its last holder does."""
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_folder(folder)
            finally:
                os.close(descriptor)

    def let_go(self) -> None:
        while self._held:
            folder, (descriptor, replacement) = self._held.popitem()
            os.close(descriptor)
            if replacement.is_dir():  # it gets its name only when it is whole
                self.discard(folder)
