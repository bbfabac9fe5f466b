"""Excel and OpenDocument spreadsheets, sheet by sheet."""

from collections.abc import Generator
from datetime import datetime, time
from pathlib import Path

from ...errors import AppError
from ..passages import Block
from . import plain
from .locked import LOCKED


def _cell(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def read(file: Path) -> Generator[Block, None, str]:
    from python_calamine import CalamineWorkbook, PasswordError

    try:
        book = CalamineWorkbook.from_path(file)
    except PasswordError:
        raise AppError(LOCKED) from None
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name)
        rows = enumerate(([*map(_cell, row)] for row in sheet.to_python()), start=(sheet.start or (0, 0))[0] + 1)
        yield from plain.table([row for row in rows if any(row[1])], f"sheet {name}, row")
    return ""
