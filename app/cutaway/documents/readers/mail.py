"""Email: single messages and mailboxes."""

import email
import re
from collections.abc import Iterator
from email.errors import HeaderParseError
from email.header import Header, decode_header
from email.message import Message
from typing import cast

from ...text import textfile
from ..passages import Block
from . import html
from .plain import lines

_MBOX_SEPARATOR = re.compile(rb"^From \S+ .*\d\d:\d\d.*\n", re.MULTILINE)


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
            "\n".join(block.text for block in html.read(text))
            if part.get_content_subtype() == "html"
            else text.rstrip()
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
