"""The model that is in memory, with its caches. Everything here runs on the engine's thread."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import mlx.core as mx

from .. import device
from ..cache.admission import Admission
from ..cache.disk import DiskCache
from ..cache.entry import CacheEntry
from ..cache.folder import CacheStore
from ..cache.kv_cache import KVCache
from ..cache.planner import Planner, pinned_tokens
from ..cache.prefix_cache import PrefixCache
from ..cache.window import Window
from ..errors import ModelError, ModelTooLargeError, RequestError
from ..events import CacheSize, CacheUse, Loaded, MemoryUse, PictureTokens, Room
from ..jobs.steps import Steps
from ..picture import Picture
from ..request import ModelOptions, Request
from ..units import format_bytes
from .head import PredictionHead
from .load import Model, recommended_sampling

_MOST_FOCUSED = 16  # chats. Each keeps a row of logits


@dataclass(frozen=True, slots=True)
class Focus:
    """A token that the cutaway view may ask about: its logits, and the reply's ids that came before it."""

    logits: mx.array  # [vocabulary]
    reply: list[int]
    start: int
    end: int


def _speculation(options: ModelOptions, model: Model, draft: Model | PredictionHead | None) -> str:
    if not options.speculate:
        return "off"
    if not (model.layout.rewinds or model.layout.replays):
        return "off: this model has layers that cannot be rewound"
    if isinstance(draft, PredictionHead):
        return "prediction head"
    return "draft model" if draft else "lookup"


def _without_earlier_pictures(request: Request) -> Request:
    """A chat that once had pictures can go on with a model that cannot see. Only a question's own are refused."""
    messages = list(request.messages)
    asked = max((place for place, message in enumerate(messages) if message.role == "user"), default=0)
    for place, message in enumerate(messages):
        if message.pictures and place != asked:
            note = "[A picture, which you cannot see.]\n" * len(message.pictures)
            messages[place] = replace(message, content=note + message.content, pictures=())
    return replace(request, messages=tuple(messages))


def _make_admission(cache: PrefixCache, models: list[Model], head_bytes: int) -> Admission:
    model = models[0]
    size = CacheSize(
        per_token=sum(part.forecast.cache.per_token for part in models),
        fixed=sum(part.forecast.cache.fixed for part in models),
    )
    spare = max(
        device.detect_device().memory_bytes
        - head_bytes
        - sum(part.forecast.total(model.window) for part in models),
        0,
    )
    # The budget is one window's worth, and a quarter of what is left over.
    budget = size.at(model.window) + spare // 4
    return Admission(cache, size, budget, limit_bytes=size.at(model.window) + spare)


class ResidentModel:
    """Owns the loaded model, its draft model, and their caches."""

    def __init__(
        self,
        options: ModelOptions,
        model: Model,
        draft: Model | PredictionHead | None,
        caches: CacheStore | None,
    ) -> None:
        self.model = model
        self.draft = draft
        models = [model, draft] if isinstance(draft, Model) else [model]
        head_bytes = draft.weight_bytes if isinstance(draft, PredictionHead) else 0
        if (
            isinstance(draft, Model)
            and draft.vocabulary.tokenizer.get_vocab() != model.vocabulary.tokenizer.get_vocab()
        ):
            raise ModelError(
                f"{options.draft_model} has another vocabulary than {options.model}, so it cannot draft for it. "
                "Choose a smaller model of the same family."
            )
        self.written: dict[str | None, Focus] = {}  # the last token of the person's latest chats, the latest last
        self.inspected: Focus | None = None
        habits = model.template.habits
        disk = None
        if caches:  # a template that can think drops a reply's thought, even an empty one
            disk = DiskCache(caches, model.fingerprint, replies_change=habits.can_think)
        self.prefix_cache = PrefixCache(lambda: KVCache(model.forward, model.layout, model.window), disk)
        self.admission = _make_admission(self.prefix_cache, models, head_bytes)
        weights = head_bytes + sum(part.forecast.weights for part in models)
        machine = device.detect_device()
        vision = model.forward.vision
        self._has_seen = False
        self._lent = (0, 0)  # of the caches' budget and limit, to the speech model
        self.info = Loaded(
            model=options.model,
            folder=str(model.folder),
            older_copy=model.older_copy,
            device=machine.kind,
            bits=model.bits,
            expanded=model.expanded,
            weight_bytes=weights,
            memory_bytes=machine.memory_bytes,
            window=model.window,
            max_window=model.max_window,
            has_template=model.template.exists,
            can_think=habits.can_think,
            thinks_by_default=habits.thinks_by_default,
            reasoning_efforts=habits.efforts,
            has_tools=habits.has_tools,
            rotation="shift" if model.layout.shifts else "reread",
            recommended=recommended_sampling(model.folder),
            speculation=_speculation(options, model, draft),
            cache_size=model.forecast.cache,
            active_bytes=model.active_bytes,
            expert_share=model.expert_share,
            sees=model.template.shows_pictures,
            tower_bytes=vision.tower.nbytes if vision else 0,
        )

    def _make_room_for_tower(self) -> None:
        """It is paid for with the first picture, out of what the caches had."""
        tower = self.info.tower_bytes
        forecast = replace(self.model.forecast, weights=self.model.forecast.weights + tower)
        forecast.require(f"With its vision tower, {self.info.model}", self.info.memory_bytes, self.model.window)
        self.admission.limit_bytes = max(self.admission.limit_bytes - tower, forecast.cache.at(self.model.window))
        self.admission.budget_bytes = min(self.admission.budget_bytes, self.admission.limit_bytes)
        self._has_seen = True

    def make_room_for_speech(self, model: str, nbytes: int) -> None:
        """Out of what the caches have beyond one full window, which stays the person's."""
        admission = self.admission
        spare = admission.limit_bytes - self.model.forecast.cache.at(self.model.window)
        # It may also use the working room, since the two models take their steps in turn.
        if nbytes > spare + self.model.forecast.scratch // 2:
            raise ModelTooLargeError(
                f"{model} needs {format_bytes(nbytes)} of memory, and {format_bytes(spare)} is free beside "
                f"{self.info.model}. Choose a smaller speech model, chat model or window."
            )
        limit = admission.limit_bytes - min(nbytes, spare)
        self._lent = (max(admission.budget_bytes - limit, 0), admission.limit_bytes - limit)
        admission.budget_bytes -= self._lent[0]
        admission.limit_bytes = limit
        admission.trim()

    def give_back_speech_room(self) -> None:
        self.admission.budget_bytes += self._lent[0]
        self.admission.limit_bytes += self._lent[1]
        self._lent = (0, 0)

    def planner(self, request: Request) -> Planner:
        model = self.model
        named = (*request.sampling.logit_bias, *(request.written or ()), request.next_token or 0)
        if unknown := [token for token in named if not 0 <= token < model.logit_count]:
            raise RequestError(
                f"The request names token {unknown[0]}, but this model's ids end at {model.logit_count - 1}."
            )
        size = min(request.window or model.window, model.max_window)
        request = request if self.info.sees else _without_earlier_pictures(request)
        planner = Planner(model.template_for(request), model.vocabulary, request, size)
        if planner.pictures and not self._has_seen:
            self._make_room_for_tower()
        return planner

    def measure(self, request: Request) -> Steps:
        planner = self.planner(replace(request, resume=False))
        old = self.prefix_cache.peek(planner)
        yield from planner.survey(old)
        window = planner.unrotated(old)
        rotated = window
        with suppress(RequestError):  # a message that is too long is still measured
            rotated = planner.plan(old).window
        vocabulary = self.model.vocabulary
        yield Room(
            window=window.size,
            pinned=pinned_tokens(window.spans),
            question=len(vocabulary.encode(vocabulary.escape(request.messages[-1].content))),
            left=planner.room_left(old),
            prompt=window.total,
            first_kept=rotated.first_kept,
            kept=rotated.used,
        )

    @property
    def _tower_bytes(self) -> int:
        vision = self.model.forward.vision
        return vision.loaded_bytes if vision else 0

    @property
    def coming_bytes(self) -> int:
        """What the jobs under way have been promised, and have not yet allocated."""
        tower = self.info.tower_bytes - self._tower_bytes if self._has_seen else 0
        return tower + sum(max(lease.nbytes - lease.entry.nbytes, 0) for lease in self.admission.leases)

    def _use(self, window: Window, read: int, entry: CacheEntry | None) -> CacheUse:
        pinned, turns = window.shares(read)
        return CacheUse(
            window=window.size,
            pinned=pinned,
            turns=turns,
            evicted=window.total - window.used,
            first_kept=window.first_kept,
            cache_bytes=entry.kv_cache.nbytes if entry else 0,
            full_bytes=self.model.forecast.cache.at(window.size),
            other_bytes=sum(other.kept_bytes for other in self.prefix_cache.warm if other is not entry),
            tower_bytes=self._tower_bytes,
        )

    def use_of(self, entry: CacheEntry) -> CacheUse:
        return self._use(entry.window, len(entry.kv_cache), entry)

    def cache_use(self, request: Request) -> Steps:
        planner = self.planner(request)
        cache = self.prefix_cache
        yield from planner.survey(cache.peek(planner))
        entry = cache.in_memory(planner)
        saved = None if entry else cache.on_disk(planner)
        old, read = (entry.window, len(entry.kv_cache)) if entry else saved or (Window(size=0), 0)
        if not old.spans and (head := cache.peek_at_head(request)):
            old, read, entry = head
        plan = planner.plan(old)
        found = plan.found(read, shifts=self.model.layout.shifts)
        use = self._use(plan.window, found, entry)
        yield replace(use, source=("memory" if entry else "disk") if found else None)

    def memory(self) -> MemoryUse:
        admission = self.admission
        experts = self.model.forward.experts
        return MemoryUse(
            holders=tuple(admission.holders()),
            tower_bytes=self._tower_bytes,
            budget_bytes=admission.budget_bytes,
            expert_hits=experts.hits_since(0, 0) if experts and experts.asked else None,
        )

    def focus_on(self, chat: str | None, focus: Focus) -> None:
        self.written.pop(chat, None)
        self.written[chat] = focus
        if len(self.written) > _MOST_FOCUSED:
            del self.written[next(iter(self.written))]

    def forget(self, chat: str) -> None:
        self.written.pop(chat, None)
        self.prefix_cache.forget(chat)

    def tend(self) -> None:
        self.prefix_cache.save_resting()
        self.admission.trim()

    def count_pictures(self, pictures: Sequence[Picture]) -> PictureTokens:
        return PictureTokens(each=tuple(map(self.model.template.picture_tokens, pictures)))
