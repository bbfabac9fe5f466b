"""`cutaway doctor`: what is missing or damaged."""

import os
import platform
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from importlib import import_module, metadata
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cutaway_engine import Check, Engine, detect_device, format_bytes, unfit_python

from ..chats.store import Store
from ..documents.collections import damaged_indexes
from ..errors import AppError, DamagedError, LockedError, StorageError
from ..preferences import Preferences
from ..storage import converting, paths, sqlite
from ..storage.lock import vault
from ..text import wording
from . import lock
from .options import EngineFlags, takes_engine_flags
from .progress import finish, printable

Finding = tuple[str, str, str]  # "ok", "note", "missing", "damaged" or "failed"; what; the detail


def _engine() -> Iterator[Finding]:
    if problem := unfit_python():
        yield "missing", "MLX", problem
        return
    try:
        machine = detect_device()
    except ImportError as error:
        yield "missing", "MLX", f"{error}. Cutaway needs Apple Silicon with macOS 14 or later, or Linux."
        return
    yield "ok", "MLX", f"{metadata.version('mlx')}, with mlx-lm {metadata.version('mlx-lm')}"
    yield "ok", "Device", f"{machine.name} ({machine.kind}); {format_bytes(machine.memory_bytes)} for models"
    if machine.kind == "cpu" and machine.blas:
        yield "ok", "BLAS", machine.blas
        if machine.has_kernels:
            yield "ok", "Kernels", "Cutaway's own, for this processor"
        else:
            yield "failed", "Kernels", f"{machine.kernels_problem}. Models run slowly. They need g++."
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
            obstacle = store.database.obstacle
            is_deleting = bool(store.ledger.pending())
    except DamagedError as error:
        yield "damaged", "Database", f"{error} Opening Cutaway repairs it, and keeps the damaged file."
    except StorageError as error:
        yield "missing", "Database", str(error)
    else:
        yield from (("damaged", "Database", record) for record in records)
        if not records:
            yield "ok", "Database", "Every chat can be read."
        if obstacle:
            yield "note", "Database", obstacle
        if is_deleting:
            yield "note", "Database", "Something that was deleted is not erased yet. The window finishes that."


def _data() -> Iterator[Finding]:
    """It only looks: whatever it finds is left as it is."""
    if (state := vault.state()) != "off":
        try:
            lock.unlock(asks=False)
        except LockedError as error:
            yield (
                "missing" if state == "key lost" else "note",
                "Lock",
                f"{error} Until then, the data is not checked.",
            )
            return
        yield "ok" if state == "on" else "note", "Lock", f"It is {state}."
        for file in converting.plain_files():
            yield "note", "Lock", f"{file} is not encrypted. “cutaway lock on” does that."
        for file in converting.foreign_files():
            yield "damaged", "Lock", f"This key does not open {file}."
        for file in converting.damaged_small_files():
            yield "damaged", "Lock", f"{file} has a line that cannot be decrypted."
    yield from _chat_database()
    for problem in damaged_indexes():
        yield "damaged", "Index", f"{problem} It is rebuilt when it is next used."
    if problem := Preferences.load().problem:
        yield "damaged", "Settings", problem


def _self_test(flags: EngineFlags) -> Iterator[Finding]:
    lock.unlock()
    options = flags.options()
    with flags.idle_engine() as engine:
        if not engine.is_downloaded(options.model):
            raise AppError(
                "The self-test needs a model on this machine. Get one with “cutaway models get”, or name one."
            )
        model = finish(engine.load(options))
        name = Path(model.model).name if Path(model.model).is_dir() else model.model
        weights = f"{wording.bits(model.bits)}{', expanded' * model.expanded}"
        yield "ok", "Model", f"{name}; {weights}, {format_bytes(model.weight_bytes)}; window {model.window:,}"
        if held := wording.experts_held(model):
            yield "note", "Model", f"Runs from disk, with {held}."
        for check in engine.self_test():
            if isinstance(check, Check):
                state = {True: "ok", False: "failed", None: "note"}[check.passed]
                yield state, "Test", f"{check.name}: {check.detail}"


@takes_engine_flags
def doctor(
    flags: EngineFlags,
    self_test: Annotated[
        bool, Option("--self-test", help="Check the engine on the installed model, and print a report to paste.")
    ] = False,
) -> None:
    """Show what this machine has, and what is missing or damaged."""
    system = f"{platform.platform(terse=True)} on {platform.machine()}, Python {platform.python_version()}"
    version = [("ok", "Cutaway", f"{metadata.version('cutaway')}; {system}")]
    # A report to paste leaves out whatever names a folder or a chat.
    others = _self_test(flags) if self_test else chain(_window(), _storage(), _data())
    has_failed = False
    for state, name, detail in chain(version, _engine(), others):
        detail = detail.replace(str(Path.home()), "~") if self_test else detail
        print(f"{state:<8}{name:<9}{printable(detail)}", flush=True)
        has_failed |= state in ("missing", "damaged", "failed")
    raise typer.Exit(has_failed)
