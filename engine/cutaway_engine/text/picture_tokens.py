"""The tokens that stand for a picture's parts.

Their ids lie beyond any vocabulary, and spell out which picture they belong to. So all that compares tokens tells two
pictures apart, and none can be served by another's cache.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..picture import Picture

_PLACE_BITS = 16
_STEP_BITS = 16
_KEY_DIGITS = 24
_FIRST = 1 << (4 * _KEY_DIGITS + _STEP_BITS + _PLACE_BITS)

RUN = re.compile("\ufdd5([0-9a-f]+ [0-9]+ [0-9]+ [0-9]+)\ufdd5")


@dataclass(frozen=True, slots=True)
class Pictures:
    """A request's pictures, and whose they are."""

    by_key: Mapping[int, Picture] = field(default_factory=dict)
    guest: bool = False


def key_of(picture: Picture) -> int:
    return int(picture.digest[:_KEY_DIGITS], 16)


def run_text(picture: Picture, first: int, count: int, positions: int = 0) -> str:
    """Stands in a prompt's text for `count` tokens. If they share fewer `positions`, the last one takes them all."""
    return f"\ufdd5{key_of(picture):x} {first} {count} {positions}\ufdd5"


def run_ids(run: str) -> list[int]:
    """The tokens for what `RUN` found."""
    key, *numbers = run.split()
    first, count, positions = map(int, numbers)
    steps = [0] * (count - 1) + [positions] if positions else [1] * count
    base = _FIRST | int(key, 16) << (_STEP_BITS + _PLACE_BITS)
    return [base | step << _PLACE_BITS | place for place, step in enumerate(steps, start=first)]


def is_picture(token: int) -> bool:
    return token >= _FIRST


def key_in(token: int) -> int:
    return (token - _FIRST) >> (_STEP_BITS + _PLACE_BITS)


def place_in(token: int) -> int:
    """Which of its picture's tokens it is."""
    return token % (1 << _PLACE_BITS)


def step_of(token: int) -> int:
    """How far the position moves on after a token."""
    return (token >> _PLACE_BITS) % (1 << _STEP_BITS) if is_picture(token) else 1


def positions_in(tokens: Iterable[int]) -> int:
    return sum(map(step_of, tokens))
