"""A spreadsheet's number as its format shows it. Dates are written as ISO 8601, which no country reads another way."""

import functools
import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from xlrd.formatting import std_format_strings

from ..passages import Cell
from ..tables.numbers import CURRENCY

_TOKEN = re.compile(r'"[^"]*"|\\.|[_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?[\d.]+)\]")
_PLACES = ("0", "#", "?")
_LOCAL_DATES = (*range(27, 37), *range(50, 59))
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


def built_in(number: int) -> str:
    """Formats 5 to 8 show the currency of whoever opens the file, so none is claimed."""
    return (
        "yyyy-mm-dd" if number in _LOCAL_DATES else str(std_format_strings.get(number, "General")).replace("$", "")
    )


@functools.lru_cache(maxsize=512)
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        sections += [[]] if token == ";" else []
        sections[-1] += [] if token == ";" else [token]
    return sections


def _holds(condition: re.Match[str], number: float) -> bool:
    bound = float(condition[2])
    return (
        ("<" in condition[1] and number < bound)
        or (">" in condition[1] and number > bound)
        or ("=" in condition[1] and number == bound)
    )


def _section(code: str, number: float) -> tuple[list[str], bool]:
    """The part of a format that applies, and whether it has its own way to show a minus."""
    sections = _sections(code)[:3]
    conditions = [next(filter(None, map(_CONDITION.fullmatch, section)), None) for section in sections]
    if any(conditions):
        fitting = (
            section for section, test in zip(sections, conditions, strict=True) if not test or _holds(test, number)
        )
        chosen = next(fitting, ["General"])
    else:
        chosen = (
            sections[1]
            if number < 0 and sections[1:]
            else sections[2]
            if number == 0 and sections[2:]
            else sections[0]
        )
    return chosen, chosen is not sections[0] and any(
        sign in _text(chosen) for sign in "-−(▲△▼"
    )  # red is not seen here


def _text(tokens: list[str]) -> str:
    def literal(token: str) -> str:
        if token[0] == "[":
            return token[2:-1].partition("-")[0] if token[1:2] == "$" else ""
        return (
            token[1:-1]
            if token[0] == '"'
            else token[1:]
            if token[0] == "\\"
            else ""
            if token[0] in "_*,"
            else token
        )

    return "".join(map(literal, tokens))


def _moment(number: float, tokens: list[str], is_1904: bool) -> str:
    letters = "".join(token.lower() for token in tokens if re.fullmatch(r"[a-z]|\[(h+|m+|s+)\]", token.lower()))
    decimals = tokens.count("0") if "s" in letters else 0
    seconds, fraction = divmod(round(abs(number) * 86400 * 10**decimals), 10**decimals)
    tail = f":{seconds % 60:02}" * ("s" in letters) + f".{fraction:0{decimals}}" * bool(decimals)
    sign = "-" * (number < 0)
    if "[h" in letters:
        return f"{sign}{seconds // 3600}:{seconds // 60 % 60:02}{tail}"
    if "[m" in letters or "[s" in letters:
        return f"{sign}{seconds // 60}{tail}" if "[m" in letters else f"{sign}{seconds}"
    # Excel counts a 29 February 1900, which never was.
    epoch = datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 30 + (number < 60))
    moment = epoch + timedelta(seconds=seconds)
    has_time = bool(set("hs") & set(letters))
    has_date = bool(set("dy") & set(letters)) or not has_time
    date = f"{moment:%Y-%m-%d}" if "d" in letters else f"{moment:%B %Y}" if "m" in letters else f"{moment:%Y}"
    date += f" ({moment:%A})" * ("ddd" in letters)
    time = f"{moment:%H:%M}{tail}" if "h" in letters else f"{moment:%M}{tail}"
    return " ".join([date] * has_date + [time] * has_time)


def _fraction(number: float, tokens: list[str]) -> str:
    pattern = "".join(tokens)
    fixed = re.search(r"/([1-9]\d*)", pattern)
    has_whole = bool(re.search(r"[0#?]\\? +[0#?]+/", pattern))
    whole, part = divmod(number, 1) if has_whole else (0, number)
    near = Fraction(part).limit_denominator(10 ** max(sum(map(pattern.partition("/")[2].count, _PLACES)), 1) - 1)
    above, below = (round(part * int(fixed[1])), int(fixed[1])) if fixed else (near.numerator, near.denominator)
    return (
        f"{whole + above // below:.0f}"
        if not above % below
        else f"{f'{whole:.0f} ' if whole else ''}{above}/{below}"
    )


def _digits(number: float, tokens: list[str]) -> str:
    places = [place for place, token in enumerate(tokens) if token in (*_PLACES, ".")]
    body = tokens[places[0] : places[-1] + 1]
    after = tokens[places[-1] + 1 :]
    point = body.index(".") if "." in body else len(body)
    decimals = [token for token in body[point:] if token in _PLACES]
    if exponent := next((token for token in body if token.lower() in ("e+", "e-")), None):
        return f"{number:.{sum(token in _PLACES for token in body[point : body.index(exponent)])}E}"
    thousands = len("".join(after)) - len("".join(after).lstrip(","))
    exact = Decimal(f"{number:.15g}").scaleb(2 * tokens.count("%") - 3 * thousands)
    whole, _, part = f"{exact.quantize(Decimal(1).scaleb(-len(decimals)), context=_EXACT):f}".partition(".")
    part = part.rstrip("0").ljust(decimals.count("0"), "0")
    whole = whole.zfill(body[:point].count("0"))
    if "," in body[:point]:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    else:  # from the right, around such as the dashes of a telephone number
        shown = ""
        for token in reversed(body[1:point]):
            whole, shown = (whole[:-1], whole[-1:] + shown) if token in _PLACES else (whole, _text([token]) + shown)
        whole += shown
    return _text(tokens[: places[0]]) + whole + f".{part}" * bool(part) + _text(after)


def _is_moment(tokens: list[str]) -> bool:
    return any(re.fullmatch(r"[ymdhs]|\[(h+|m+|s+)\]", token.lower()) for token in tokens)


@functools.lru_cache(maxsize=512)
def _meaning(code: str) -> tuple[str, str]:
    """What a format makes of a number (a date, a time, hours, a code or an amount), and an amount's unit."""
    tokens = _sections(code)[0]
    letters = {token.lower() for token in tokens}
    if _is_moment(tokens):
        is_span = any(re.fullmatch(r"\[(h+|m+|s+)\]", token) for token in letters)
        return "hours" if is_span else "time" if letters & set("hs") and not letters & set("dy") else "date", ""
    if re.match(r"000[0\\ -]*$|.*[0#]\\?-[0#]", "".join(tokens)):  # a postcode or a telephone number
        return "code", ""
    currency = CURRENCY.search(_text([token for token in tokens if token not in _PLACES]))
    return "amount", "%" if "%" in tokens else currency[0] if currency else ""


def exact(number: float, code: str, is_1904: bool = False) -> Cell:
    """A cell's real value, however its format rounds it. Nothing where that is what it shows."""
    meaning, unit = _meaning(code)
    if meaning == "date":
        return shown(number, "yyyy-mm-dd hh:mm:ss" if number % 1 else "yyyy-mm-dd", is_1904)
    return (number * 24, "hours") if meaning == "hours" else (number, unit) if meaning == "amount" else ""


def shown(number: float, code: str, is_1904: bool = False) -> str:
    general = f"{abs(number):.15g}"
    tokens, has_own_sign = _section(code, number)
    sign = "-" * (number < 0 and not has_own_sign)
    if "@" in tokens or any(token.lower() == "general" for token in tokens):
        return (
            sign
            + _text([f'"{general}"' if token.lower() in ("general", "@") else token for token in tokens]).strip()
        )
    try:
        if _is_moment(tokens):
            return _moment(number, tokens, is_1904)
        if not any(token in _PLACES for token in tokens) or (
            not number and "0" not in tokens and "-" in _text(tokens)
        ):
            return _text([token for token in tokens if token not in _PLACES]).strip()
        return sign + (_fraction if "/" in tokens else _digits)(abs(number), tokens).strip()
    except (ArithmeticError, ValueError):  # past any date, say, where a spreadsheet shows ####
        return "-" * (number < 0) + general
