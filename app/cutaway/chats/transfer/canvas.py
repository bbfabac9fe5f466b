"""ChatGPT's canvases: the calls that write them, and the regular expressions that edit them."""

import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pydantic import Field

from ...records import JsonRecord, Truthy, checked
from .artifacts import MAX_CHARACTERS, Artifact, EditAllowance
from .fields import paragraphs

TOOL = "canmore."
PATTERN_SECONDS = 1.0  # for all the patterns of one conversation
_MAX_PATTERN = 10_000
_MAX_UNROLLED = 10**6
_EVERYTHING = (".*", "(?s).*", "^.*$", r"[\s\S]*")


class _Update(JsonRecord):
    """A Python regular expression, and the template for what it matches."""

    pattern: str
    replacement: str = ""
    multiple: Truthy = False


class _CanvasComment(JsonRecord):
    """A remark in the margin."""

    comment: str = ""


class _CanvasCall(JsonRecord):
    """The arguments of any of the tool's three functions."""

    name: str = ""
    type: str = "document"
    content: str | None = None
    updates: tuple[_Update, ...] = ()
    comments: tuple[_CanvasComment, ...] = ()


class Receipt(JsonRecord):
    """What the tool's answer says of the canvas that a call went to."""

    id: str = Field(default="", alias="textdoc_id")
    version: int | None = None


@dataclass(frozen=True, slots=True)
class Canvases:
    """The canvases of one branch, at one of its messages, each with the number of its version."""

    by_id: Mapping[str, tuple[Artifact, int | None]] = field(default_factory=dict)
    current: str = ""

    def having(self, key: str, canvas: Artifact, version: int | None) -> "Canvases":
        return Canvases({**self.by_id, key: (canvas, version)}, key)


def _is_quick_to_compile(pattern: str) -> bool:
    """`regex` can time a search, but not the compiling, in which it writes out every repeat that must match."""
    if len(pattern) > _MAX_PATTERN or re.search(r"\(\?[\w-]*x", pattern):  # verbose mode could hide a count
        return False
    counts = [int(digits[:9]) + 1 for digits in re.findall(r"\{0*(\d+)", pattern)]
    return len(pattern) * math.prod(counts + [2] * pattern.count(")+")) <= _MAX_UNROLLED


def _updated(text: str, update: _Update, seconds: float) -> str | None:
    import regex

    if seconds <= 0 or not _is_quick_to_compile(update.pattern):
        return None
    references = len(re.findall(r"\\[\dg]", update.replacement))
    pieces: list[str] = []
    end = size = 0
    try:
        pattern = regex.compile(update.pattern, regex.DOTALL, cache_pattern=False)
        for match in pattern.finditer(text, timeout=seconds):
            longest = max(stop - start for start, stop in match.regs)
            size += 1 + len(update.replacement) + references * longest
            if size > MAX_CHARACTERS:
                return None
            try:
                new = match.expand(update.replacement)
            except (regex.error, IndexError):  # backslashes that are the text's own, as in a path or in LaTeX
                new = update.replacement
            pieces += [text[end : match.start()], new]
            end = match.end()
            if not update.multiple or update.pattern in _EVERYTHING:
                break
    except (regex.error, TimeoutError, RecursionError, MemoryError, ValueError, KeyError):
        return None
    return "".join(pieces) + text[end:] if pieces else None


class CanvasEditor:
    """Carries out one conversation's calls, within limits of time and size."""

    def __init__(self) -> None:
        self._seconds = PATTERN_SECONDS
        self._allowance = EditAllowance()

    def carry_out(self, arguments: str, receipt: Receipt, canvases: Canvases) -> tuple[Canvases, str]:
        """The canvases after a call, and what is shown for it. Raises ValueError."""
        call = checked(_CanvasCall, json.loads(arguments, strict=False))
        if call.content is not None:
            language = call.type.removeprefix("code/") if call.type.startswith("code") else "markdown"
            canvas = Artifact(call.name, language, call.content, is_exact=True)
            return canvases.having(receipt.id, canvas, receipt.version), canvas.shown()
        if not call.updates:
            return canvases, paragraphs(*(f"Comment on the canvas: {note.comment}" for note in call.comments))
        key = receipt.id or canvases.current
        canvas, version = canvases.by_id.get(key) or canvases.by_id.get("") or (Artifact(), None)
        if version and receipt.version and receipt.version > version + 1:
            canvas = replace(canvas, is_exact=False)  # the person edited it, which the export does not hold
        edited = self._edited(canvas, call.updates)
        canvas, shown = (
            (edited, edited.shown()) if edited else canvas.missing(*(u.replacement for u in call.updates))
        )
        return canvases.having(key, canvas, receipt.version), shown

    def _edited(self, canvas: Artifact, updates: tuple[_Update, ...]) -> Artifact | None:
        for update in updates:
            started = time.thread_time()
            text = _updated(canvas.text, update, self._seconds)
            self._seconds -= time.thread_time() - started
            if text is None or not self._allowance.covers(text):
                return None
            canvas = replace(canvas, text=text, is_exact=canvas.is_exact or update.pattern in _EVERYTHING)
        return canvas
