"""Bringing an index up to date. Each step is saved as it is made, so a kill loses almost nothing."""

import errno
import itertools
import os
import queue
import time
from collections.abc import Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from cutaway_engine import Engine

from ..errors import AppError, explain
from ..sound.recording import SoundFile, is_recording
from ..text.languages import AUTOMATIC, LANGUAGES
from ..waiting import NEVER, Cancel
from .index import WAITING, File, Index, storable, text_fact
from .passages import Passage, SheetCells
from .readers import folders, reading
from .readers.scans import RECOGNISER, Recogniser
from .tables.table import PackedTable, tables_in

_EMBEDDED_AT_ONCE = 24
_SCANNED = " scanned "
PASTED = "pasted"  # how the signature of a text that was never a file begins


@dataclass(frozen=True, slots=True)
class Progress:
    """What is being done, and how far along it is."""

    text: str
    fraction: float
    is_of_sound: bool = False


def signature_of(file: Path) -> str:
    try:
        facts = file.stat()
    except OSError:
        return "missing"
    # Newer readers must not cost hours of transcribing.
    return f"{facts.st_size} {facts.st_mtime_ns} {'sound' if is_recording(file) else f'v{reading.VERSION}'}"


def _recogniser(index: Index, language: str) -> Recogniser:
    """A collection's own language goes before that of Settings."""
    own = index.fact("scan language")
    return Recogniser(own if own in LANGUAGES else language)


def _is_current(known: str, signature: str, recogniser: Recogniser) -> bool:
    """The signature of a file with scans also says how they were recognised."""
    of_file, _, of_scans = known.partition(WAITING)[0].partition(_SCANNED)
    return of_file == signature and (not of_scans or of_scans == recogniser.signature)


def _read(
    file: Path, cancel: Cancel, start: float, share: float, tables: list[PackedTable], recogniser: Recogniser
) -> Generator[Progress, None, tuple[list[Passage], str]]:
    """On a thread, so that its scanned pages can be counted off meanwhile. Its tables are added to `tables`."""

    def on_sheet(sheet: SheetCells, unit: str) -> None:
        tables.extend(tables_in(sheet, unit))

    pages: queue.SimpleQueue[tuple[int, int] | None] = queue.SimpleQueue()
    reading_it = cancel.child()
    with ThreadPoolExecutor(1, initializer=RECOGNISER.set, initargs=(recogniser,)) as pool:
        reader = pool.submit(reading.read, file, reading_it, lambda *page: pages.put(page), on_sheet)
        reader.add_done_callback(lambda _: pages.put(None))
        try:
            for done, total in iter(pages.get, None):
                text = f"Recognising scanned page {done + 1:,} of {total:,} in {Path(storable(file)).name}"
                yield Progress(text, start + share * done / total)
        finally:
            reading_it.stop()
    return reader.result()


def add_files(
    index: Index, files: Sequence[Path], cancel: Cancel = NEVER, language: str = AUTOMATIC
) -> Iterator[Progress]:
    """Read those that are new or changed. One that cannot be read is kept with its cause.

    A recording is only listed, and waits for `transcribing`.
    """
    known = {file.path: file.signature for file in index.files()}
    recogniser = _recogniser(index, language)
    changed = [
        (file, signature)
        for file in files
        if not _is_current(known.get(storable(file), ""), signature := signature_of(file), recogniser)
    ]
    for done, (file, signature) in enumerate(changed):
        progress = Progress(f"Reading {Path(storable(file)).name}", done / len(changed))
        yield progress
        cancel.check()
        tables: list[PackedTable] = []
        passages: list[Passage] = []
        note = ""
        pages_before = recogniser.pages
        try:
            if is_recording(file):
                signature += f"{WAITING}{SoundFile(file).seconds:.1f}"
            else:
                passages, note = yield from _read(
                    file, cancel, progress.fraction, 1 / len(changed), tables, recogniser
                )
        except InterruptedError:
            raise
        except (AppError, OSError) as error:
            tables = []
            note = explain(error).encode(errors="backslashreplace").decode()
            if isinstance(error, OSError):  # a permission can change and leave no trace
                signature += " unopened"
        if recogniser.pages > pages_before:
            signature += _SCANNED + recogniser.signature
        for count in index.put(File(storable(file), signature, len(passages), note), passages, tables):
            if count < len(passages):
                yield Progress(progress.text, (done + count / len(passages)) / len(changed))
            cancel.check()


def outdated(index: Index, language: str = AUTOMATIC) -> list[Path]:
    """The files that would now be read otherwise, and are still as they were. Any other attachment keeps its text."""
    recogniser = _recogniser(index, language)
    files = ((Path(file.path), file.signature) for file in index.files())
    return [
        file
        for file, known in files
        if not _is_current(known, now := signature_of(file), recogniser) and now.split()[:2] == known.split()[:2]
    ]


def follow(index: Index, cancel: Cancel = NEVER, language: str = AUTOMATIC) -> Iterator[Progress]:
    """Read again the files that have changed. One that has gone keeps its text, as does what was never a file here."""
    with index.following:
        # While a file is read again it is not listed, so a Stop or a kill must leave a note of it.
        known = {*(file.path for file in index.files()), *index.fact("changed", [])} - index.hidden
        known &= {file.path for file in index.files(unfinished=True)}
        files = [Path(path) for path in sorted(known) if Path(path).is_absolute() and os.path.isfile(path)]  # noqa: PTH113
        steps = add_files(index, files, cancel, language)
        if first := next(steps, None):
            index.set_fact("changed", list(map(str, files)))
            yield first
            yield from steps
            index.set_fact("changed", [])


def add_pasted(index: Index, text: str, sent: Collection[str] = (), title: str = "") -> Iterator[Progress]:
    """It does not take the name of one that was `sent` before, which would then pass for it."""
    taken = {*sent, *(file.path for file in index.files(unfinished=True))}
    title = " ".join(title.replace("/", " ").split())[:80]
    numbered = (f"{title or 'Pasted text'} {number}" for number in itertools.count(2 if title else 1))
    name = next(name for name in itertools.chain([title], numbered) if name and name not in taken)
    index.set_fact(text_fact(name), text)
    passages, _ = reading.read_data("Pasted text", text.encode("utf-8-sig", "replace"))
    for done in index.put(File(name, f"{PASTED} {time.time_ns()}", len(passages), ""), passages):
        yield Progress("Reading the pasted text", done / len(passages))


def _unplugged(index: Index, roots: Sequence[Path]) -> list[OSError]:
    """The roots that are missing because their whole drive is."""
    known = index.fact("drives", {})
    drives = {}
    away = []
    for root in roots:
        nearest = next(place for place in (root, *root.parents) if os.path.exists(place))  # noqa: PTH110 - it never raises
        drive = nearest.stat().st_dev
        drives[str(root)] = drive if nearest == root else known.get(str(root), drive)
        if drives[str(root)] != drive:
            away.append(OSError(errno.ENODEV, "Its drive is not connected", str(root)))
    if drives != known:
        index.set_fact("drives", drives)
    return away


def refresh(index: Index, cancel: Cancel = NEVER, language: str = AUTOMATIC) -> Iterator[Progress]:
    """Follow a collection's folders: read what is new or changed, and forget what has gone.

    What is only out of reach is kept, since embedding it again could take hours.
    """
    found: dict[str, Path] = {}
    roots = [Path(root) for root in index.fact("roots", [])]
    closed = _unplugged(index, roots)
    for root in sorted(set(roots) - {Path(error.filename) for error in closed}):
        for file in folders.files_in(root, closed.append):
            cancel.check()
            found[storable(file)] = file
    unopened = {storable(Path(error.filename)): explain(error) for error in closed}
    known = {file.path for file in index.files(unfinished=True)}
    for gone in known - found.keys():
        if not any(Path(gone).is_relative_to(folder) for folder in unopened):
            index.remove(gone)
    for folder in unopened.keys() - known:
        list(index.put(File(folder, "unopened", 0, unopened[folder]), []))
    if index.fact("needs scrubbing"):
        index.scrub()
        index.set_fact("needs scrubbing", False)
    yield from add_files(index, list(found.values()), cancel, language)


def embed(index: Index, engine: Engine, model: str, cancel: Cancel = NEVER) -> Iterator[Progress]:
    waiting = index.unembedded(model)
    for start in range(0, len(waiting), _EMBEDDED_AT_ONCE):
        yield Progress(f"Indexing passage {start + 1:,} of {len(waiting):,}", start / len(waiting))
        texts = index.texts(waiting[start : start + _EMBEDDED_AT_ONCE])
        cancel.check()
        job = cancel.watch(engine.embed(model, list(texts.values()), background=True))
        if (embedded := job.result()) is None:  # it was stopped
            raise InterruptedError
        index.set_vectors(model, dict(zip(texts, embedded.pieces, strict=True)))
