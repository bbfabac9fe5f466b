"""Files inside files: a ZIP's members and a mail's attachments, within limits that hold for the whole."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

from ...errors import AppError
from ...text.wording import count
from ...waiting import Cancel
from ..passages import TextBlock
from .shown import MALFORMED, Unread

MAX_DEPTH = 5
MAX_MEMBERS = 10_000
MAX_EXPANDED_BYTES = 500_000_000
MAX_MINUTES: float = 20
_MOST_REMARKS = 10  # a mailbox can have thousands
_LONGEST_NAME = 200


@dataclass(frozen=True, slots=True)
class InnerFile:
    """A file that a reader found inside another."""

    name: str
    size: int
    load: Callable[[], bytes]  # an AppError from it says what is wrong, without the name
    place: str = ""  # such as "message 3, "


Found = Iterable[TextBlock | InnerFile]
Read = Callable[[str, bytes, Unread, Cancel], Found]


def _label(file: InnerFile, taken: Counter[str]) -> str:
    """What it is cited by, which no other file of its container is."""
    name = " ".join(file.name.split())[-_LONGEST_NAME:]
    # A location that begins with a page means a page of the outer file.
    label = file.place + (f"“{name}”" if re.match(r"pages? \d", name) else name)
    taken[label] += 1
    return label if taken[label] == 1 else f"{label} ({taken[label]})"


def _inside(block: TextBlock, label: str, stem: str) -> TextBlock:
    sheet = block.sheet
    if sheet and not sheet.name.startswith(stem):  # two workbooks may each have a Sheet1
        sheet = sheet._replace(name=f"{stem} {sheet.name}")
    return replace(block, unit=f"{label}, {block.unit}", sheet=sheet)


class Unpacking:
    """Owns what is left of one outer file's limits, and the remarks on the files inside it."""

    def __init__(self, read: Read, cancel: Cancel) -> None:
        self._read = read
        self._cancel = cancel
        self._in_time = cancel.child()
        self._timer = threading.Timer(MAX_MINUTES * 60, self._in_time.stop)
        self._timer.daemon = True
        self._members = 0
        self._bytes = 0
        self._remarks: list[str] = []
        self._passed: Counter[str] = Counter()  # files that a limit left unread, by that limit

    def _spent_limit(self, file: InnerFile, depth: int) -> str:
        if self._in_time.stopped:
            self._cancel.check()
            return f"{MAX_MINUTES:g} minutes"
        if depth > MAX_DEPTH:
            return f"{MAX_DEPTH} levels of nesting"
        if self._members >= MAX_MEMBERS:
            return f"{MAX_MEMBERS:,} files"
        return f"{MAX_EXPANDED_BYTES // 10**6} MB" if self._bytes + file.size > MAX_EXPANDED_BYTES else ""

    def _file(self, file: InnerFile, path: str, depth: int) -> Iterator[TextBlock]:
        """Whatever goes wrong with one file, the rest go on."""
        name = PurePath(file.name).name
        unread = Unread()
        has_text = False
        remarks = len(self._remarks) + self._passed.total()
        try:
            data = file.load()
            found = self._read(name, data, unread, self._in_time) if data else ()
            for block in self._opened(found, f"{path}, ", depth):
                self._in_time.check()
                has_text = has_text or bool(block.text.strip())
                yield block
        except InterruptedError:
            self._cancel.check()
            self._remarks.append(f"{path} was not finished within the limit of {MAX_MINUTES:g} minutes")
        except Exception as error:
            cause = str(error).removeprefix(name).strip(": ") if isinstance(error, AppError) else MALFORMED
            self._remarks.append(f"{path} {cause.partition('. ')[0].rstrip('.')}")
        else:
            is_explained = has_text or remarks < len(self._remarks) + self._passed.total()
            if note := str(unread) or "no text found" * (not is_explained):
                self._remarks.append(f"{path}: {note}")

    def _opened(self, found: Found, path: str, depth: int) -> Iterator[TextBlock]:
        taken: Counter[str] = Counter()
        for part in found:
            if isinstance(part, TextBlock):
                yield part
            elif limit := self._spent_limit(part, depth + 1):
                self._passed[limit] += 1
            else:
                if not self._members:
                    self._timer.start()
                self._members += 1
                self._bytes += part.size
                label = _label(part, taken)
                stem = PurePath(part.name).stem
                yield from (_inside(block, label, stem) for block in self._file(part, path + label, depth + 1))

    def blocks(self, name: str, data: bytes, unread: Unread) -> Generator[TextBlock]:
        """A file's own blocks, and in their places those of the files inside it."""
        try:
            yield from self._opened(self._read(name, data, unread, self._cancel), "", 0)
        finally:
            self._timer.cancel()
        for remark in self._remarks[:_MOST_REMARKS]:
            unread.remark(remark)
        if more := self._remarks[_MOST_REMARKS:]:
            unread.remark(f"some or all of {count(len(more), 'more file')} was not read")
        for limit, files in self._passed.items():
            unread.remark(f"the limit of {limit} left {count(files, 'file')} inside it unread")
