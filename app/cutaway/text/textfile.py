"""Text as people really save it: any common encoding, with or without a BOM, any line ending."""

import io
from typing import IO

from ..errors import AppError

MAX_BYTES = 50_000_000
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def read(file: IO[bytes], name: str) -> str:
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise AppError(f"{name} is larger than {MAX_BYTES // 10**6} MB. Give a part of it.")
    return decode(data, name)


def decode(data: bytes, name: str) -> str:
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) or 1, prefer_superset=True)["encoding"] or "utf-8"
    text = data.decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise AppError(f"{name} is not a text file. Save it as plain text first.")
    if text.isascii() or encoding.lower() in _UNICODE:
        return text
    import ftfy

    return "\n".join(map(ftfy.fix_encoding, text.split("\n")))  # UTF-8 with one stray byte passes for a code page


def stream(file: io.BufferedReader, *, strict: bool = False) -> io.TextIOWrapper:
    """For input that is read as it comes. Unless `strict`, bytes that are not UTF-8 become lone surrogates."""
    import chardet

    encoding = chardet.detect(file.peek(64)[:64], include_encodings=_UNICODE, no_match_encoding="utf-8")["encoding"]
    errors = "strict" if strict else "surrogateescape" if encoding == "utf-8" else "replace"
    return io.TextIOWrapper(file, encoding or "utf-8", errors=errors)
