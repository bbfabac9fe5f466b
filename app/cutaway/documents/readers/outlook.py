"""Outlook's .msg, written out as ordinary mail, so that one reader serves both."""

import io
import re
from email.message import EmailMessage
from typing import Any

import compressed_rtf
import olefile
from oxmsg.attachment import Attachment
from oxmsg.message import Message
from oxmsg.properties import Properties
from oxmsg.storage import Storage

from ...text import textfile
from . import converted

_RECIPIENT_FIELDS = {1: "To", 2: "Cc", 3: "Bcc"}
_EXCHANGE_ADDRESS = re.compile(r"</o=[^<>]*>", re.IGNORECASE)  # a path in its directory, which Outlook never shows
# MAPI's properties
_RECIPIENT_TYPE = 0x0C15
_PACKED_RTF = 0x1009
_DISPLAY_NAME = 0x3001
_SHORT_FILE_NAME = 0x3704
_CONTENT_ID = 0x3712
_HTML = 0x1013
_NARROW_BODY = "__substg1.0_1000001E"
_INNER_MESSAGE = "__substg1.0_3701000D"
_INNER_HEADER_BYTES = 24  # before an attached message's properties, where a file's own have 32


class _AttachedMessage(Message):  # type: ignore[misc]
    """The library reads only a file's outermost message."""

    @property
    def properties(self) -> Any:
        return Properties(self._storage, properties_header_offset=_INNER_HEADER_BYTES)


def _heading(mail: Any) -> str:
    fields: dict[str, list[Any]] = {"From": [mail.sender], "To": [], "Cc": [], "Bcc": []}
    fields |= {"Date": [mail.sent_date], "Subject": [mail.subject]}
    for recipient in mail.recipients:
        field = _RECIPIENT_FIELDS.get(recipient.properties.int_prop_value(_RECIPIENT_TYPE), "To")
        name, address = (part.strip("\0 ") for part in (recipient.name, recipient.email_address))
        fields[field].append(f"{name} <{address}>" if name and address and name != address else name or address)
    listed = {field: ", ".join(map(str, filter(None, values))) for field, values in fields.items()}
    return "".join(f"{field}: {_one_line(text)}\n" for field, text in listed.items() if _one_line(text))


def _one_line(text: str) -> str:
    return " ".join(_EXCHANGE_ADDRESS.sub("", text).replace("\0", "").split())


def _page(mail: Any) -> str:
    if data := mail.properties.binary_prop_value(_HTML):
        return str(data.decode(mail.properties.body_encoding, "replace"))
    return str(mail.html_body or "")


def _text(mail: Any, storage: Any) -> str:
    try:
        body = str(mail.body or "")
    except UnicodeError:  # the library takes an 8-bit body to be in the code page that the message travelled in
        narrow = b"".join(stream.bytes_ for stream in storage.streams if stream.name == _NARROW_BODY)
        body = textfile.decode(narrow.replace(b"\0", b""), "The message")
    if body.strip("\0\r\n ") or not (packed := mail.properties.binary_prop_value(_PACKED_RTF)):
        return body
    return converted.rtf_text(compressed_rtf.decompress(packed))


def _written(mail: Any, storage: Any) -> bytes:
    page = _page(mail)
    body = EmailMessage()
    body.set_content(page or _text(mail, storage), subtype="html" if page else "plain", cte="base64")
    for part in storage.iter_attachment_storages():
        attached = Attachment(part)
        fact = attached.properties.str_prop_value
        name = _one_line(attached.file_name or fact(_SHORT_FILE_NAME) or fact(_DISPLAY_NAME) or "")
        kind = _one_line(attached.mime_type)
        data = attached.file_bytes or b""
        inner = next((each for each in part.storages if each.name.upper() == _INNER_MESSAGE.upper()), None)
        if inner and any(stream.name.startswith("__properties") for stream in inner.streams):
            data = _written(_AttachedMessage(inner), inner)
            name = f"{name.removesuffix('.msg').replace('/', ' ') or 'message'}.eml"
        elif kind.startswith("image/") and fact(_CONTENT_ID) and f"cid:{_one_line(fact(_CONTENT_ID))}" in page:
            continue  # it is a picture of the page, and is counted there
        body.add_attachment(data, "application", "octet-stream", filename=name or None)
    return _heading(mail).encode(errors="replace") + bytes(body)


def as_mail(data: bytes) -> bytes:
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        storage = Storage.from_ole(file)
    return _written(Message(storage), storage)
