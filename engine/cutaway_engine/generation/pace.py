"""How long the rest of a prompt will take to read."""

from statistics import fmean, linear_regression

_ENOUGH_CHUNKS = 4
_LATEST_CHUNKS = 200
_SOONEST_DOUBLING = 1000  # tokens. No model slows down faster, so a steeper line is noise


class Pace:
    """A token attends to all that come before it, so later ones cost more. A line is fitted to the chunks so far."""

    def __init__(self, seconds_per_token: float) -> None:
        self._guess = seconds_per_token
        self._places: list[float] = []
        self._costs: list[float] = []

    def note(self, start: int, count: int, seconds: float) -> None:
        self._places = [*self._places[-_LATEST_CHUNKS:], start + count / 2]
        self._costs = [*self._costs[-_LATEST_CHUNKS:], seconds / count]

    def seconds_for(self, start: int, end: int) -> float:
        if not self._costs:
            return (end - start) * self._guess
        cost, slope = fmean(self._costs), 0.0
        if len(self._costs) >= _ENOUGH_CHUNKS:
            slope = min(max(linear_regression(self._places, self._costs).slope, 0), cost / _SOONEST_DOUBLING)
        return (end - start) * (cost + slope * ((start + end) / 2 - fmean(self._places)))
