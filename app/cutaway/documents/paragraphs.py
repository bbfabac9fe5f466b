"""A passage's lines as paragraphs to read. Only white space changes."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import NamedTuple

from .citations import Source

# Of the kinds that are cited by line. Any other is taken for code, a log or data.
_PROSE = {
    *("", ".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".adoc", ".org", ".tex", ".srt", ".vtt"),
    *(".html", ".htm", ".xhtml", ".mht", ".mhtml", ".webarchive", ".eml", ".emlx", ".mbox", ".msg"),
}
_UNIT = re.compile(r"\b(line|row|paragraph|cell)s? \d[\d–]*$")
_INNER_FILE = re.compile(r"(\.[A-Za-z]\w*), ")
_FENCE = re.compile(r"\s*(```|~~~)")
_LAID_OUT = re.compile(r"^\s*\||\s\|(\s|$)|\S(\t| {3,})\S")  # a row, or columns made with spaces
_ITEM = re.compile(
    r"\s*([-*+>•◦▪–☐☑☒]\s|\[[ x]\]|\(?(\d+(\.\d+)*|[a-z]|[ivx]+)[.)]\s|\d+(\.\d+)+\s+[A-Z]|#+\s|\w+:\s)"
)
_STOP = re.compile(r"[.!?:؟।。！？][\"”’)]?$")
_NARROWEST = 30  # columns that prose is wrapped at
_WIDEST = 160


class Paragraph(NamedTuple):
    """Prose to be wrapped at any width, or one line that is kept as it is."""

    text: str
    is_fixed: bool = False  # a line of code or a row, whose spaces matter


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF"


def _columns(line: str) -> int:
    return len(line) if line.isascii() else len(line) + sum(map(_is_wide, line))


def _runs_on(line: str, following: str) -> bool:
    """Whether a sentence plainly goes on over the break."""
    start = following[0]
    return _columns(line) >= _NARROWEST and not _STOP.search(line) and start.isalpha() and not start.isupper()


def _wrapped_at(runs: Sequence[Sequence[str]]) -> int:
    """The width that its prose was wrapped to, or 0. Not the widest line's, which may span two columns."""
    widths = sorted(
        _columns(line) for run in runs for line, following in pairwise(run) if _runs_on(line, following)
    )
    width = widths[len(widths) * 3 // 4] if widths else 0
    return width if width <= _WIDEST else 0


def _reflowed(lines: Sequence[str], width: int) -> list[str]:
    """A break was made by wrapping if the next word would not have fitted."""
    paragraphs = [lines[0]]
    for line, following in pairwise(lines):
        word = 2 if _is_wide(following[0]) else len(following.split()[0])
        fill = (_columns(line) + 1 + word) / width
        is_full = (0.95 if _STOP.search(line) else 0.8) < fill < 1.5
        if (is_full or _runs_on(line, following)) and not (_ITEM.match(following) or line.startswith("#")):
            paragraphs[-1] += following if _is_wide(line[-1]) and _is_wide(following[0]) else f" {following}"
        else:
            paragraphs.append(following)
    return paragraphs


def _lines(text: str) -> Iterator[Paragraph]:
    is_fenced = False
    is_prose = False
    for line in text.split("\n"):
        is_fence = bool(_FENCE.match(line))
        is_indented = line.startswith(("    ", "\t")) and not (is_prose or _ITEM.match(line))
        is_fixed = is_fenced or is_fence or is_indented or bool(_LAID_OUT.search(line))
        yield Paragraph(line if is_fixed else line.strip(), is_fixed)
        is_fenced ^= is_fence
        is_prose = bool(line.strip()) and not is_fixed


def _unit(source: Source) -> str:
    return found[1] if (found := _UNIT.search(source.location)) else ""


def _keeps_lines(source: Source) -> bool:
    if source.notes or source.is_web:
        return False
    kind = [PurePath(source.path).suffix, *_INNER_FILE.findall(source.location)][-1].lower()
    return (
        bool(source.table) or _unit(source) in ("row", "cell") or (_unit(source) == "line" and kind not in _PROSE)
    )


def paragraphs_of(source: Source) -> list[Paragraph]:
    if _keeps_lines(source):
        return [Paragraph(line, is_fixed=True) for line in source.text.split("\n")]
    groups = groupby(_lines(source.text), lambda line: (line.is_fixed, bool(line.text)))
    runs = [
        (is_fixed, [line.text for line in run]) for (is_fixed, is_filled), run in groups if is_fixed or is_filled
    ]
    width = 0 if _unit(source) == "paragraph" else _wrapped_at([run for is_fixed, run in runs if not is_fixed])
    return [
        Paragraph(text, is_fixed)
        for is_fixed, run in runs
        for text in (_reflowed(run, width) if width and not is_fixed else run)
    ]
