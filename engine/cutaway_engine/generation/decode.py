"""Decode: from prefill's logits to a reply's tokens, one pass through the model at a time."""

from collections.abc import Generator, Iterator

import mlx.core as mx

from ..cache.entry import CacheEntry
from ..events import Eviction, Prefill
from .prefill import Tally, prefill
from .sampling import Choice, Draft, Draw, Sampler
from .speculation import Drafter


class Decoder:
    """Writes up to `limit` tokens into an entry's reply. The caller ends it at an end token, by closing it."""

    def __init__(self, entry: CacheEntry, sampler: Sampler, drafter: Drafter, limit: int, tally: Tally) -> None:
        self._entry = entry
        self._kv_cache = entry.kv_cache
        self._sampler = sampler
        self._drafter = drafter
        self._tally = tally
        self._written = entry.window.reply.ids[entry.window.header :]
        self._limit = limit
        self._left = limit
        self._terms = sampler.terms  # those of the latest draw

    def decode(self, logits: mx.array) -> Generator[Choice | Prefill | Eviction, None, None]:
        # logits: [vocabulary], after the prompt's last token
        draw: Draw | None = self._draw(logits[None])
        try:
            while self._left:
                if draw:
                    draw = yield from self._step(draw)
                    continue
                yield from self._rotate()
                draft = yield from self._drafter.propose(min(self._entry.room, self._left) - 1, self._written)
                if len(draft):
                    yield from self._verify(draft)
                else:
                    draw = self._draw(self._kv_cache.feed(self._written[-1:]))
                    self._tally.passes += 1
        finally:
            self._kv_cache.settle(self._entry.window.used)  # a draft may have run past the end

    def _draw(self, logits: mx.array, unread: mx.array | None = None, draft: Draft | None = None) -> Draw:
        self._terms = self._sampler.terms
        return self._sampler.draw(logits, self._written, unread, draft)

    def _step(self, draw: Draw) -> Generator[Choice, None, Draw | None]:
        """Read a token. To keep the device busy, first enqueue the pass after it, and return that one's draw."""
        if self._terms != self._sampler.terms:
            draw = self._draw(draw.logits)
        following = None
        if self._can_run_ahead():
            following = self._draw(self._kv_cache.feed_unread(draw.tokens), unread=draw.tokens)
        [choice] = draw.read()
        self._kv_cache.name([choice.id] if following else [])
        self._drafter.time_pass(0, 0)
        yield self._keep(choice)
        self._tally.passes += following is not None
        return following

    def _can_run_ahead(self) -> bool:
        """The first token is not kept waiting, and a schema or a draft must see a token before the next pass."""
        must_see = self._sampler.constraint or self._drafter.is_promising()
        return 1 < self._left < self._limit and self._entry.room > 0 and not must_see

    def _verify(self, draft: Draft) -> Iterator[Choice]:
        """One pass over the last token and a draft, which stands as long as it equals the model's own draws."""
        tokens = mx.concatenate([mx.array(self._written[-1:], mx.uint32), mx.array(draft, mx.uint32)])
        logits = self._kv_cache.feed_draft(tokens)  # [1 + drafted, vocabulary]
        choices = self._draw(logits, draft=draft).read()  # those accepted, and one more
        self._kv_cache.name([self._written[-1], *(choice.id for choice in choices[:-1])])
        self._tally.passes += 1
        self._tally.drafted += len(draft)
        self._drafter.time_pass(len(draft), len(choices) - 1)
        for choice in choices:
            if self._terms != self._sampler.terms:
                break
            self._tally.accepted += choice is not choices[-1]
            yield self._keep(choice)
        self._kv_cache.settle(self._entry.window.used - 1)

    def _rotate(self) -> Iterator[Eviction | Prefill]:
        """Make room in a full window. A model that cannot close the gap reads what was kept again."""
        if not self._entry.room:
            yield Eviction(tokens=self._entry.rotate())
        if reread := self._entry.unread()[:-1]:
            self._tally.reread_tokens += len(reread)
            yield from prefill(self._kv_cache, reread, self._tally, answer=False)

    def _keep(self, choice: Choice) -> Choice:
        self._entry.window.reply.ids.append(choice.id)
        self._written.append(choice.id)
        self._drafter.observe(choice.id)
        self._left -= 1
        return choice
