"""The commands that are using the data folder. It is converted only while there are none."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import AppError
from . import paths
from .ownership import owning


@contextmanager
def _holding(kind: int, refusal: str) -> Iterator[None]:
    descriptor = None
    try:
        with suppress(OSError):  # a folder that cannot be written cannot be converted either
            descriptor = os.open(paths.prepare(paths.data_dir() / "users.lock"), os.O_RDONLY)
        try:
            if descriptor is not None:
                fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AppError(refusal) from None
        except OSError:  # not every file system has it
            pass
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


@contextmanager
def among_users() -> Iterator[None]:
    with _holding(fcntl.LOCK_SH, "Cutaway’s lock is being turned on or off. Try again when that has finished."):
        yield


@contextmanager
def alone() -> Iterator[None]:
    with owning() as is_owner:
        if not is_owner:
            raise AppError("Cutaway’s window is open. Use Settings, Lock there, or quit it and try again.")
        with _holding(fcntl.LOCK_EX, "A Cutaway command, such as “serve”, is running. End it and try again."):
            yield
