"""What the readers share: how raised and struck text is written down, and the account of what was not read."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from ...text.wording import count

LOCKED = "is protected by a password. Save a copy without one."
DAMAGED = "is damaged, or is not the kind of file that its name says. Save it again."
MALFORMED = "is malformed. Save it again, or as plain text."
HIDDEN_TEXT = "hidden text was left out"
_LOWERED = str.maketrans("0123456789+-", "₀₁₂₃₄₅₆₇₈₉₊₋")
_SAME_RAISED_OR_NOT = re.compile(r"st|nd|rd|th|er|re|ème|[®™©*†‡,]+|\[.*\]")


@dataclass(frozen=True, slots=True)
class Style:
    """What of a run's look changes its meaning."""

    height: int = 0  # above the line or below it
    is_struck: bool = False
    is_hidden: bool = False


def bracketed(text: str) -> str:
    return text if re.fullmatch(r"[-−+]?[\w.]+|.", text) else f"({text})"


def styled(text: str, style: Style) -> str:
    """So that 10⁶ never reads as 106, nor an old price as the current one."""
    core = text.strip()
    if style.is_hidden or not core:
        return "" if style.is_hidden else text
    marked = core
    if style.height > 0 and not _SAME_RAISED_OR_NOT.fullmatch(core):
        marked = f"^{bracketed(core)}"
    elif style.height < 0:
        marked = core.translate(_LOWERED) if re.fullmatch(r"[\d+-]+", core) else f"_{bracketed(core)}"
    return text.replace(core, f"[struck out: {marked}]" if style.is_struck else marked, 1)


def joined(runs: Iterable[tuple[str, Style]]) -> str:
    """A program may cut one word into several runs."""
    return "".join(
        styled("".join(text for text, _ in same), style) for style, same in groupby(runs, lambda run: run[1])
    )


def comment(text: str, author: str = "") -> str:
    return f"[Comment{f' by {author}' if author else ''}: {' '.join(text.split())}]"


class Unread:
    """Owns the account of what a person sees in a file, and the model will not."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._remarks: list[str] = []

    def add(self, noun: str, number: int = 1) -> None:
        self._counts[noun] += number

    def remark(self, text: str) -> None:
        self._remarks.append(text)

    def __str__(self) -> str:
        *others, last = [count(number, noun) for noun, number in (+self._counts).items()] or [""]
        listed = " and ".join(filter(None, [", ".join(others), last]))
        counted = f"{listed} {'was' if self._counts.total() == 1 else 'were'} not read" if listed else ""
        return "; ".join(filter(None, [*dict.fromkeys(self._remarks), counted]))
