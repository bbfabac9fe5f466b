"""Numbers as people write them in a cell: with currencies, percent signs, brackets and either decimal mark."""

import functools
import math
import re
from typing import NamedTuple

CURRENCY = re.compile(
    r"[A-Z]{0,3}[$¢£¥₠-₿฿元円￥]|kr\.?|zł|Kč|Ft|lei|Fr\.|Rs\.?|"
    "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|INR|BRL|MXN|ZAR|SGD|HKD|KRW|TRY|RUB|AED|SAR|ILS"
)
_PARTS = re.compile(r"(\D{0,8}?)([.,]?\d(?:[\d.,'’\s]{0,40}\d)?)([eE][-+]?\d{1,3})?(\D{0,10})")
_SIGNS = re.compile(r"[-−–+()\s]")
_MEASURE = re.compile(r"\s[^\W\d]{1,4}|\s?°[CF]?")  # such as kg
_GROUPED = r"(?:\d*|[1-9]\d{{0,2}}(?:[{0}'’\s]\d{{3}})+|[1-9]\d?(?:{0}\d\d)+{0}\d{{3}})(?:{1}\d+)?"
_WITH_POINT = re.compile(_GROUPED.format(",", r"\."))
_WITH_COMMA = re.compile(_GROUPED.format(r"\.", ","))
_NO_GROUPS = dict.fromkeys(map(ord, "'’ \t\xa0\u2009\u202f"))
_FROM_POINT = _NO_GROUPS | {ord(","): None}
_FROM_COMMA = _NO_GROUPS | {ord("."): None, ord(","): "."}
_POWERS = {"k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9}  # after a sum of money, as in $1.2M
_CODE = re.compile(r"0\d+|\d{16,}|\+\d[\d ]{8,}")


class Number(NamedTuple):
    """Its value if the decimal mark is a point, and if it is a comma. None where it cannot be read that way."""

    with_point: float | None
    with_comma: float | None
    unit: str


@functools.lru_cache(maxsize=256)
def _sign_and_unit(before: str, after: str) -> tuple[int, str] | None:
    marks = before + after
    unit = _SIGNS.sub("", marks)
    if ("(" in before) != (")" in after):
        return None
    if unit in ("", "%") or CURRENCY.fullmatch(unit) or (_MEASURE.fullmatch(after) and unit == after.strip()):
        return -1 if set(marks) & set("-−–(") else 1, unit
    return None


def read(text: str) -> Number | None:
    if not (parts := _PARTS.fullmatch(text)):
        return None
    power = _POWERS.get(parts[4].strip().lower(), 0) if parts[4] and CURRENCY.search(parts[1]) else 0
    if not (marks := _sign_and_unit(parts[1], "" if power else parts[4])):
        return None
    sign, unit = marks
    exponent = parts[3] or f"e{-2 if unit == '%' else power}"

    def value(form: re.Pattern[str], table: dict[int, str | None]) -> float | None:
        if not form.fullmatch(parts[2]):
            return None
        try:  # shifting the point in the text keeps 7.1 % from becoming 0.07099999
            number = float(parts[2].translate(table) + exponent)
        except ValueError:
            return None
        return sign * number if math.isfinite(number) else None

    number = Number(value(_WITH_POINT, _FROM_POINT), value(_WITH_COMMA, _FROM_COMMA), unit)
    return None if number[:2] == (None, None) else number


def is_code(text: str) -> bool:
    """Digits that would lose something as a number: a postcode, a card's number, a telephone's."""
    return bool(_CODE.fullmatch(text))
