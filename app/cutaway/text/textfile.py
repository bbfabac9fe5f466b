"""Text as people really save it: any common encoding, with or without a BOM, any line ending."""

import codecs
import io
import unicodedata
from typing import IO

from ..errors import AppError

MAX_BYTES = 50_000_000
_SAMPLE = 65_536


def _unicode_encoding(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even = start[0::2].count(0)
    odd = start[1::2].count(0)
    if max(even, odd) > max(len(start) / 20, 8 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _legacy_encoding(data: bytes) -> str | None:
    # Western text is mostly ASCII, and on so few other bytes a statistical guess is worse than this rule.
    if sum(byte > 127 for byte in data) < len(data) / 5:
        oddities = {name: _oddities(data.decode(name, "replace")) for name in ("cp1252", "mac_roman")}
        return min(oddities, key=lambda name: oddities[name])
    from charset_normalizer import from_bytes

    guess = from_bytes(data).best()
    return guess.encoding if guess else None


def _oddities(text: str) -> int:
    """Characters that a wrong code page puts inside words: capitals, symbols and nothing at all."""
    return sum(
        character > "\x7f" and before.islower() and character != "’" and unicodedata.category(character) != "Ll"
        for before, character, after in zip(text, text[1:], text[2:], strict=False)
        if after.isalpha() or character == "\ufffd" or character.isupper()
    )


def read(file: IO[bytes], name: str) -> str:
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise AppError(f"{name} is larger than {MAX_BYTES // 10**6} MB. Give a part of it.")
    return decode(data, name)


def decode(data: bytes, name: str) -> str:
    try:
        text = data.decode(_unicode_encoding(data[:_SAMPLE]) or "utf-8-sig")
    except UnicodeDecodeError:
        encoding = _legacy_encoding(data[:_SAMPLE])
        text = data.decode(encoding, "replace") if encoding else "\0"
    if "\0" in text:
        raise AppError(f"{name} is not a text file. Save it as plain text first.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def stream(file: io.BufferedReader, *, strict: bool = False) -> io.TextIOWrapper:
    """For input that is read as it comes. Unless `strict`, bytes that are not UTF-8 become lone surrogates."""
    encoding = _unicode_encoding(file.peek(64)[:64])
    errors = "strict" if strict else "replace" if encoding else "surrogateescape"
    return io.TextIOWrapper(file, encoding or "utf-8-sig", errors=errors)
