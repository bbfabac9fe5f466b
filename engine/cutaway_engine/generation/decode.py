"""Decode: from prefill's logits to a reply's tokens, one pass through the model at a time."""

from collections.abc import Generator, Iterator, Sequence

import mlx.core as mx

from ..cache.entry import CacheEntry
from ..events import Eviction, Prefill
from .prefill import Tally, prefill
from .sampling import Choice, Draw, Sampler
from .speculation import Drafter


class Decoder:
    """Writes up to `limit` tokens into an entry's reply. The caller ends it at an end token."""

    def __init__(self, entry: CacheEntry, sampler: Sampler, drafter: Drafter, limit: int, tally: Tally) -> None:
        self._entry = entry
        self._kv_cache = entry.kv_cache
        self._sampler = sampler
        self._drafter = drafter
        self._tally = tally
        self._written = entry.window.reply.ids[entry.window.header :]
        self._limit = limit
        self._left = limit

    def decode(self, logits: mx.array) -> Iterator[Choice | Prefill | Eviction]:
        # logits: [vocabulary], after the prompt's last token
        draw: Draw | None = self._sampler.draw(logits, self._written)
        while self._left:
            if draw:
                draw = yield from self._step(draw)
            else:
                yield from self._rotate()
                most = min(self._entry.room, self._left) - 1
                draft = yield from self._drafter.propose(most, self._written)
                draw = yield from self._verify(draft)

    def _step(self, draw: Draw) -> Generator[Choice, None, Draw | None]:
        """Read a token. To keep the device busy, first enqueue the pass after it, and return that one's draw."""
        if draw.sampling is not self._sampler.sampling:  # a slider has moved
            draw = self._sampler.draw(draw.logits, self._written)
        if not self._can_run_ahead():
            yield self._keep(draw.read())
            return None
        logits = self._kv_cache.feed_unread(draw.token)[0]  # [vocabulary]
        following = self._sampler.draw(logits, self._written, in_flight=draw.token)
        choice = draw.read()
        self._kv_cache.tokens.append(choice.id)
        yield self._keep(choice)
        self._tally.passes += 1
        return following

    def _can_run_ahead(self) -> bool:
        """The first token is not kept waiting, and a schema or a draft must see a token before the next pass."""
        must_see = self._sampler.constraint or self._drafter.is_promising()
        return 1 < self._left < self._limit and self._entry.room > 0 and not must_see

    def _verify(self, draft: list[int]) -> Generator[Choice, None, Draw | None]:
        """One pass over the last token and a draft, which stands as long as it equals the model's own draws.

        Returns the draw after the draft, if all of it stood. With no draft, this is a plain pass.
        """
        rows = self._kv_cache.feed([self._written[-1], *draft], len(draft) + 1)  # [1 + drafted, vocabulary]
        self._tally.passes += 1
        self._tally.drafted += len(draft)
        for place, guess in enumerate(draft):
            choice = self._sampler.draw(rows[place], self._written).read()
            self._tally.accepted += choice.id == guess
            yield self._keep(choice, draft[place:])
            if choice.id != guess:
                self._kv_cache.rewind(len(self._kv_cache) - len(draft[place:]))
                return None
        return self._sampler.draw(rows[-1], self._written)

    def _rotate(self) -> Iterator[Eviction | Prefill]:
        """Make room in a full window. A model that cannot close the gap reads what was kept again."""
        if not self._entry.room:
            yield Eviction(tokens=self._entry.rotate())
        if reread := self._entry.unread()[:-1]:
            self._tally.reread_tokens += len(reread)
            yield from prefill(self._kv_cache, reread, self._tally, answer=False)

    def _keep(self, choice: Choice, draft: Sequence[int] = ()) -> Choice:
        self._entry.window.reply.ids.append(choice.id)
        self._written.append(choice.id)
        self._drafter.observe(choice.id, draft)
        self._left -= 1
        return choice
