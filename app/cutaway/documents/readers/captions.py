"""Captions (WebVTT and SubRip) as what was said, cited by the minute of the recording."""

import html
import re
from collections.abc import Iterator
from itertools import pairwise

from ..passages import TextBlock
from . import plain

_TIMING = re.compile(r"^ *(?:(\d+):)?(\d+):\d\d(?:[.,]\d+)? *--> *\d+:\d.*$", re.MULTILINE)
_NOT_SPOKEN = re.compile(r"\n\n(NOTE|STYLE|REGION)\b.*?(?=\n\n|\Z)", re.DOTALL)
_NEXT_NAME = re.compile(r"(\n *\n[^\n]+|\n\d+ *)\n\Z")  # the next cue's number or name, just above its timing
_VOICE = re.compile(r"<v(?:\.[\w.-]+)? +([^<>]+)>")
_MARKUP = re.compile(r"</?(?:[cibuv]|font|lang|ruby|rt)(?:[. ][^<>]*)?>|<[\d:.]{5,}>|\{\\[^{}]*\}", re.IGNORECASE)
_Cue = tuple[int, list[str]]  # the minute at which it starts, and its lines


def _cues(text: str) -> Iterator[_Cue]:
    for timing, following in pairwise([*_TIMING.finditer(text), None]):
        assert timing
        body = _NOT_SPOKEN.sub("", text[timing.end() : following.start() if following else None])
        body = _NEXT_NAME.sub("", body) if following else body
        said = html.unescape(_MARKUP.sub("", _VOICE.sub(r"\1: ", body)))
        if lines := [" ".join(line.split()) for line in said.split("\n") if line.strip()]:
            yield int(timing[1] or 0) * 60 + int(timing[2]), lines


def _carried(before: list[str], lines: list[str]) -> int:
    """How many of a cue's first lines were on screen already. The last of them may have grown by some words."""
    for size in range(min(len(before), len(lines), 4), 0, -1):
        if before[-size:-1] == lines[: size - 1] and f"{lines[size - 1]} ".startswith(f"{before[-1]} "):
            return size
    return 0


def read(text: str) -> Iterator[TextBlock]:
    cues = list(_cues(text))
    if not cues and not _TIMING.search(text):
        yield from plain.lines(text)
        return
    carried = [0, *(_carried(before, lines) for (_, before), (_, lines) in pairwise(cues))]
    # Live and automatic captions roll: each cue repeats the last. In others, a repeat was really said twice.
    moved_on = sum(
        bool(size) and now[1] != last[1] for size, (last, now) in zip(carried[1:], pairwise(cues), strict=True)
    )
    is_rolling = moved_on * 3 >= len(cues)
    said: list[tuple[int, str]] = []
    for (minute, lines), size in zip(cues, carried, strict=False):
        if is_rolling and size:
            said[-1] = (said[-1][0], lines[size - 1])
        said += ((minute, line) for line in lines[size * is_rolling :])
    yield from (TextBlock(line, "minute", minute) for minute, line in said)
