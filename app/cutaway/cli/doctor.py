"""`cutaway doctor`: what is missing or damaged."""

import os
import platform
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from importlib import import_module, metadata

import typer

from cutaway_engine import Engine, detect_device, format_bytes

from ..chats.store import Store
from ..documents.collections import damaged_indexes
from ..errors import DamagedError, StorageError
from ..preferences import Preferences
from ..storage import paths, sqlite
from .options import EngineFlags
from .progress import printable

Finding = tuple[str, str, str]  # "ok", "note", "missing" or "damaged"; what; the detail


def _engine() -> Iterator[Finding]:
    try:
        machine = detect_device()
    except ImportError as error:
        yield "missing", "MLX", f"{error}. Cutaway needs Apple Silicon with macOS 14 or later, or Linux."
        return
    yield "ok", "MLX", f"{metadata.version('mlx')}, with mlx-lm {metadata.version('mlx-lm')}"
    yield "ok", "Device", f"{machine.name} ({machine.kind}); {format_bytes(machine.memory_bytes)} for models"
    if machine.kind == "cpu" and machine.blas:
        yield "ok", "BLAS", machine.blas
    elif machine.kind == "cpu":
        yield "note", "BLAS", "OpenBLAS is not installed, so models run slowly. Install libopenblas0-pthread."


def _window() -> Iterator[Finding]:
    try:
        import_module("PySide6.QtWidgets")
    except ImportError as error:
        yield "missing", "Qt", f"{error}. scripts/run installs the libraries that it needs."
    else:
        yield "ok", "Qt", metadata.version("PySide6-Essentials")
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        yield "note", "Display", "None is set, so only the commands work here."


def _storage() -> Iterator[Finding]:
    with closing(sqlite3.connect(":memory:")) as connection:
        has_search = connection.execute("SELECT sqlite_compileoption_used('ENABLE_FTS5')").fetchone()[0]
    yield ("ok", "SQLite", sqlite3.sqlite_version) if has_search else ("missing", "SQLite", "It lacks FTS5.")
    for name, folder in (
        ("Chats", paths.data_dir()),
        ("Caches", paths.cache_dir()),
        ("Models", paths.models_dir()),
    ):
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        usable = nearest.is_dir() and os.access(nearest, os.W_OK)
        yield ("ok", name, str(folder)) if usable else ("missing", name, f"{folder} cannot be written to.")
    yield "ok", "Log", str(paths.log_file())
    model = EngineFlags().options().model
    here = Engine(paths.models_dir()).is_downloaded(model)
    yield ("ok", "Model", model) if here else ("note", "Model", f"{model} is downloaded on first use.")


def _chat_database() -> Iterator[Finding]:
    file = paths.database_file()
    for aside in sqlite.damaged_files(file):
        yield "note", "Database", f"A damaged one was set aside as {aside}."
    if not file.exists():
        return
    try:
        with closing(Store(file)) as store:
            records = store.damage()
    except DamagedError as error:
        yield "damaged", "Database", f"{error} Opening Cutaway repairs it, and keeps the damaged file."
    except StorageError as error:
        yield "missing", "Database", str(error)
    else:
        yield from (("damaged", "Database", record) for record in records)
        if not records:
            yield "ok", "Database", "Every chat can be read."


def _data() -> Iterator[Finding]:
    """It only looks: whatever it finds is left as it is."""
    yield from _chat_database()
    for problem in damaged_indexes():
        yield "damaged", "Index", f"{problem} It is rebuilt when it is next used."
    if problem := Preferences.load().problem:
        yield "damaged", "Settings", problem


def doctor() -> None:
    """Show what this machine has, and what is missing or damaged."""
    system = f"{platform.platform(terse=True)} on {platform.machine()}, Python {platform.python_version()}"
    findings = [
        ("ok", "Cutaway", f"{metadata.version('cutaway')}; {system}"),
        *_engine(),
        *_window(),
        *_storage(),
        *_data(),
    ]
    for state, name, detail in findings:
        print(f"{state:<8}{name:<9}{printable(detail)}")
    raise typer.Exit(any(state in ("missing", "damaged") for state, _, _ in findings))
