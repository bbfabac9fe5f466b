"""Which process owns the data folder: the window while it is open, or else a command that has to repair something."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from . import paths


@contextmanager
def owning() -> Iterator[bool]:
    """Hold the folder, unless another process does. Within one process, holds may overlap."""
    lock = FileLock(
        paths.prepare(paths.data_dir() / "owner.lock"), mode=0o600, thread_local=False, is_singleton=True
    )
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
