"""One cell of a Numbers table, from its packed bytes to what it shows and what it holds."""

import re
import struct
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from ..passages import Cell
from . import number_formats
from .iwork import Protobuf

# After a cell's header come the fields that its flags name, in this order: each with its flag and its size.
_FIELDS = (
    *(("decimal", 0x1, 16), ("double", 0x2, 8), ("seconds", 0x4, 8), ("text", 0x8, 4), ("rich text", 0x10, 4)),
    *(("", 1 << bit, 4) for bit in range(5, 13)),  # styles, a formula and a control
    *(("number format", 0x2000, 4), ("currency format", 0x4000, 4), ("date format", 0x8000, 4)),
    *(("", 1 << bit, 4) for bit in range(16, 19)),
    ("comment", 0x80000, 4),
)
_OLDER_FIELDS = (
    *(("", flag, 4) for flag in (0x2, 0x80, 0x400, 0x800)),
    *(("format", 0x4, 4), ("", 0x8, 4), ("", 0x100, 4), ("rich text", 0x200, 4), ("comment", 0x1000, 4)),
    *(("", 0x2000, 4), ("text", 0x10, 4), ("double", 0x20, 8), ("seconds", 0x40, 8)),
)
VERSION = 5  # of the layout of a cell
_HEADER_BYTES = 12
_DECIMAL_BIAS = 6176  # IEEE 754's decimal128
_EPOCH = datetime(2001, 1, 1)
_NUMBER, _TEXT, _DATE, _BOOLEAN, _DURATION, _ERROR, _RICH_TEXT, _MONEY = 2, 3, 5, 6, 7, 8, 9, 10  # types of cell
_PERCENT, _SCIENTIFIC, _MENU = 258, 259, 266  # types of format
_CURRENCIES = (257, 274)
_AUTOMATIC_PLACES = 253
_SYMBOLS = {"USD": "$", "GBP": "£", "EUR": "€", "JPY": "¥", "INR": "₹"}


@dataclass(frozen=True, slots=True)
class CellLists:
    """What a table's cells refer to, by key."""

    texts: dict[int, str]
    rich_texts: dict[int, str]
    formats: dict[int, Protobuf]
    comments: dict[int, str]


def _decimal(data: bytes) -> float:
    bits = int.from_bytes(data, "little")
    size = float(Decimal(bits & (1 << 113) - 1).scaleb((bits >> 113 & 0x3FFF) - _DECIMAL_BIAS))
    return -size if bits >> 127 else size


def _amount(number: float, form: Protobuf) -> tuple[str, Cell]:
    """Its format is put as Excel's would be. Of a custom one, only the unit and the leading zeros are kept."""
    kind = form.number(1)
    custom = re.sub("'[^']*'", "", form.text(18))
    places = form.number(2, _AUTOMATIC_PLACES)
    currency = form.text(3) if kind in _CURRENCIES else ""
    is_percent = kind == _PERCENT or "%" in custom
    if re.fullmatch("000+", custom) and number.is_integer():  # a code, such as a postcode
        return number_formats.shown(number, custom), ""
    if kind == _SCIENTIFIC or 0 < abs(number) < 1e-9:
        return number_formats.shown(number, "General"), (number, currency)
    is_automatic = custom or places >= _AUTOMATIC_PLACES
    decimals = ("00" if currency else "").ljust(20, "#") if is_automatic else "0" * places
    code = "#,##" * form.number(5) + "0" + f".{decimals}" * bool(decimals) + "%" * is_percent
    symbol = f'"{_SYMBOLS.get(currency, f"{currency} ")}"' if currency else ""
    return number_formats.shown(number, symbol + code), (number, "%" if is_percent else currency)


def _moment(seconds: float, form: Protobuf) -> tuple[str, Cell]:
    moment = _EPOCH + timedelta(seconds=round(seconds))
    letters = set(re.sub("'[^']*'", "", form.text(14) or form.text(18)))
    has_time = bool(letters & set("HhKk")) if letters else bool(round(seconds) % 86400)
    time = moment.time().isoformat("seconds" if moment.second and (not letters or "s" in letters) else "minutes")
    if has_time and letters and not letters & set("yMdE"):
        return time, ""
    day = moment.date().isoformat()
    return (f"{day} {time}", moment.isoformat(" ")) if has_time else (day, day)


class PackedCell:
    """The cell that starts at an offset in its row's bytes."""

    def __init__(self, row: bytes, start: int, lists: CellLists) -> None:
        self._lists = lists
        is_older = row[start] < VERSION
        self._kind = row[start + (2 if row[start] < VERSION - 1 else 1)]
        (flags,) = struct.unpack_from("<I", row, start + (4 if is_older else 8))
        self._fields: dict[str, bytes] = {}
        start += _HEADER_BYTES
        for name, flag, size in _OLDER_FIELDS if is_older else _FIELDS:
            if flags & flag:
                self._fields[name] = row[start : start + size]
                start += size

    def _key(self, name: str) -> int:
        return int.from_bytes(self._fields[name], "little") if name in self._fields else -1

    def _double(self, name: str = "double") -> float:
        return float(struct.unpack("<d", self._fields[name])[0])

    def _format(self, kind: str) -> Protobuf:
        """An older cell has one format, and a newer one has one for each kind of value."""
        return self._lists.formats.get(
            self._key("format" if "format" in self._fields else f"{kind} format"), Protobuf()
        )

    def comment(self) -> str:
        return self._lists.comments.get(self._key("comment"), "")

    def content(self) -> tuple[str, Cell]:
        """What it shows, and its exact value if it is a number or a date."""
        if self._kind == _NUMBER and "format" in self._fields and self._format("number").number(1) == _MENU:
            return "[a choice from a menu]", ""  # an older cell holds only its place in the menu
        if self._kind in (_NUMBER, _MONEY):
            number = _decimal(self._fields["decimal"]) if "decimal" in self._fields else self._double()
            return _amount(number, self._format("currency" if self._kind == _MONEY else "number"))
        if self._kind == _DATE:
            return _moment(self._double("seconds"), self._format("date"))
        if self._kind == _DURATION:
            days = self._double() / 86400
            return number_formats.shown(days, "[h]:mm:ss"), number_formats.exact(days, "[h]:mm:ss")
        if self._kind == _BOOLEAN:
            return "TRUE" if self._double() > 0 else "FALSE", ""
        if self._kind == _TEXT:
            return self._lists.texts.get(self._key("text"), ""), ""
        if self._kind == _RICH_TEXT:
            return self._lists.rich_texts[self._key("rich text")], ""
        return "#ERROR!" if self._kind == _ERROR else "", ""
