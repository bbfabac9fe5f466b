"""What jobs yield. Frozen plain values, so they may cross threads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from .bench_events import Benchmark
from .picture import Picture
from .request import Owner, Sampling, ToolCall
from .speech_events import Heard
from .training_events import Trained, TrainingForecast, TrainingStep

if TYPE_CHECKING:
    import numpy as np

FinishReason = Literal["stop", "length", "cancelled", "tool_calls"]
PieceState = Literal["pinned", "kept", "out"]
RereadReason = Literal["cold", "edited", "template", "restored", "checkpoint", "rotation", "memory", "loop"]
ThoughtCutReason = Literal["budget", "asked", "loop"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Downloading:
    """How much of a model has arrived."""

    done_bytes: int
    total_bytes: int  # 0 if the server does not say
    bytes_per_s: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Loading:
    """A stage on the way to a model that can answer."""

    stage: Literal["starting", "waiting", "quantising", "loading", "checking", "measuring"]
    fraction: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class CacheSize:
    """What a cache weighs: so much a token, and a part that does not grow."""

    per_token: int  # full-attention layers
    fixed: int = 0  # sliding and recurrent layers, with their checkpoints

    def at(self, window: int) -> int:
        return self.per_token * window + self.fixed


@dataclass(frozen=True, slots=True, kw_only=True)
class Loaded:
    """The model that now answers."""

    model: str
    folder: str
    device: str
    bits: int | None
    expanded: bool  # held as f32, which a CPU runs faster
    weight_bytes: int
    memory_bytes: int  # what this machine can give
    window: int
    max_window: int
    has_template: bool
    can_think: bool
    has_tools: bool  # its template has a way of its own to call them
    rotation: Literal["shift", "reread"]
    recommended: Sampling | None  # the publisher's, from generation_config.json
    speculation: str  # "lookup", "draft model", "prediction head", or "off" and why
    thinks_by_default: bool = False  # where `can_think`, what the template does until it is told
    reasoning_efforts: tuple[str, ...] = ()  # those that its template takes, lowest first
    cache_size: CacheSize = CacheSize(per_token=0)
    sees: bool = False  # it takes pictures
    tower_bytes: int = 0  # what the first picture adds to `weight_bytes`
    active_bytes: int = 0  # of the weights, those that each token reads
    older_copy: bool = False  # it runs from a copy with plain rounding, which `Engine.prepare` makes again
    expert_share: float | None = None  # of a mixture's experts, those in memory. The rest are read from disk

    def is_switched_to_think(self, thinking: bool | None) -> bool:
        """For a request's `thinking`, where None is the template's default. False for a model with no switch."""
        return self.can_think and (self.thinks_by_default if thinking is None else thinking)


@dataclass(frozen=True, slots=True, kw_only=True)
class Waiting:
    """A request waits for memory, or behind its client's earlier ones. It goes on by itself."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Prefill:
    """How many of a prompt's new tokens have been read."""

    done: int
    total: int
    seconds_left: float


@dataclass(frozen=True, slots=True, kw_only=True)
class CacheUse:
    """What the cache holds now. Sizes are in tokens, but for the bytes."""

    window: int
    pinned: int
    turns: tuple[int, ...]  # the unpinned turns, oldest first
    evicted: int
    first_kept: int  # the message from which the model has everything
    cache_bytes: int
    full_bytes: int  # the forecast for a full window
    other_bytes: int  # the caches of the other warm chats
    tower_bytes: int = 0  # the vision tower's weights, once a picture has loaded them
    source: Literal["memory", "disk"] | None = "memory"  # where the cache is; None if nothing of it is kept


@dataclass(frozen=True, slots=True, kw_only=True)
class HeadRead:
    """A system prompt and tools are in a cache of their own."""

    tokens: int
    on_disk: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Holder:
    """One conversation's cache in memory."""

    chat: str | None
    owner: Owner
    client: str
    nbytes: int
    busy: bool  # a job is using it


@dataclass(frozen=True, slots=True, kw_only=True)
class MemoryUse:
    """Who holds what, beside the model's weights."""

    holders: tuple[Holder, ...]
    tower_bytes: int  # the vision tower's weights, once a picture has loaded them
    budget_bytes: int  # what the caches together keep within
    expert_hits: float | None = None  # for a mixture that runs from disk, the share found in memory since it loaded
    speech_bytes: int = 0  # the speech model's weights, while it is in memory


@dataclass(frozen=True, slots=True, kw_only=True)
class Eviction:
    """Old tokens have left the window."""

    tokens: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Logprob:
    """A token, and the log of the probability that the model gave it."""

    id: int
    piece: str
    logprob: float


@dataclass(frozen=True, slots=True, kw_only=True)
class CallPart:
    """More of a tool call that is being written. The parts with one id add up to its arguments."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Token:
    """One generated token, with the text it released: none while a character or marker is incomplete."""

    id: int
    text: str
    reasoning: str
    at_s: float  # since the request arrived
    drafted: int = 0  # so far in this reply
    accepted: int = 0
    logprob: Logprob | None = None
    top_logprobs: tuple[Logprob, ...] = ()
    sample: int = 0  # which of a request's `n` replies it belongs to
    calls: tuple[CallPart, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Rewind:
    """A reply had begun to repeat itself, and its last tokens are taken back. None are, unless its request `rewinds`."""

    tokens: int
    text: int  # how many characters of the answer they had released
    reasoning: int  # and of the thought
    sample: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class ThoughtCut:
    """A thought is being closed before its end. The tokens that close it come next."""

    reason: ThoughtCutReason
    sample: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """A reply's figures, described in docs/commands.md."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    ttft_s: float = 0.0
    prefill_tokens: int = 0
    prefill_tps: float = 0.0
    decode_passes: int = 0
    shared_passes: int = 0
    decode_tps: float = 0.0
    cache_tokens: int = 0
    cache_bytes: int = 0
    evicted_tokens: int = 0
    weight_bytes: int = 0
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    reused_tokens: int = 0
    reused_from: Literal["memory", "disk"] | None = None
    reread_tokens: int = 0
    reread_reason: RereadReason | None = None
    rotation: Literal["shift", "reread"] = "shift"
    speculation: str = "off"
    seed: int = 0
    reasoning_tokens: int = 0
    thought_cut: ThoughtCutReason | None = None
    loops_escaped: int = 0
    rewound_tokens: int = 0
    ended_in_loop: bool = False
    expert_hits: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Finished:
    """A whole reply, and why it ended."""

    reason: FinishReason
    text: str
    reasoning: str
    stats: Stats
    tool_calls: tuple[ToolCall, ...] = ()
    unapplied: tuple[str, ...] = ()  # the settings that another server refused
    others: tuple["Finished", ...] = ()  # with `n`, the samples after this one
    stop: str = ""  # the stop string that ended it

    @property
    def samples(self) -> tuple["Finished", ...]:
        return (self, *self.others)


@dataclass(frozen=True, slots=True, kw_only=True)
class Weighed:
    """How likely each choice is."""

    logprobs: tuple[float, ...]  # that the reply begins with each choice, and not with a longer one
    prefill_tokens: int
    cache_bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Embedded:
    """Vectors for texts: one for each piece that a text was cut into."""

    pieces: tuple["np.ndarray", ...]  # for each text, a unit vector for each piece that it was cut into
    tokens: int

    def whole(self, index: int) -> "np.ndarray":
        """One unit vector for all of a text."""
        total: np.ndarray = self.pieces[index].sum(axis=0)
        total /= (total @ total) ** 0.5
        return total


@dataclass(frozen=True, slots=True, kw_only=True)
class Scored:
    """How well the model predicts a text."""

    tokens: int
    perplexity: float
    prefill_tokens: int
    likeliest: tuple[int, ...] = ()  # where asked for, the model's first choice for each token after the first


@dataclass(frozen=True, slots=True, kw_only=True)
class Room:
    """What a request needs of the window, in tokens."""

    window: int
    pinned: int  # the system prompt and pinned exchanges
    question: int  # the last message's own text
    left: int  # before older turns must rotate out; negative past that
    first_kept: int = 0  # once they have, the message from which the model has everything
    kept: int = 0  # and the prompt's size
    prompt: int = 0  # the whole conversation, in the window or not


@dataclass(frozen=True, slots=True, kw_only=True)
class PictureTokens:
    """What pictures take of the window."""

    each: tuple[int, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Description:
    """A model's facts, and a forecast of its memory on this machine."""

    model: str
    downloaded: bool
    disk_bytes: int
    licence: str | None
    published_quantised: bool
    bits: int | None
    expanded: bool
    context_length: int
    parameters: int
    active_parameters: int
    weight_bytes: int
    scratch_bytes: int
    cache_sizes: Mapping[int | None, CacheSize]  # by the cache's bits
    memory_bytes: int
    default_window: int
    estimated_tps: float | None  # from memory bandwidth; None for packed weights on a CPU
    active_bytes: int = 0  # of the weights, those that each token reads
    expert_share: float | None = None  # of a mixture's experts, those in memory
    left_on_disk_bytes: int = 0  # the other experts, which `weight_bytes` leaves out

    def cache_bytes(self, window: int, kv_bits: int | None = None) -> int:
        return self.cache_sizes[kv_bits].at(window)

    def total_bytes(self, window: int, kv_bits: int | None = None) -> int:
        return self.weight_bytes + self.cache_bytes(window, kv_bits) + self.scratch_bytes


@dataclass(frozen=True, slots=True, kw_only=True)
class Prepared:
    """A model is on disk, ready to load."""

    folder: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Found:
    """The Hub's answer to a search."""

    models: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Piece:
    """One token, or several that spell a character between them."""

    ids: tuple[int, ...]
    text: str
    state: PieceState


@dataclass(frozen=True, slots=True, kw_only=True)
class Tokenized:
    """A text, token by token."""

    pieces: tuple[Piece, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class LayerView:
    """What one layer attended to, and the experts that it chose."""

    attention: Sequence[float] | None  # for each token in the window, averaged over heads
    experts: tuple[int, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class PictureGrid:
    """Tokens that cover a picture once. A model may see one picture through several grids."""

    picture: Picture
    columns: int
    tokens: tuple[int, ...]  # where in the window each cell's token is, row by row


@dataclass(frozen=True, slots=True, kw_only=True)
class Inspected:
    """One pass, layer by layer."""

    pieces: tuple[Piece, ...]
    layers: tuple[LayerView, ...]
    pictures: tuple[PictureGrid, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """A possible next token, with its probability before and after the sampler."""

    id: int
    piece: str
    model: float  # its probability before the sampling controls,
    sampled: float  # and after them: 0 if it is cut


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidates:
    """The likeliest tokens at one place in a reply."""

    position: int  # how many of the reply's tokens come before it
    top: tuple[Candidate, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    """One part of the self-test. It holds figures, and no text of the model's or of anyone's."""

    name: str
    passed: bool | None  # None if it does not apply to this model
    detail: str


Event = (
    Downloading
    | Loading
    | Loaded
    | Prepared
    | Description
    | Found
    | Waiting
    | Prefill
    | CacheUse
    | HeadRead
    | MemoryUse
    | Eviction
    | Token
    | Rewind
    | ThoughtCut
    | Finished
    | Room
    | PictureTokens
    | Weighed
    | Embedded
    | Heard
    | Scored
    | Benchmark
    | Tokenized
    | Inspected
    | Candidates
    | Check
    | TrainingForecast
    | TrainingStep
    | Trained
)
