"""The app's expected failures. Like the engine's, each is one plain sentence with the way out."""

import logging
import traceback

from cutaway_engine import EngineError


class AppError(Exception):
    """An expected failure, with a message fit to show as it is."""


class StorageError(AppError):
    """A database could not be read or saved."""


class DamagedError(StorageError):
    """A database is damaged, and has not been repaired."""


class RemovedError(StorageError):
    """A database that was in use has been closed or deleted."""


class LockedError(StorageError):
    """Something is encrypted, and its key is not at hand. That is never damage."""


class WrongPassphraseError(LockedError):
    """What was typed does not unwrap the key."""


def explain(error: BaseException) -> str:
    """A sentence for any failure. A bug is logged by its place alone, since its text could quote a chat."""
    if isinstance(error, AppError | EngineError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'A file'}: {error.strerror}."
    places = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("cutaway").error(
        "%s\n%s", repr(error) if isinstance(error, ImportError) else type(error).__name__, places
    )
    return f"Cutaway ran into a bug ({type(error).__name__}). Try again; “cutaway doctor” says where the log is."
