"""Readers for the formats that are text: lines, tables, HTML and email."""

import email
import re
from collections.abc import Iterator, Sequence
from email.errors import HeaderParseError
from email.header import Header, decode_header
from email.message import Message
from html.parser import HTMLParser
from typing import cast

from ...text import tables, textfile
from ..passages import Block

_HIDDEN = {"script", "style", "template", "svg"}
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "cite", "code", "em", "font", "i", "img", "kbd", "mark", "q", "s", "small"),
    *("span", "strong", "sub", "sup", "time", "u", "wbr", "td", "th"),
}
_MBOX_SEPARATOR = re.compile(rb"^From \S+ .*\d\d:\d\d.*\n", re.MULTILINE)


def lines(text: str, unit: str = "line", heading: str = "") -> Iterator[Block]:
    return (Block(line, unit, number, heading) for number, line in enumerate(text.split("\n"), start=1))


def table(rows: Sequence[tables.Row], unit: str = "row") -> Iterator[Block]:
    used = sorted({place for _, cells in rows for place, cell in enumerate(cells) if cell})

    def line(cells: list[str]) -> str:
        return " | ".join(" ".join(cells[place].split()) for place in used if place < len(cells)).rstrip(" |")

    header = tables.header_place(rows)
    # Years can head columns; other numbers mean that there is no header.
    headless = bool(rows) and any(re.fullmatch(r"(?![12]\d{3}$)-?\d[\d.,]*", cell) for cell in rows[header][1])
    for place, (number, cells) in enumerate(rows):
        if headless and place >= header:
            yield Block(line(cells), unit, number)
        elif place > header:
            yield Block(line(cells), unit, number, line(rows[header][1]))
        elif place < header or place == len(rows) - 1:
            yield Block(" ".join(filter(None, cells)), unit, number)


def csv(text: str, name: str) -> Iterator[Block]:
    return table(tables.with_decimal_points(tables.read_csv(text, name)))


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._parts: list[str] = []
        self._line = 0
        self._hidden = 0
        self._preformatted = False

    def flush(self) -> None:
        text = "".join(self._parts)
        if text.strip(" |\n\t"):
            self.blocks.append(
                Block(text if self._preformatted else " ".join(text.split()).strip("| "), "line", self._line)
            )
        self._parts = []
        self._line = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden += tag in _HIDDEN
        if tag in ("td", "th", "sup"):
            self._parts.append("^" if tag == "sup" else " | ")
        elif tag not in _INLINE:
            self.flush()
            self._preformatted |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        self._hidden = max(self._hidden - (tag in _HIDDEN), 0)
        if tag not in _INLINE:
            self.flush()
            self._preformatted &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self._parts.append(data)
            if data.strip() and not self._line:
                self._line = self.getpos()[0] + data[: -len(data.lstrip())].count("\n")


def html(text: str) -> list[Block]:
    page = _Page()
    page.feed(text)
    page.close()
    page.flush()
    return page.blocks


def _decoded(data: bytes, charset: str | None, name: str) -> str:
    try:
        return data.decode(charset or "ascii").replace("\r\n", "\n")
    except (LookupError, ValueError):  # mail often names no charset, or the wrong one
        return textfile.decode(data.replace(b"\0", b""), name)


def _header(value: object, name: str) -> str:
    try:
        pieces = decode_header(value if isinstance(value, Header) else str(value))
    except HeaderParseError:
        pieces = [(str(value), None)]
    text = "".join(piece if isinstance(piece, str) else _decoded(piece, charset, name) for piece, charset in pieces)
    return " ".join(text.split())[:300]


def _heading(mail: Message, name: str) -> list[str]:
    return [
        f"{field}: {_header(mail[field], name)}" for field in ("From", "To", "Date", "Subject") if field in mail
    ]


def _texts(part: Message, name: str) -> Iterator[str]:
    """Every text that a mail program would show, forwarded messages too."""
    if part.is_multipart():
        inner = cast(list[Message], part.get_payload())
        if part.get_content_subtype() == "alternative":
            yield next(filter(str.strip, ("\n".join(_texts(form, name)) for form in inner)), "")
            return
        for each in inner:
            yield from _heading(each, name) if part.get_content_maintype() == "message" else ()
            yield from _texts(each, name)
    elif part.get_content_type() in ("text/plain", "text/html") and not part.get_filename():
        text = _decoded(cast(bytes, part.get_payload(decode=True)), part.get_content_charset(), name)
        yield (
            "\n".join(block.text for block in html(text)) if part.get_content_subtype() == "html" else text.rstrip()
        )


def message(data: bytes, name: str, unit: str = "line") -> Iterator[Block]:
    # The default policy, which parses no addresses or dates: the modern one raises on malformed ones.
    mail = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip())
    heading = "\n".join(_heading(mail, name))
    text = "\n".join(_texts(mail, name))
    if attached := [_header(file, name) for part in mail.walk() if (file := part.get_filename())]:
        text += f"\nAttachments, not read: {', '.join(attached)}"
    return lines(text, unit, heading) if text.strip() else lines(heading, unit)


def mailbox(data: bytes, name: str) -> Iterator[Block]:
    messages = filter(bytes.strip, _MBOX_SEPARATOR.split(data.removeprefix(b"\xef\xbb\xbf")))
    for number, part in enumerate(messages, start=1):
        yield from message(re.sub(rb"(?m)^>(>*From )", rb"\1", part), name, f"message {number}, line")
