"""What the formats share: colours, and places on a slide. Lengths are in points."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

SMALLEST_TYPE = 2
_LEAST_CONTRAST = 12  # of 255, in any of red, green and blue
Colour = tuple[int, ...] | None  # None if it cannot be told
CLEAR: Colour = ()
WHITE: Colour = (255, 255, 255)


def colour(digits: str) -> Colour:
    found = re.fullmatch(r"#?([0-9a-fA-F]{6})", digits)
    return tuple(bytes.fromhex(found[1])) if found else None


def blends(ink: Colour, ground: Colour) -> bool:
    if not (ink and ground):
        return False
    return max(abs(one - other) for one, other in zip(ink, ground, strict=True)) < _LEAST_CONTRAST


def is_western(text: str) -> bool:
    """Text documents give other scripts a size of their own."""
    return not re.search("[^\0-\u058f\u1e00-\u22ff]", text)


@dataclass(frozen=True, slots=True)
class Extent:
    """By default it is everywhere, as a shape of unknown place may be."""

    left: float = -math.inf
    top: float = -math.inf
    right: float = math.inf
    bottom: float = math.inf

    def meets(self, other: "Extent") -> bool:
        is_beside = self.right < other.left or other.right < self.left
        return not (is_beside or self.bottom < other.top or other.bottom < self.top)

    def with_overflow(self, paragraphs: Sequence[str], size: float, *, wraps: bool) -> "Extent":
        """Text may run out of its shape on any side. This is a generous guess at how far."""
        width = max(self.right - self.left, size)
        lengths = [len(text) * size * (0.6 if is_western(text) else 1) for text in paragraphs]
        lines = sum(length // width + 1 for length in lengths) if wraps else len(lengths)
        across = 0 if wraps else max(0, max(lengths, default=0) - width)
        down = max(0, lines * size * 1.5 - (self.bottom - self.top))
        return Extent(self.left - across, self.top - down, self.right + across, self.bottom + down)
