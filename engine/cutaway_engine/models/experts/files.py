"""Reading parts of the weights' files while a model answers.

They are read and not mapped: a mapped file on a drive that is unplugged would end the process with SIGBUS.
"""

import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from ...errors import ModelError


def _stamp(facts: os.stat_result) -> tuple[int, int]:
    return facts.st_size, facts.st_mtime_ns


def _close(descriptors: dict[Path, int]) -> None:
    while descriptors:
        with suppress(OSError):
            os.close(descriptors.popitem()[1])


class WeightFiles:
    """Keeps the files open, so that a model which is moved, deleted or replaced goes on until it is unloaded."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._descriptors = {path: os.open(path, os.O_RDONLY) for path in paths}
        self._stamps = {path: _stamp(os.fstat(descriptor)) for path, descriptor in self._descriptors.items()}
        weakref.finalize(self, _close, self._descriptors)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """What is read inside counts only if this ends with no error. After one, the files are opened afresh."""
        try:
            for path in self._stamps.keys() - self._descriptors.keys():
                self._descriptors[path] = os.open(path, os.O_RDONLY)
            yield
            for path, descriptor in self._descriptors.items():
                if _stamp(os.fstat(descriptor)) != self._stamps[path]:
                    raise OSError(f"{path.name} has changed")
        except OSError as error:
            _close(self._descriptors)
            raise ModelError(
                f"This model runs from disk, and its files in {next(iter(self._stamps)).parent} can no longer be "
                f"read ({error.strerror or error}). If its drive was unplugged, plug it in and try again. "
                "If they have changed, load it again: choose it in Models, and press Use This Model."
            ) from error

    def read_into(self, target: np.ndarray, path: Path, offset: int) -> None:
        """Fill a row of bytes. Any thread may call this, inside `reading`."""
        while target.size:
            count = os.preadv(self._descriptors[path], [target.data], offset)
            if not count:
                raise OSError(f"{path.name} is cut off")
            target = target[count:]
            offset += count
