"""What the loop asks of a drafter, and how long a draft is worth its cost.

The loop draws every token from the real model, keyed by seed and position, and a draft survives only while it
equals those draws. So a draft changes how many passes a reply takes, and never its text.
"""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

from ..device.metal import PRODUCT_COSTS
from ..events import Prefill
from .sampling import Draft

Proposal = Generator[Prefill, None, Draft]

LONGEST_DRAFT = max(PRODUCT_COSTS) - 1
_WAITING = 0.2  # of a pass: one with a draft cannot be enqueued before the last is read
_WORTHWHILE = 1.15


def _prior_costs(routed_share: float) -> dict[int, float]:
    """What a pass with a draft of each length costs, in plain passes. Rows share weights, but seldom an expert."""
    return {
        rows - 1: _WAITING + (1 - routed_share) * cost + routed_share * rows for rows, cost in PRODUCT_COSTS.items()
    }


@dataclass(slots=True)
class Costs:
    """What passes cost on this machine, with this model. It outlives a reply."""

    routed_share: float = 0.0
    plain_seconds: float | None = None
    relative: dict[int, float] = field(init=False)

    def __post_init__(self) -> None:
        self.relative = _prior_costs(self.routed_share)

    def record(self, length: int, seconds: float) -> None:
        if length == 0:
            known = self.plain_seconds or seconds
            self.plain_seconds = known + 0.2 * (min(seconds, 2 * known) - known)
        elif length in self.relative and self.plain_seconds:
            self.relative[length] += 0.5 * (seconds / self.plain_seconds - self.relative[length])

    def relax(self) -> None:
        """Drift back to the priors, so that one slow pass does not rule a length out for good."""
        for length, prior in _prior_costs(self.routed_share).items():
            self.relative[length] += 0.1 * (prior - self.relative[length])

    def best_length(self, hit_rates: Sequence[float]) -> int:
        """The draft length with the most expected tokens for its cost; 0 if none beats a plain pass."""
        best = 0
        best_gain = _WORTHWHILE
        expected = 1.0
        surviving = 1.0
        for length, rate in enumerate(hit_rates, start=1):
            surviving *= rate
            expected += surviving
            if length in self.relative and (gain := expected / self.relative[length]) > best_gain:
                best = length
                best_gain = gain
        return best


class Drafter:
    """Drafts nothing, and times the passes. Subclasses draft."""

    def __init__(self, costs: Costs) -> None:
        self._costs = costs
        self._since = 0.0

    def is_promising(self) -> bool:
        """Whether it is worth giving up the pipelined pass to ask for a draft."""
        return False

    def propose(self, most: int, written: Sequence[int]) -> Proposal:
        yield from ()
        return []

    def start_clock(self) -> None:
        self._since = time.perf_counter()

    def time_pass(self, drafted: int, accepted: int, *, is_alone: bool) -> None:
        """A pass has just been read. One that was shared says nothing of what a draft would save."""
        if is_alone:
            self._costs.record(drafted, time.perf_counter() - self._since)

    def observe(self, token: int) -> None:
        """See each token that is written."""
