"""Email, from any program, and saved web pages, which come wrapped as mail does."""

import base64
import email
import plistlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.policy import Compat32
from functools import partial
from pathlib import PurePath
from typing import cast

from ...errors import AppError
from ...text import media_types, textfile
from . import folders, html
from .containers import Found, InnerFile
from .plain import lines
from .shown import Unread

_FIELDS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
_LONGEST_HEADING = 600  # what is repeated in each passage
# Not every program escapes a line of a body that begins with "From", so a date and then a header must follow it.
_MBOX_SEPARATOR = re.compile(
    rb"\AFrom .*\n|^From (?:-? *\r?|.*\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +(?:\w{3} +\d|\d\d? \w{3}).*\d:\d\d.*"
    rb"|\S+ +\d{4}-\d\d-\d\d.\d\d:\d\d\S*(?: \S+)?\r?)\n(?=[\w-]+:|>From )",
    re.MULTILINE,
)
_NOT_SHOWN = re.compile(r"application/(x-)?((pkcs7|pgp)-signature|applefile)")


class _RawHeaders(Compat32):
    """It parses no addresses or dates, as the modern policy raises on malformed ones, and keeps 8-bit names."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value


def _decoded(data: bytes, charset: str | None, name: str) -> str:
    try:
        return data.decode(charset or "ascii").replace("\r\n", "\n")
    except (LookupError, ValueError):  # mail often names no charset, or the wrong one
        return textfile.decode(data.replace(b"\0", b""), name)


def _header(value: str, name: str) -> str:
    value = _decoded(value.encode(errors="surrogateescape"), "utf-8", name)
    try:
        pieces = decode_header(value)
    except HeaderParseError:
        pieces = [(value, None)]
    text = "".join(
        piece if isinstance(piece, str) else _decoded(piece, charset or "raw-unicode-escape", name)
        for piece, charset in pieces
    )
    return " ".join(text.split())


def _heading(mail: Message, name: str) -> list[str]:
    values = ((field, _header(value, name)) for field in _FIELDS for value in mail.get_all(field, ()))
    return [f"{field}: {value}" for field, value in values if value.strip("<> ")]


def _shown(page: str, unread: Unread) -> str:
    lines: list[str] = []
    heading = ""
    for block in html.read(page, unread):
        lines += [block.heading, block.text] if block.heading and block.heading != heading else [block.text]
        heading = block.heading
    return "\n".join(lines)


def _is_body(part: Message) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and part.get_content_disposition() != "attachment" and not part.get_filename()


def _inner(part: Message) -> list[Message]:
    return cast(list[Message], part.get_payload()) if part.is_multipart() and not _is_message(part) else []


def _is_message(part: Message) -> bool:
    return part.get_content_type() in ("message/rfc822", "message/global")


def _texts(part: Message, name: str, unread: Unread) -> Iterator[str]:
    """Every text that a mail program would show as the message's own."""
    if part.get_content_subtype() == "alternative":
        forms = ("\n".join(_texts(form, name, unread)) for form in reversed(_inner(part)))
        yield next(filter(str.strip, forms), "")
    elif part.is_multipart():
        for each in _inner(part):
            yield from _texts(each, name, unread)
    elif _is_body(part):
        text = _decoded(cast(bytes, part.get_payload(decode=True)), part.get_content_charset(), name)
        yield (_shown(text, unread) if part.get_content_subtype() == "html" else text.rstrip())


def _attached(part: Message, outer: str = "") -> Iterator[Message]:
    """`outer` is the subtype of the part that holds it."""
    if part.is_multipart() and not _is_message(part):
        for each in _inner(part):
            yield from _attached(each, part.get_content_subtype())
    elif not (_is_body(part) or _NOT_SHOWN.fullmatch(part.get_content_type())):
        # A page's own pictures and styles are accounted for with the page.
        is_of_page = (
            outer == "related" and "Content-ID" in part and part.get_content_maintype() in ("image", "text")
        )
        is_other_form = outer == "alternative" and not part.get_filename()
        if part.get_content_disposition() == "attachment" or not (is_of_page or is_other_form):
            yield part


def _content(part: Message) -> bytes:
    if "X-Apple-Content-Length" in part:
        raise AppError("is kept by Mail outside this file.")
    if _is_message(part):
        [inner] = cast(list[Message], part.get_payload())
        is_encoded = (
            part.get("Content-Transfer-Encoding", "").strip().lower() == "base64"
        )  # the parser leaves it so
        return base64.b64decode(bytes(inner) + b"==") if is_encoded else bytes(inner)
    data = cast(bytes, part.get_payload(decode=True))
    if (charset := part.get_content_charset()) and part.get_content_type() in (
        "text/plain",
        "text/csv",
        "text/html",
    ):
        with suppress(LookupError, ValueError):  # then the encoding is found as any file's is
            return data if data.isascii() and "2022" not in charset else data.decode(charset).encode("utf-8-sig")
    return data


def _file(part: Message, number: int, name: str, place: str) -> InnerFile:
    own = PurePath(_header(part.get_filename(""), name).replace("\\", "/")).name or f"attachment {number}"
    if _is_message(part):
        own += ".eml" * (not own.lower().endswith(".eml"))
    else:
        own = media_types.named(own, part.get_content_type())
    encoded = part.get_payload()
    size = (
        len(encoded) * 3 // 4 if isinstance(encoded, str) else 0
    )  # a message's own files are counted as they are met
    return InnerFile(own, size, partial(_content, part), place)


def _parsed(data: bytes) -> Message:
    return email.message_from_bytes(
        data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=_RawHeaders(max_line_length=None)
    )


def message(data: bytes, name: str, unread: Unread, place: str = "") -> Found:
    mail = _parsed(data)
    fields = _heading(mail, name)
    text = "\n".join(_texts(mail, name, unread))
    files = [_file(part, number, name, place) for number, part in enumerate(_attached(mail), start=1)]
    if files:
        text += f"\nAttachments: {', '.join(file.name for file in files)}"
    heading = "\n".join(fields)
    if len(heading) > _LONGEST_HEADING or not text.strip():
        yield from lines(heading, f"{place}header line")
        heading = "\n".join(field[:100] for field in fields)
    yield from lines(text, f"{place}line", heading)
    for file in files:
        if folders.is_document(file.name, file.size):
            yield file
        else:
            unread.add(f"{PurePath(file.name).suffix.lower()} file")


def apple_mail(data: bytes, name: str, unread: Unread) -> Found:
    """Its first line is the message's length, and Mail's own flags follow the message."""
    length, _, rest = data.partition(b"\n")
    return message(
        rest[: int(length)].partition(b'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE plist')[0], name, unread
    )


def saved_page(data: bytes, name: str, unread: Unread) -> Found:
    """Safari's .webarchive, or the other browsers' MHTML."""
    if data.startswith((b"bplist", b"<?xml")):
        page = plistlib.loads(data)["WebMainResource"]
        pages = [_decoded(page["WebResourceData"], page.get("WebResourceTextEncodingName"), name)]
        sheets = []
    else:
        parts = [part for part in _parsed(data).walk() if part.get_content_type() in ("text/html", "text/css")]
        texts = {
            part: _decoded(cast(bytes, part.get_payload(decode=True)), part.get_content_charset(), name)
            for part in parts
        }
        pages, sheets = (
            [text for part, text in texts.items() if part.get_content_subtype() == kind] for kind in ("html", "css")
        )
    for number, text in enumerate(pages):  # the page, then its frames
        for block in html.read(text, unread, "".join(sheets)):
            yield replace(block, unit=f"frame {number}, line") if number else block


def mailbox(data: bytes, name: str, unread: Unread) -> Found:
    messages = filter(bytes.strip, _MBOX_SEPARATOR.split(data.removeprefix(b"\xef\xbb\xbf")))
    for number, part in enumerate(messages, start=1):
        yield from message(re.sub(rb"(?m)^>(>*From )", rb"\1", part), name, unread, f"message {number}, ")
