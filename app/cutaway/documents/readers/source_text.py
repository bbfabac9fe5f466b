"""Markdown and JSON, which are read by their lines, apart from what would hide their words."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile

from ..passages import LONGEST, TextBlock
from . import plain
from .shown import Unread

_EMBEDDED = re.compile(
    r"data:([\w.+-]+)/[\w.+-]+(?:;[\w=.-]+)*?;base64,"
    r"(?:[\w+/=%\n]*+(?=[)\"'])|[\w+/=%]*)",  # it may be wrapped, if a bracket or a quote ends it
    re.ASCII,
)
_SHORTEST_EMBEDDED = 64  # characters. A shorter one is an example in the text
_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s>|:-]+")  # under a table's header
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_ESCAPES = re.compile(r"\\[\\/]|(?:\\u[0-9a-fA-F]{4})+")


def without_embedded(text: str, unread: Unread) -> str:
    """Without its base64 pictures and files. Every line keeps its number."""

    def dropped(found: re.Match[str]) -> str:
        if len(found[0]) < _SHORTEST_EMBEDDED:
            return found[0]
        unread.add("picture" if found[1] == "image" else "embedded file")
        return "\n" * found[0].count("\n")

    return _EMBEDDED.sub(dropped, text)


def markdown(text: str, unread: Unread) -> Iterator[TextBlock]:
    """A long table's header is repeated in each of its passages."""
    lines = without_embedded(text, unread).split("\n")
    fence = ""
    place = 0
    while place < len(lines):
        line = lines[place]
        if mark := _FENCE.match(line):
            fence = mark[1] if not fence else "" if mark[1].startswith(fence) else fence
        rows = []
        if not fence and "|" in line and place + 1 < len(lines) and _RULE.fullmatch(lines[place + 1]):
            rows = list(takewhile(lambda row: "|" in lines[row], range(place + 2, len(lines))))
        if sum(len(lines[row].encode()) for row in rows) > LONGEST // 4:
            heading = f"{line}\n{lines[place + 1]}"
            yield from (TextBlock(lines[row], "line", row + 1, heading) for row in rows)
            place = rows[-1] + 1
        else:
            place += 1
            yield TextBlock(line, "line", place)


def _unescaped(found: re.Match[str]) -> str:
    """Quotes, backslashes and control characters stay escaped, so that it is still the same JSON."""
    written = json.dumps(json.loads(f'"{found[0]}"'), ensure_ascii=False)[1:-1]
    return written.encode(errors="backslashreplace").decode()  # half of a pair is no character


def json_lines(text: str) -> Iterator[TextBlock]:
    return plain.lines(_ESCAPES.sub(_unescaped, text))
