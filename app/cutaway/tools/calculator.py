"""Arithmetic in exact fractions. Python parses the expression, and nothing ever runs it."""

import ast
import math
import operator
import re
from collections.abc import Callable
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from typing import Any

from ..errors import AppError

LONGEST = 500
_MOST_BITS = 10_000  # about 3,000 digits
Number = Fraction | float  # a float is approximate, and makes all that it touches so

_NUMBER = re.compile(
    r"(?<![\w.])((?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d*)?(?:e[-+]?\d+)?)(\s*%(?!\s*[\d(.]))?"
)
_SPELLINGS = {"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-", "π": "pi", "$": "", "€": "", "£": "", "=": ""}
_CONSTANTS = {"pi": math.pi, "e": math.e}
_TOO_LARGE = "The numbers get too large: the limit is about 3,000 digits."


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1:
        if abs(exponent) * math.log2(max(abs(base.numerator), base.denominator)) > _MOST_BITS:
            raise OverflowError
        return base**exponent.numerator
    return math.pow(base, exponent)


def _root(value: Number) -> Number:
    if isinstance(value, Fraction):
        root = Fraction(math.isqrt(value.numerator), math.isqrt(value.denominator))
        if root * root == value:
            return root
    return math.sqrt(value)


def _whole(value: Number) -> int:
    if value != int(value):
        raise ValueError
    if abs(int(value)) > 1000:
        raise OverflowError
    return int(value)


def _round(value: Number, places: Number = 0) -> Number:
    """Halves go away from zero, as people round."""
    scale = Fraction(10) ** _whole(places)
    return math.floor(abs(Fraction(value)) * scale + Fraction(1, 2)) / scale * (1 if value >= 0 else -1)


_OPERATORS: dict[type, Callable[..., Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": _root,
    "abs": abs,
    "round": _round,
    "min": min,
    "max": max,
    "factorial": lambda value: math.factorial(_whole(value)),
    "ln": math.log,
    **{name: getattr(math, name) for name in ("floor", "ceil", "exp", "log", "log2", "log10", "sin", "cos", "tan")},
}
_NOT_ARITHMETIC = f"That is not arithmetic. Use numbers, + - * / ^ %, brackets, pi, e and {', '.join(_FUNCTIONS)}."


def _is_share(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(_, inner) | ast.BinOp(inner, ast.Add() | ast.Sub(), _):
            return _is_share(inner)
    return isinstance(node, ast.Name) and node.id.startswith("_share")


def _value(node: ast.expr, names: dict[str, Number]) -> Number:
    match node:
        case ast.Name(id=name) if name in names:
            result = names[name]
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, ast.Name() as share) if _is_share(
            share
        ) and not _is_share(left):
            base = _value(left, names)  # 200 + 10% is 220, as on a calculator
            result = _OPERATORS[type(sign)](base, base * _value(share, names))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            result = _OPERATORS[type(sign)](_value(left, names), _value(right, names))
        case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
            result = _OPERATORS[type(unary)](_value(operand, names))
        case ast.Call(ast.Name(id=name), arguments, []) if name in _FUNCTIONS:
            result = _FUNCTIONS[name](*(_value(argument, names) for argument in arguments))
        case _:
            raise AppError(_NOT_ARITHMETIC)
    if isinstance(result, float):
        if not math.isfinite(result):
            raise OverflowError
        return result
    result = Fraction(result)
    if max(abs(result.numerator), result.denominator).bit_length() > _MOST_BITS:
        raise OverflowError
    return result


def _written(value: Number) -> str:
    if isinstance(value, float):
        return f"about {value:.15g}"
    exact = Context(prec=_MOST_BITS)
    digits = exact.divide(Decimal(value.numerator), Decimal(value.denominator))
    return f"{value}, about {Context(prec=15).plus(digits)}" if exact.flags[Inexact] else f"{digits:f}"


def calculate(expression: str) -> str:
    if len(expression) > LONGEST or "_" in expression:
        raise AppError(_NOT_ARITHMETIC if "_" in expression else f"An expression may be {LONGEST} characters long.")
    text = re.sub(r"\bof\b", "*", " ".join(expression.lower().split()).translate(str.maketrans(_SPELLINGS)))
    text = re.sub(r"(?<=[\d ])(?<!\b0)x(?=[\d ])", "*", text)
    if re.search(r"\d,\d{3}(?!\d)", text) and re.search(r"min|max|round|log\b", text):
        raise AppError("A comma here could part arguments or thousands. Leave out thousands separators.")
    names: dict[str, Number] = dict(_CONSTANTS)

    def name(found: re.Match[str]) -> str:
        if abs(int(found[1].partition("e")[2] or 0)) > _MOST_BITS:
            raise OverflowError
        key = f"_{'share' if found[2] else 'number'}{len(names)}"
        names[key] = Fraction(found[1].replace(",", "")) / (100 if found[2] else 1)
        return f" {key} "

    try:
        return _written(_value(ast.parse(_NUMBER.sub(name, text).strip(), mode="eval").body, names))
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        raise AppError(_NOT_ARITHMETIC) from None
    except ZeroDivisionError:
        raise AppError("That divides by zero.") from None
    except OverflowError:
        raise AppError(_TOO_LARGE) from None
    except ValueError:
        raise AppError("That has no answer among the real numbers.") from None
