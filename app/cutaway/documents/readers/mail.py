"""Email, from any program, and saved web pages, which come wrapped as mail does."""

import email
import plistlib
import re
from collections.abc import Iterator
from dataclasses import replace
from email.errors import HeaderParseError
from email.header import Header, decode_header
from email.message import Message
from typing import cast

from ...text import textfile
from ..passages import TextBlock
from . import converted, html
from .plain import lines
from .shown import Unread

_FIELDS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
_LONGEST_HEADING = 600  # what is repeated in each passage
_RECIPIENT_FIELDS = {1: "To", 2: "Cc", 3: "Bcc"}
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
    return " ".join(text.split())


def _heading(mail: Message, name: str) -> list[str]:
    return [f"{field}: {_header(value, name)}" for field in _FIELDS for value in mail.get_all(field, ())]


def _shown(page: str, unread: Unread) -> str:
    lines: list[str] = []
    heading = ""
    for block in html.read(page, unread):
        lines += [block.heading, block.text] if block.heading and block.heading != heading else [block.text]
        heading = block.heading
    return "\n".join(lines)


def _texts(part: Message, name: str, unread: Unread) -> Iterator[str]:
    """Every text that a mail program would show, forwarded messages too."""
    if part.is_multipart():
        inner = cast(list[Message], part.get_payload())
        if part.get_content_subtype() == "alternative":
            yield next(filter(str.strip, ("\n".join(_texts(form, name, unread)) for form in reversed(inner))), "")
            return
        for each in inner:
            yield from _heading(each, name) if part.get_content_maintype() == "message" else ()
            yield from _texts(each, name, unread)
    elif part.get_content_type() in ("text/plain", "text/html") and part.get_content_disposition() != "attachment":
        text = _decoded(cast(bytes, part.get_payload(decode=True)), part.get_content_charset(), name)
        yield (_shown(text, unread) if part.get_content_subtype() == "html" else text.rstrip())


def _blocks(fields: list[str], text: str, attached: list[str], unit: str, unread: Unread) -> Iterator[TextBlock]:
    if attached:
        text += f"\nAttachments, not read: {', '.join(attached)}"
        unread.add("attachment", len(attached))
    heading = "\n".join(fields)
    if len(heading) > _LONGEST_HEADING or not text.strip():
        yield from lines(heading, f"{unit.removesuffix('line')}header line")
        heading = "\n".join(field[:100] for field in fields)
    yield from lines(text, unit, heading)


def _parsed(data: bytes) -> Message:
    # The default policy, which parses no addresses or dates: the modern one raises on malformed ones.
    return email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip())


def message(data: bytes, name: str, unread: Unread, unit: str = "line") -> Iterator[TextBlock]:
    mail = _parsed(data)
    attached = [_header(file, name) for part in mail.walk() if (file := part.get_filename())]
    return _blocks(_heading(mail, name), "\n".join(_texts(mail, name, unread)), attached, unit, unread)


def apple_mail(data: bytes, name: str, unread: Unread) -> Iterator[TextBlock]:
    """Its first line is the message's length, and Mail's own flags follow the message."""
    length, _, rest = data.partition(b"\n")
    return message(
        rest[: int(length)].partition(b'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE plist')[0], name, unread
    )


def outlook(data: bytes, unread: Unread) -> Iterator[TextBlock]:
    import compressed_rtf
    from oxmsg import Message as Outlook

    mail = Outlook.load(data)
    fields = {
        "From": [mail.sender],
        "To": [],
        "Cc": [],
        "Bcc": [],
        "Date": [mail.sent_date],
        "Subject": [mail.subject],
    }
    for recipient in mail.recipients:
        field = _RECIPIENT_FIELDS.get(recipient.properties.int_prop_value(0x0C15), "To")
        fields[field].append(f"{recipient.name} <{recipient.email_address}>")
    heading = [f"{field}: {', '.join(map(str, values))}" for field, values in fields.items() if any(values)]
    text = _shown(mail.html_body, unread) if mail.html_body else (mail.body or "").replace("\r\n", "\n")
    if not text.strip() and (packed := mail.properties.binary_prop_value(0x1009)):
        text = converted.rtf_text(compressed_rtf.decompress(packed))
    return _blocks(
        heading, text, [attached.file_name or "a message" for attached in mail.attachments], "line", unread
    )


def saved_page(data: bytes, name: str, unread: Unread) -> Iterator[TextBlock]:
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


def mailbox(data: bytes, name: str, unread: Unread) -> Iterator[TextBlock]:
    messages = filter(bytes.strip, _MBOX_SEPARATOR.split(data.removeprefix(b"\xef\xbb\xbf")))
    for number, part in enumerate(messages, start=1):
        yield from message(re.sub(rb"(?m)^>(>*From )", rb"\1", part), name, unread, f"message {number}, line")
