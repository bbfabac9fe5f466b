"""Drafts for the decode loop to verify.

The loop draws every token from the real model, keyed by position, and a draft survives only while it
equals those draws. So a draft changes how many passes a reply takes, and never its text.
"""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

from ..cache.entry import CacheEntry
from ..cache.kv_cache import KVCache
from ..cache.window import common_prefix
from ..events import Prefill
from .prefill import Tally, prefill
from .sampling import Sampler

Proposal = Generator[Prefill, None, list[int]]

# Before anything is measured: what a pass with a draft of this length costs, in plain passes,
_PRIOR_COSTS = {1: 1.25, 3: 1.5, 7: 1.9, 15: 2.7}
# and how often a match of this many tokens goes on as it did before.
_PRIOR_HITS = {12: 0.9, 8: 0.8, 5: 0.6, 3: 0.4, 2: 0.25}
_WORTHWHILE = 1.15
_LONGEST_REST = 256


@dataclass(slots=True)
class Costs:
    """What passes cost on this machine, with this model. It outlives a reply."""

    plain_seconds: float | None = None
    relative: dict[int, float] = field(default_factory=lambda: dict(_PRIOR_COSTS))

    def record(self, length: int, seconds: float) -> None:
        if length == 0:
            known = self.plain_seconds or seconds
            self.plain_seconds = known + 0.2 * (min(seconds, 2 * known) - known)
        elif length in self.relative and self.plain_seconds:
            self.relative[length] += 0.5 * (seconds / self.plain_seconds - self.relative[length])

    def relax(self) -> None:
        """Drift back to the priors, so that one slow pass does not rule a length out for good."""
        for length, prior in _PRIOR_COSTS.items():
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
        self._since: float | None = None
        self._proposed = 0

    def is_promising(self) -> bool:
        """Whether it is worth giving up the pipelined pass to ask for a draft."""
        return False

    def _draft(self, most: int, written: Sequence[int]) -> Proposal:
        yield from ()
        return []

    def propose(self, most: int, written: Sequence[int]) -> Proposal:
        draft = yield from self._draft(most, written)
        self._proposed = len(draft)
        return draft

    def observe(self, token: int, draft: Sequence[int]) -> None:
        """See each token, with what is left of the draft that it was checked against."""
        now = time.perf_counter()
        if self._since is not None and len(draft) == self._proposed:
            self._costs.record(self._proposed, now - self._since)
        if not draft or draft[0] != token:
            self._proposed = 0
        self._since = now


class LookupDrafter(Drafter):
    """Drafts what followed the same few tokens earlier in the conversation."""

    def __init__(self, costs: Costs, tokens: Sequence[int]) -> None:
        super().__init__(costs)
        self._text = "".join(map(chr, tokens))  # one character a token, so that str.rfind does the search
        self._hits = dict(_PRIOR_HITS)
        self._match: tuple[int, int] | None = None  # its length, and where it goes on

    def observe(self, token: int, draft: Sequence[int]) -> None:
        super().observe(token, draft)
        if self._match:  # scored whether or not it was used, so backing off costs no pass
            length, place = self._match
            self._hits[length] += 0.15 * ((self._text[place] == chr(token)) - self._hits[length])
        self._text += chr(token)
        self._match = None
        for length in reversed(self._hits):
            place = self._text.rfind(self._text[-length:], 0, -1)
            if place < 0:
                break
            self._match = (length, place + length)

    def _length(self, most: int) -> int:
        if not self._match:
            return 0
        reaches = range(self._match[0], self._match[0] + min(most, max(_PRIOR_COSTS)))
        return self._costs.best_length(
            [next(rate for length, rate in self._hits.items() if length <= reach) for reach in reaches]
        )

    def is_promising(self) -> bool:
        return self._length(max(_PRIOR_COSTS)) > 0

    def _draft(self, most: int, written: Sequence[int]) -> Proposal:
        yield from ()
        if not self._match or not (length := self._length(most)):
            return []
        source = self._text[self._match[1] :][:length]
        return [ord(character) for character in (source * length)[:length]]  # a match near the end is a loop


class ModelDrafter(Drafter):
    """Drafts with a smaller model, which draws with the same seed and so tends to agree."""

    def __init__(self, costs: Costs, entry: CacheEntry, kv_cache: KVCache, sampler: Sampler, limit: int) -> None:
        """`limit` is the size of the vocabulary that both models share."""
        super().__init__(costs)
        self._entry = entry
        self._kv_cache = kv_cache
        self._sampler = sampler
        self._limit = limit
        self._hit_rate = 0.8
        self._rest = 2
        self._next_rest = 16  # the first plain passes give the time to compare with

    def observe(self, token: int, draft: Sequence[int]) -> None:
        super().observe(token, draft)
        self._rest = max(self._rest - 1, 0)
        if draft:
            self._hit_rate += 0.1 * ((draft[0] == token) - self._hit_rate)

    def is_promising(self) -> bool:
        return not self._rest

    def _draft(self, most: int, written: Sequence[int]) -> Proposal:
        if self._rest or most < 1:
            return []
        length = self._costs.best_length([self._hit_rate] * min(most, 7))
        if not length:  # try one token, then rest for longer each time
            length = 1
            self._rest = self._next_rest
            self._next_rest = min(self._next_rest * 2, _LONGEST_REST)
        tokens = [min(token, self._limit - 1) for token in self._entry.window.tokens()]
        self._kv_cache.rewind(min(common_prefix(self._kv_cache.tokens, tokens), len(tokens) - 1))
        if len(tokens) - len(self._kv_cache) > 2:
            yield from prefill(self._kv_cache, tokens[len(self._kv_cache) : -1], Tally(), answer=False)
            self._since = time.perf_counter()
        draft: list[int] = []
        for _ in range(length):
            logits = self._kv_cache.feed(draft[-1:] or tokens[len(self._kv_cache) :])[0, : self._limit]
            draft.append(self._sampler.draw(logits, [*written, *draft]).read().id)
        return draft
