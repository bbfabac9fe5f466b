"""Dates as people write them in a cell, turned into ISO 8601."""

import re
from datetime import datetime
from typing import NamedTuple

# How each month's name begins in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = (
    "jan|jän|ene|gen",
    "feb|fév|fev",
    "mar|mär|maa|mrt|mrz",
    "apr|avr|abr",
    "may|mai|mag|mei",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|aoû|ago",
    "sep|set",
    "oct|okt|ott|out",
    "nov",
    "dec|dez|déc|dic",
)
_TIME = re.compile(
    r"(?:[\s,]+|T)(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?\s*(?:([ap])\.?m\.?)?\s*(?:Z|UTC|GMT|[+-]\d\d:?\d\d)?$",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年]\s?(\d\d?)[-/.月]\s?(\d\d?)[日.]?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/]|\.\s?)(\d\d?)\2(\d{4}|\d\d)")
_WEEKDAY = r"(?:[^\W\d]{2,10}\.?,?\s)?"
_NAME = r"(?P<month>[^\W\d]{3,10})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_NAMED = (
    re.compile(rf"{_WEEKDAY}{_DAY}[-\s/](?:de |of )?{_NAME},?[-\s/](?:de )?(?P<year>\d{{4}}|\d\d)"),
    re.compile(rf"{_WEEKDAY}{_NAME}[-\s]{_DAY},?[-\s](?P<year>\d{{4}})"),
)
_LONGEST = 50


class Date(NamedTuple):
    """As ISO text, if the day comes first and if the month does. None where it cannot be read that way."""

    day_first: str | None
    month_first: str | None


def _iso(year: str, month: int, day: int, time: re.Match[str] | None) -> str | None:
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    hour, minute, second = (int(part or 0) for part in (time.groups()[:3] if time else "000"))
    if time and time[4]:
        hour = hour % 12 + 12 * (time[4].lower() == "p")
    try:
        moment = datetime(century + int(year), month, day, hour, minute, second)
    except ValueError:
        return None
    return moment.isoformat(" ") if time else moment.date().isoformat()


def _readings(text: str, time: re.Match[str] | None) -> tuple[str | None, ...]:
    if found := _YEAR_FIRST.fullmatch(text):
        return (_iso(found[1], int(found[2]), int(found[3]), time),) * 2
    if found := _YEAR_LAST.fullmatch(text):
        one, other = int(found[1]), int(found[3])
        if "." not in found[2]:
            return _iso(found[4], other, one, time), _iso(found[4], one, other, time)
        is_version = len(found[4]) == 2 and len(text) < 8  # such as 1.2.10
        return (None if is_version else _iso(found[4], other, one, time),) * 2  # dots follow the day everywhere
    if found := _NAMED[0].fullmatch(text) or _NAMED[1].fullmatch(text):
        for month, names in enumerate(_MONTHS, start=1):
            if re.match(names, found["month"].lower()):
                return (_iso(found["year"], month, int(found["day"]), time),) * 2
    return None, None


def read(text: str) -> Date | None:
    """A time stays as it is written, whatever its zone."""
    if len(text) > _LONGEST:
        return None
    time = _TIME.search(text)
    date = Date(*_readings(text[: time.start()] if time else text, time))
    return date if any(date) else None
