"""Where the app keeps things. Its folders are readable only by the user."""

import fcntl
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs


def _chosen(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def data_dir() -> Path:
    return _chosen("CUTAWAY_HOME") or platformdirs.user_data_path("Cutaway")


def _models_choice() -> Path:
    return data_dir() / "models-folder"


def models_dir() -> Path:
    kept = os.fsdecode(_models_choice().read_bytes()) if _models_choice().is_file() else ""
    return _chosen("CUTAWAY_MODELS") or (Path(kept) if kept else data_dir() / "models")


def choose_models_dir(folder: Path | None) -> None:
    """None goes back to the usual one."""
    write_atomically(_models_choice(), [str(folder or "")])


def cache_dir() -> Path:
    # Apart from the data by default, so that backups leave these large files out.
    return (_chosen("CUTAWAY_HOME") or platformdirs.user_cache_path("Cutaway")) / "caches"


def database_file() -> Path:
    return data_dir() / "chats.sqlite3"


def settings_file() -> Path:
    return data_dir() / "settings.json"


def readable_settings_file() -> Path:
    """The few that are needed while the data is locked."""
    return data_dir() / "readable.json"


def documents_dir() -> Path:
    return data_dir() / "documents"


def log_file() -> Path:
    return data_dir() / "cutaway.log"


def prepare(file: Path) -> Path:
    """Make a file's folder, and the file itself if it is missing, for the user's eyes only."""
    if data_dir() in file.parents:  # mkdir gives the folders on the way the default mode
        data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not file.exists():
        file.touch(mode=0o600)
    return file


def _sync(descriptor: int) -> None:
    """On a Mac, fsync stops at the drive's own cache."""
    os.fsync(descriptor)
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # not every file system has it
            fcntl.fcntl(descriptor, full_sync)


def sync_folder(folder: Path) -> None:
    """So that the names in it outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def put_in_place(partial: Path, file: Path) -> None:
    with partial.open("rb+") as written:
        _sync(written.fileno())  # or a power cut could leave the new name on an empty file
    partial.replace(file)


def write_atomically(file: Path, pieces: Iterable[str] | bytes) -> None:
    partial = prepare(file.with_name(f".{file.name}.{os.getpid()}"))
    try:
        with partial.open("wb") as out:
            out.writelines(
                [pieces] if isinstance(pieces, bytes) else (piece.encode(errors="replace") for piece in pieces)
            )
        put_in_place(partial, file)
    finally:
        partial.unlink(missing_ok=True)
