"""Finding the files of conversations in folders and ZIPs, with nothing unpacked to disk."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from ...errors import AppError
from .report import Report
from .sources import MAX_CONVERSATION_BYTES, ZIP_FAULTS, Form, HistoryFile

MAX_EXPANDED_BYTES = 2 * 10**9
MAX_EXPANSION = 200  # times, for a ZIP that expands to more than one conversation's limit
MAX_NESTING = 3  # ZIPs, with the outermost
MAX_INNER_ZIPS = 1000
MAX_REREADS = 20  # of a ZIP inside another; an ordinary one takes about six
_SNIFFED = 2**18  # a page from Takeout has about 140 kB of styles before its first entry
_GLANCED = 2**10
_OF_A_HISTORY = re.compile(r'"(mapping|chat_messages|history|messages|messagesTree|chunkedPrompt)"\s*:\s*[\[{]')
_OF_AI_STUDIO = re.compile(r'\s*\{\s*"(runSettings|systemInstruction|chunkedPrompt)"')
# Takeout translates the names of its folders, files and products, but for the word Gemini.
_OF_GEMINI_JSON = re.compile(r'"(header"\s*:|products"\s*:\s*\[)\s*"[^"]{0,200}(Gemini|Bard)')
_OF_GEMINI_HTML = re.compile(
    r'class="(header-cell|mdl-typography--title)[^>]{0,200}>\s*(<p[^>]{0,200}>)?[^<]{0,200}(Gemini|Bard)'
)
_CONVERSATIONS = re.compile(r"(^|[./])conversations?(-\d+)?\.json$", re.IGNORECASE)
_THREAD = "thread.json"
_THREAD_MESSAGES = "messages.jsonl"
_WAY_OUT = "If you trust it, unzip it and import the folder."


def _start(source: HistoryFile, size: int) -> str:
    """Only its ASCII is looked at, which is the same in every encoding once the zeros are gone."""
    with source.open() as file:
        return file.read(size).replace(b"\0", b"").decode("ascii", "ignore")


def _form(start: str) -> Form | None:
    if start.lstrip().startswith("<"):
        return "gemini html" if _OF_GEMINI_HTML.search(start) else None
    if _OF_A_HISTORY.search(start) or _OF_AI_STUDIO.match(start):
        return "json"
    return "gemini json" if _OF_GEMINI_JSON.search(start) else None


def _form_of_member(source: HistoryFile) -> Form | None:
    """A JSON file that cannot be opened counts, so that the import names its fault."""
    suffix = PurePath(source.name).suffix.lower()
    if _CONVERSATIONS.search(source.name):
        return "json"
    try:
        if suffix in (".json", ".html"):
            return _form(_start(source, _SNIFFED))
        # AI Studio names a file by its chat's title, which may end in anything.
        return "json" if _OF_AI_STUDIO.match(_start(source, _GLANCED)) else None
    except (OSError, *ZIP_FAULTS):
        return "json" if suffix == ".json" else None


def _plain(path: Path) -> HistoryFile:
    return HistoryFile(str(path), path.stat().st_size, lambda: path.open("rb"))


class _InnerZip(io.BufferedIOBase):
    """A ZIP read straight out of another. Each step back inflates it again from its start, so those are counted."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file = file
        self._allowance = MAX_REREADS * size + MAX_CONVERSATION_BYTES

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > MAX_CONVERSATION_BYTES:
            raise zipfile.BadZipFile("its list of files is too long")
        return self._file.read(-1 if size is None else size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if self._allowance < 0:
            raise zipfile.BadZipFile("it takes too long to read inside another ZIP")
        before = self.tell()
        after = self._file.seek(offset, whence)
        self._allowance -= after if after < before else after - before
        return after


class _Search:
    """One look through a folder or a ZIP, and through the ZIPs in it."""

    def __init__(self, stack: ExitStack, report: Report) -> None:
        self._stack = stack
        self._report = report
        self._inner_zips = 0
        self._inner_bytes = 0
        self._outermost = HistoryFile("", 0, io.BytesIO)

    def among(self, files: list[HistoryFile], depth: int) -> list[HistoryFile]:
        by_name = {PurePath(file.name): file for file in files if not PurePath(file.name).name.startswith(".")}
        # Beside ChatGPT's conversations, a ZIP is something that was uploaded to a chat.
        is_export = any(name.name.lower().startswith("conversations") for name in by_name)
        chosen = []
        for name, file in by_name.items():
            if name.name == _THREAD and (messages := by_name.get(name.with_name(_THREAD_MESSAGES))):
                chosen.append(replace(file, size=file.size + messages.size, messages=messages))
            elif name.suffix.lower() == ".zip" and is_export and not name.name.lower().startswith("conversations"):
                self._report.unopened.append(name.name)
            elif name.suffix.lower() == ".zip":
                try:
                    chosen += self.in_zip(file, depth + 1)
                except AppError as error:
                    self._report.problems.append(str(error))
            elif form := _form_of_member(file):
                chosen.append(replace(file, form=form))
            elif name.suffix.lower() == ".json":
                self._report.passed_over.append(name.name)
        return chosen

    def in_zip(self, file: HistoryFile, depth: int) -> list[HistoryFile]:
        if depth == 1:
            self._outermost = file
            self._inner_zips = self._inner_bytes = 0
        else:
            self._admit(file, depth)
        with ExitStack() as stack:
            try:
                opened = stack.enter_context(file.open())
                archive = stack.enter_context(
                    zipfile.ZipFile(opened if depth == 1 else _InnerZip(opened, file.size))
                )
            except (OSError, ValueError, *ZIP_FAULTS):
                raise AppError(f"{file.name} is a damaged or incomplete ZIP. Download it again.") from None
            # In the order that they are stored, since a ZIP inside another is quick to read only forwards.
            entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
            members = [
                HistoryFile(entry.filename, entry.file_size, partial(archive.open, entry)) for entry in entries
            ]
            chosen = self.among(members, depth)
            # zipfile never gives more than a member's stated size, so these sizes can be trusted.
            self._check_expansion(file, sum(source.size for source in chosen))
            if chosen:  # the others are closed now, since a folder may have many
                self._stack.enter_context(stack.pop_all())
        return chosen

    def _admit(self, inner: HistoryFile, depth: int) -> None:
        if depth > MAX_NESTING:
            raise AppError(f"{inner.name} is nested too deeply. The limit is {MAX_NESTING} ZIPs. {_WAY_OUT}")
        self._inner_zips += 1
        if self._inner_zips > MAX_INNER_ZIPS:
            raise AppError(f"{inner.name} is past the limit of {MAX_INNER_ZIPS:,} ZIPs in a ZIP. {_WAY_OUT}")
        self._check_expansion(self._outermost, self._inner_bytes + inner.size)
        self._inner_bytes += inner.size

    def _check_expansion(self, file: HistoryFile, expanded: int) -> None:
        if expanded > min(MAX_EXPANDED_BYTES, max(MAX_CONVERSATION_BYTES, MAX_EXPANSION * self._outermost.size)):
            raise AppError(
                f"{file.name} would expand to {expanded / 1e9:.1f} GB. The limit for a ZIP is "
                f"{MAX_EXPANDED_BYTES // 10**9} GB and {MAX_EXPANSION} times its size. {_WAY_OUT}"
            )


@contextmanager
def open_sources(path: Path, report: Report) -> Iterator[list[HistoryFile]]:
    with ExitStack() as stack:
        search = _Search(stack, report)
        problems = len(report.problems)
        folder = path.parent if path.name in (_THREAD, _THREAD_MESSAGES) and path.exists() else path
        if folder.is_dir():
            sources = search.among([_plain(file) for file in sorted(folder.rglob("*")) if file.is_file()], depth=0)
        elif (start := _start(_plain(path), _SNIFFED)).startswith("PK"):
            sources = search.in_zip(_plain(path), depth=1)
        else:
            sources = [replace(_plain(path), form=_form(start) or "json")]
        if not sources and len(report.problems) == problems:
            raise AppError(f"{path} holds no conversations. Choose a chat export.")
        yield sources
