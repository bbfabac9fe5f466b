"""A loaded model and its caches. Everything here runs on the engine's thread."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import mlx.core as mx

from .. import device
from ..analysis.choices import weigh
from ..analysis.score import score
from ..cache.disk import DiskCache
from ..cache.entry import CacheEntry
from ..cache.kv_cache import KVCache
from ..cache.planner import Plan, Planner, pinned_tokens
from ..cache.pool import CachePool
from ..cache.window import reply_reserve
from ..errors import ModelError, RequestError
from ..events import Event, Finished, Loaded, Room
from ..generation.decode import Tally, prefill
from ..generation.reply import InFocus, Reply, checkpoints_for
from ..generation.sampling import Sampler
from ..generation.speculation import Costs, Drafter, LookupDrafter, ModelDrafter
from ..jobs.scheduler import Job
from ..request import ModelOptions, Request
from ..text.tool_calls import schema_of
from .load import Model, recommended_sampling

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

_STILL_BEING_TYPED = 4  # a draft's last word and its closing token, which the next key would change


def _logit_count(model: Model) -> int:
    caches = [layer.cache for layer in model.layout.make_layers()]
    return model.forward(mx.array([0]), caches, 1).shape[1]


class ResidentModel:
    def __init__(
        self,
        options: ModelOptions,
        model: Model,
        draft: Model | None,
        cache_dir: Path | None,
        disk_bytes: int,
    ) -> None:
        if draft and draft.vocabulary.tokenizer.get_vocab() != model.vocabulary.tokenizer.get_vocab():
            raise ModelError(
                f"{options.draft_model} has another vocabulary than {options.model}, so it cannot draft for it. "
                "Choose a smaller model of the same family."
            )
        self.model = model
        self._draft = draft
        self._costs = Costs()
        self._logits = _logit_count(model)
        self.in_focus: InFocus | None = None  # the token that was last written
        self.inspected: InFocus | None = None
        machine = device.detect()
        needed = sum(part.forecast.total(model.window) for part in (model, draft) if part)
        device.wire(needed)
        # The chats that stay warm get one window's worth, and a quarter of what is left over.
        budget = model.forecast.cache.at(model.window) + max(machine.memory_bytes - needed, 0) // 4
        self.disk = DiskCache(cache_dir, model.fingerprint, disk_bytes) if cache_dir else None
        self.pool = CachePool(lambda: KVCache(model.forward, model.layout, model.window), budget, self.disk)
        speculation = "draft model" if draft else "lookup"
        if not options.speculate:
            speculation = "off"
        elif not all(part.layout.rewinds for part in (model, draft) if part):
            speculation = "off: this model has layers that cannot be rewound"
        self.info = Loaded(
            model=options.model,
            folder=str(model.folder),
            device=machine.kind,
            bits=model.bits,
            expanded=model.expanded,
            weight_bytes=sum(part.forecast.weights for part in (model, draft) if part),
            memory_bytes=machine.memory_bytes,
            window=model.window,
            max_window=model.max_window,
            has_template=model.template.exists,
            can_think=model.template.can_think,
            has_tools=model.template.has_tools,
            rotation="shift" if model.layout.shifts else "reread",
            recommended=recommended_sampling(model.folder),
            speculation=speculation,
        )

    def _size(self, request: Request) -> int:
        return min(request.window or self.model.window, self.model.max_window)

    def planner(self, request: Request) -> Planner:
        named = (*request.sampling.logit_bias, *(request.written or ()), request.next_token or 0)
        if unknown := [token for token in named if not 0 <= token < self._logits]:
            raise RequestError(
                f"The request names token {unknown[0]}, but this model's ids end at {self._logits - 1}."
            )
        return Planner(self.model.template, self.model.vocabulary, request, self._size(request))

    @contextmanager
    def _entry(self, request: Request) -> Iterator[tuple[CacheEntry, Plan]]:
        """An entry that an error interrupts is not given back: its layers may be out of step."""
        entry, plan = self.pool.take(self.planner(request), request.chat)
        self.pool.in_use.append(entry)
        entry.private = request.private
        entry.other_bytes = sum(other.nbytes for other in self.pool.warm)
        try:
            yield entry, plan
            if not request.background:  # a one-off must not push a chat out of memory
                self.pool.give_back(entry)
        finally:
            self.pool.in_use.remove(entry)

    def _drafter(self, entry: CacheEntry, sampler: Sampler) -> Drafter:
        self._costs.relax()
        if self.info.speculation.startswith("off"):
            return Drafter(self._costs)
        if self._draft is None or sampler.constraint:  # a draft model draws ahead of what a constraint has seen
            return LookupDrafter(self._costs, entry.window.tokens())
        if entry.draft is None:
            entry.draft = KVCache(self._draft.forward, self._draft.layout, entry.window.size)
        return ModelDrafter(self._costs, entry, entry.draft, sampler, min(self._logits, _logit_count(self._draft)))

    @functools.cached_property
    def _grammar_tokenizer(self) -> "LLTokenizer":
        from ..generation.constraints import grammar_tokenizer

        return grammar_tokenizer(self.model.vocabulary, self._logits)

    def _matcher(self, request: Request) -> "LLMatcher | None":
        if not request.is_constrained:
            return None
        from llguidance import LLMatcher

        from ..generation.grammar import grammar_of

        grammar = grammar_of(schema_of(request.tools) if request.must_call else request.schema or {})
        return LLMatcher(self._grammar_tokenizer, grammar, log_level=0)

    def generate(self, request: Request, job: Job[Finished]) -> Iterator[Event]:
        matcher = self._matcher(request)
        with self._entry(request) as (entry, plan):
            entry.unsaved = True
            reply = Reply(self.model, entry, plan, request, job)
            if matcher:
                reply.constrain(matcher)
            for event in reply.events(lambda: self._drafter(entry, reply.sampler)):
                self.in_focus = self.in_focus if request.background or request.guest else reply.in_focus
                yield event
        yield reply.finished(self.info.weight_bytes, self.info.speculation)

    def read_ahead(self, request: Request, job: Job[None]) -> Iterator[Event]:
        with self._entry(request) as (entry, plan):
            settled = min(entry.window.start, plan.window.start) if len(entry.kv_cache) else plan.window.start
            window = plan.window
            end = max(window.position(window.reply.message) - _STILL_BEING_TYPED, window.position(window.question))
            entry.follow(plan)
            window.start = settled  # a draft that is never sent must not cost the chat its older turns
            full_bytes = self.model.forecast.cache.at(window.size)
            if tokens := window.tokens()[len(entry.kv_cache) : end]:
                entry.unsaved = entry.unsaved or len(tokens) > 64
                for step in prefill(
                    entry.kv_cache, tokens, Tally(), checkpoints_for(entry), answer=False, patient=True
                ):
                    yield step
                    yield entry.use(full_bytes)
                    if job.stopped:
                        break
            use = entry.use(full_bytes)
        yield use

    def weigh(self, request: Request, choices: Sequence[str]) -> Iterator[Event | None]:
        with self._entry(replace(request, thinking=False)) as (entry, plan):
            entry.follow(plan)
            yield from weigh(self.model, entry, choices)

    def measure(self, request: Request) -> Room:
        planner = self.planner(replace(request, resume=False))
        window = planner.unrotated(self.pool.peek(planner, request.chat))
        vocabulary = self.model.vocabulary
        return Room(
            window=window.size,
            pinned=pinned_tokens(window.spans),
            question=len(vocabulary.encode(vocabulary.escape(request.messages[-1].content))),
            left=window.size - window.used - reply_reserve(window.size),
        )

    def score(self, text: str) -> Iterator[Event]:
        model = self.model
        return score(KVCache(model.forward, model.layout, model.window), model.vocabulary.encode_text(text))
