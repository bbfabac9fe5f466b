"""Files as they travel in JSON. They are read as an attachment is. No address is fetched, and no path is opened."""

import functools
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape
from urllib.parse import unquote_to_bytes

from cutaway_engine import RequestError

from ..documents.readers import reading
from ..errors import AppError
from ..text import media_types
from ..waiting import NEVER, Cancel

_ONLY_DATA = "Cutaway stores no files and fetches no address. Send the file itself, as {}."
_LONGEST_NAME = 200
_cancel: ContextVar[Cancel] = ContextVar("cancel", default=NEVER)


@contextmanager
def stopped_by(cancel: Cancel) -> Iterator[None]:
    """A scan can take minutes to read, and its client may leave meanwhile."""
    token = _cancel.set(cancel)
    try:
        yield
    finally:
        _cancel.reset(token)


def not_inline(way_out: str) -> RequestError:
    return RequestError(_ONLY_DATA.format(way_out))


def _text(name: str, media_type: str, data: bytes) -> str:
    """Marked off so that nothing in it can close the marks."""
    name = media_types.named(" ".join(name.split())[-_LONGEST_NAME:] or "The file", media_type)
    try:
        passages, note = reading.read_data(name, data, _cancel.get())
    except AppError as error:
        raise RequestError(str(error)) from None
    lines = [f"[{passage.location}]\n{passage.text}" for passage in passages] + [f"[Note: {note}.]"] * bool(note)
    text = re.sub("(?i)<(?=/?file\\b)", "&lt;", "\n".join(lines))
    return f'<file name="{escape(name)}">\n{text}\n</file>'


@functools.lru_cache(maxsize=8)  # a client sends its whole history with each request
def from_base64(text: str, name: str, media_type: str) -> str:
    text = "".join(text.split()).rstrip("=")
    try:
        data = b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
    except ValueError:
        raise RequestError("A file's data is not base64. Encode it again.") from None
    return _text(name, media_type, data)


def from_file_data(file_data: str, name: str) -> str:
    """OpenAI's field, which holds a data URL or bare base64."""
    if not file_data or re.match(r"(?!data:)\w+:", file_data, re.IGNORECASE):
        raise not_inline("file_data of the form data:application/pdf;base64,…")
    if file_data[:5].lower() != "data:":
        return from_base64(file_data, name, "")
    media_type, _, text = file_data[5:].partition(",")
    if media_type.lower().endswith(";base64"):
        return from_base64(text, name, media_type)
    return _text(name, media_type, unquote_to_bytes(text.encode(errors="replace")))
