"""Where drafts come from: the conversation itself, a smaller model, or a multi-token prediction head."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import mlx.core as mx

from ..cache.entry import CacheEntry
from ..cache.kv_cache import KVCache
from ..cache.window import common_prefix
from ..models.head import PredictionHead
from ..models.resident import ResidentModel
from ..text.picture_tokens import is_picture
from .prefill import Tally, prefill
from .sampling import Sampler
from .speculation import LONGEST_DRAFT, Costs, Drafter, Proposal

# Before anything is measured: how often a match of this many tokens goes on as it did before.
_PRIOR_HITS = {24: 0.95, 12: 0.9, 8: 0.8, 5: 0.6, 3: 0.4, 2: 0.25}
_LONGEST_GUESS = 7
_LONGEST_REST = 256
_costs: WeakKeyDictionary[ResidentModel, dict[type[Drafter], Costs]] = WeakKeyDictionary()


class LookupDrafter(Drafter):
    """Drafts what followed the same few tokens earlier in the conversation."""

    def __init__(self, costs: Costs, tokens: Sequence[int], sampler: Sampler) -> None:
        super().__init__(costs)
        # One character a token, so that str.rfind does the search.
        self._text = "".join(chr(token) for token in tokens if not is_picture(token))
        self._constraint = sampler.constraint
        self._hits = dict(_PRIOR_HITS)
        self._match: tuple[int, int] | None = None  # its length, and where it goes on

    def observe(self, token: int) -> None:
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
        reaches = range(self._match[0], self._match[0] + min(most, LONGEST_DRAFT))
        return self._costs.best_length(
            [next(rate for length, rate in self._hits.items() if length <= reach) for reach in reaches]
        )

    def is_promising(self) -> bool:
        return self._length(LONGEST_DRAFT) > 0

    def propose(self, most: int, written: Sequence[int]) -> Proposal:
        yield from ()
        if not self._match or not (length := self._length(most)):
            return []
        source = self._text[self._match[1] :][:length]
        draft = [ord(character) for character in (source * length)[:length]]  # a match near the end is a loop
        return self._constraint.viable(draft) if self._constraint else draft


class _Guesser(Drafter):
    """Drafts on the device, with the reply's own seed so that it tends to agree, and rests while that does not pay."""

    def __init__(self, costs: Costs, entry: CacheEntry, sampler: Sampler) -> None:
        super().__init__(costs)
        self._entry = entry
        self._sampler = sampler
        self._hit_rate = 0.8
        self._rest = 2  # the first plain passes give the time to compare with
        self._next_rest = 16

    def time_pass(self, drafted: int, accepted: int, *, is_alone: bool) -> None:
        super().time_pass(drafted, accepted, is_alone=is_alone)
        self._rest = max(self._rest - 1, 0)
        for place in range(min(accepted + 1, drafted)):
            self._hit_rate += 0.1 * ((place < accepted) - self._hit_rate)

    def is_promising(self) -> bool:
        return not self._rest

    def _length(self, most: int) -> int:
        if self._rest or most < 1:
            return 0
        if length := self._costs.best_length([self._hit_rate] * min(most, _LONGEST_GUESS)):
            return length
        self._rest = self._next_rest  # try one token, then rest for longer each time
        self._next_rest = min(self._next_rest * 2, _LONGEST_REST)
        return 1

    def _extended(self, draft: mx.array, logits: mx.array, written: Sequence[int]) -> mx.array:
        # logits: [1, vocabulary]
        draft = mx.concatenate([draft, self._sampler.choose(logits, written, unread=draft)[0]])
        mx.async_eval(draft)
        return draft


class ModelDrafter(_Guesser):
    """Drafts with a smaller model."""

    def __init__(
        self, costs: Costs, entry: CacheEntry, sampler: Sampler, kv_cache: KVCache, limit: int, size: int
    ) -> None:
        """Both models have the first `limit` of the `size` ids that the larger one draws from."""
        super().__init__(costs, entry, sampler)
        self._kv_cache = kv_cache
        self._limit = limit
        self._size = size

    def _as_the_models(self, logits: mx.array) -> mx.array:
        """The noise in a draw depends on the number of logits."""
        return mx.pad(logits[:, : self._limit], [(0, 0), (0, self._size - self._limit)], constant_values=-mx.inf)

    def propose(self, most: int, written: Sequence[int]) -> Proposal:
        if not (length := self._length(most)):
            return []
        kv_cache = self._kv_cache
        tokens = [min(token, self._limit - 1) for token in self._entry.window.tokens()]
        kv_cache.rewind(min(common_prefix(kv_cache.tokens, tokens), len(tokens) - 1))
        if len(tokens) - len(kv_cache) > 2 * _LONGEST_GUESS:
            yield from prefill(kv_cache, tokens[len(kv_cache) : -1], Tally(), answer=False)
            self.start_clock()
        logits = kv_cache.feed(tokens[len(kv_cache) :])
        if not kv_cache.layout.rewinds:
            kv_cache.checkpoint()
        draft = self._extended(mx.array([], mx.uint32), self._as_the_models(logits), written)
        while draft.size < length:
            draft = self._extended(draft, self._as_the_models(kv_cache.feed_unread(draft[-1:])), written)
        return draft


class HeadDrafter(_Guesser):
    """Drafts with a head that reads the model's last hidden state at each token, beside the token that came next."""

    def __init__(self, costs: Costs, entry: CacheEntry, sampler: Sampler, head: PredictionHead) -> None:
        super().__init__(costs, entry, sampler)
        self._head = head
        self._layers = head.make_layers()
        self._unread = [0 if is_picture(token) else token for token in entry.window.tokens()[1:]]

    def observe(self, token: int) -> None:
        self._unread.append(token)

    def propose(self, most: int, written: Sequence[int]) -> Proposal:
        yield from ()
        states = self._entry.kv_cache.hidden
        if not (count := min(len(self._unread), len(states))) or not (length := self._length(most)):
            return []
        hidden = self._head(mx.array(self._unread[-count:]), states.last(count), self._layers)[-1:]  # [1, width]
        self._unread = []
        draft = self._extended(mx.array([], mx.uint32), self._head.logits(hidden), written)
        while draft.size < length:
            hidden = self._head(draft[-1:], hidden, self._layers)
            draft = self._extended(draft, self._head.logits(hidden), written)
        for layer in self._layers:  # it reads what is accepted again, with the model's own states
            layer.rewind(length - 1)
        return draft


def drafter_for(resident: ResidentModel, entry: CacheEntry, sampler: Sampler) -> Drafter:
    def costs_of(kind: type[Drafter]) -> Costs:
        costs = _costs.setdefault(resident, {}).setdefault(kind, Costs(resident.model.forward.shape.routed_share))
        costs.relax()
        return costs

    draft = resident.draft
    if resident.info.speculation.startswith("off"):
        return Drafter(Costs())
    if draft is None or sampler.constraint:  # a schema must see each token of a draft, on the host
        return LookupDrafter(costs_of(LookupDrafter), entry.window.tokens(), sampler)
    if isinstance(draft, PredictionHead):
        return HeadDrafter(costs_of(HeadDrafter), entry, sampler, draft)
    if entry.draft is None:
        entry.draft = KVCache(draft.forward, draft.layout, entry.window.size)
    limit = min(resident.model.logit_count, draft.logit_count)
    return ModelDrafter(costs_of(ModelDrafter), entry, sampler, entry.draft, limit, resident.model.logit_count)
