"""Boxes on a page, in points, with y growing downwards."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Area:
    """Two boxes in the same place are still two."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    def edges(self) -> tuple[float, float, float, float]:
        return self.left, self.top, self.right, self.bottom

    def holds(self, other: "Area") -> bool:
        """Whether the middle of the other is in this one."""
        return self.left <= other.x <= self.right and self.top <= other.y <= self.bottom

    def meets(self, other: "Area") -> bool:
        return (
            self.left < other.right
            and other.left < self.right
            and self.top < other.bottom
            and other.top < self.bottom
        )

    def within(self, other: "Area") -> "Area":
        return Area(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )

    def shared_width(self, other: "Area") -> float:
        """Below zero, it is the gap between the two."""
        return min(self.right, other.right) - max(self.left, other.left)

    def turned(self, quarters: int) -> "Area":
        """Where it is once the page has been turned clockwise."""
        left, top, right, bottom = self.edges()
        for _ in range(quarters % 4):
            left, top, right, bottom = -bottom, left, -top, right
        return Area(left, top, right, bottom)


def from_pdf(left: float, bottom: float, right: float, top: float) -> Area:
    return Area(min(left, right), -max(top, bottom), max(left, right), -min(top, bottom))


def around(boxes: Sequence[Area]) -> Area:
    return Area(
        min([box.left for box in boxes]),
        min([box.top for box in boxes]),
        max([box.right for box in boxes]),
        max([box.bottom for box in boxes]),
    )


def clusters(items: Iterable[T], place: Callable[[T], float], reach: float) -> list[list[T]]:
    """In order, with a new group wherever two neighbours are more than `reach` apart."""
    groups: list[list[T]] = []
    for item in sorted(items, key=place):
        if groups and place(item) - place(groups[-1][-1]) <= reach:
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups
