"""Formats that a library turns into HTML or text: PowerPoint, Word 97 and RTF."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import office_oxide

from ...errors import AppError
from ..passages import TextBlock
from . import html
from .shown import LOCKED, Style, Unread, joined

_RTF_TOKEN = re.compile(
    r"\\[{}\\]|[{}]|\\(super|sub|nosupersub|striked?|deleted|v|plain|par|cell|footnote)(\d*)(?![a-z]) ?"
)
_LOOKS = [
    Style(height, is_struck, is_hidden)
    for height in (0, 1, -1)
    for is_struck in (False, True)
    for is_hidden in (False, True)
]
_FIRST_MARK = 0xFDD0  # of characters that Unicode keeps for a program's own use, one for each look


def _opened(data: bytes, kind: Literal["doc", "ppt", "pptx"]) -> office_oxide.Document:
    try:
        return office_oxide.Document.from_bytes(data, kind)
    except office_oxide.OfficeOxideError as error:
        if re.search("encrypt|password", str(error), re.IGNORECASE):
            raise AppError(LOCKED) from None
        raise


def _paragraphs(blocks: list[TextBlock]) -> Iterator[TextBlock]:
    return (replace(block, unit="paragraph", number=number) for number, block in enumerate(blocks, start=1))


def _is_blank(slide: dict[str, Any]) -> bool:
    is_bare = all(element["type"] == "text_box" for element in slide["elements"])
    return is_bare and not re.search(r'"type": "(text|image|table)"', json.dumps(slide))


def slides(data: bytes, kind: Literal["ppt", "pptx"], unread: Unread) -> Iterator[TextBlock]:
    deck = _opened(data, kind)
    sections = dict(enumerate(deck.to_ir()["sections"], start=1))
    hidden = {number for number, slide in sections.items() if slide.get("hidden")}
    unread.add("hidden slide", len(hidden))
    # Its HTML leaves blank slides out, and they still count.
    numbers = (number for number, slide in sections.items() if not _is_blank(slide))
    number = 0
    for slide in deck.to_html().split("<hr />"):
        number = next(numbers, number + 1)
        if number not in hidden:
            page = re.sub("<aside[^>]*>", "<aside>Notes:", slide)
            # The pictures of a .pptx file are counted in its package.
            blocks = html.read(page, Unread() if kind == "pptx" else unread, is_whole_page=False)
            yield from (replace(block, unit="slide", number=number) for block in blocks)


def word_97(data: bytes, unread: Unread) -> Iterator[TextBlock]:
    return _paragraphs(html.read(_opened(data, "doc").to_html(), unread, is_whole_page=False))


def _with_looks_marked(source: str) -> str:
    """The library gives bare text, so each change of look is written into the text first."""
    looks = [Style()]

    def marked(token: re.Match[str]) -> str:
        before = looks[-1]
        word = token[1]
        is_on = token[2] != "0"
        if token[0] == "{":
            looks.append(before)
        elif token[0] == "}" and looks[1:]:
            looks.pop()
        elif word in ("super", "sub", "nosupersub"):
            looks[-1] = replace(before, height={"super": 1, "sub": -1}.get(word, 0) * is_on)
        elif word in ("strike", "striked", "deleted", "v"):
            looks[-1] = replace(before, is_struck=is_on) if word[0] == "s" else replace(before, is_hidden=is_on)
        elif word == "plain":
            looks[-1] = Style()
        return token[0] if looks[-1] == before else token[0] + chr(_FIRST_MARK + _LOOKS.index(looks[-1]))

    return _RTF_TOKEN.sub(marked, source)


def rtf_text(data: bytes) -> str:
    from striprtf.striprtf import rtf_to_text

    # Footnotes and text boxes are in groups that the library would skip.
    source = re.sub(r"(\\\*)?\\(footnote|shptxt|annotation)\b", r" \\~", data.decode("cp1252", "replace"))
    source = re.sub(r"(?<=\w)\\\*(?=\\)", "", source)  # in mid-group it excuses one word, not the whole group
    text = rtf_to_text(_with_looks_marked(source), errors="replace")
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    first, *rest = re.split("([\ufdd0-\ufddb])", text)
    runs = [(run, _LOOKS[ord(mark) - _FIRST_MARK]) for mark, run in zip(rest[::2], rest[1::2], strict=True)]
    return joined([(first, Style()), *(run for run in runs if run[0])])


def rtf(data: bytes, unread: Unread) -> Iterator[TextBlock]:
    unread.add("picture", len(re.findall(rb"\\pict\b|\\NeXTGraphic", data)) - data.count(b"\\nonshppict"))
    return _paragraphs([TextBlock(line, "", 0) for line in rtf_text(data).split("\n") if line.strip()])
