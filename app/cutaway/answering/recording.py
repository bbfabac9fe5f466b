"""A job's events, written into a reply: its text, its tokens' probabilities, its grounds and its figures."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from cutaway_engine import CacheUse, Event, Eviction, Finished, Prefill, Rewind, ThoughtCut, Token

from ..chats.reply_info import NO_INFO, CacheRecord, RepeatMark, ReplyInfo, Timeline
from ..chats.trace import Trace
from ..chats.tree import Node, Status
from ..documents.citations import Source
from ..settings import ChatSettings
from .prompt import Prompt

Unseen = Callable[[Sequence[Source]], tuple[str, ...]]  # names what the chat has, and these are not from

_STATUS: dict[str, Status] = {"stop": "done", "tool_calls": "done", "length": "length", "cancelled": "stopped"}


def _trace_to_extend(reply: Node, model: str) -> Trace:
    """The reply's own, if this model wrote all of it so far."""
    lengths = (len(reply.content), len(reply.reasoning))
    earlier = reply.trace if reply.info.model == model else None
    if earlier and earlier.ends_before(len(earlier.steps)) == lengths:
        return earlier.before(len(earlier.steps))
    return Trace(lengths)


class Recording:
    """Writes into one reply. If it has text, what comes is added to it."""

    def __init__(self, reply: Node, model: str, settings: ChatSettings) -> None:
        self.reply = reply
        self.trace = reply.trace = _trace_to_extend(reply, model)
        self.loading_s = 0.0
        self.held: Prompt | None = None  # what the window holds of the prompt, once the engine has said
        self._prompt: Prompt | None = None
        self._first_kept: int | None = None
        self._unseen: Unseen | None = None  # until the reply's grounds are recorded
        self._is_remote = bool(settings.server)
        self._thought_before = reply.info.reasoning_s or 0.0
        self._at_the_end = NO_INFO  # what is recorded only once the reply has finished
        self._accepted = 0
        self._rotated = False
        self._thought_since: float | None = None
        self._reading_from_s: float | None = None
        reply.status = "writing"
        of_its_text = reply.info.only("reasoning_s", "thought_cut", "repeats")
        reply.info = reply.info.grounds | of_its_text | ReplyInfo(model=model, settings=settings)

    @property
    def is_thinking(self) -> bool:
        reply = self.reply
        return reply.status == "writing" and bool(reply.reasoning) and not (reply.content or reply.info.thought_cut)

    def begin(self, prompt: Prompt, unseen: Unseen) -> None:
        """A reply that is continued keeps the account of its start."""
        self._prompt = prompt
        self._unseen = None if prompt.resume else unseen

    def _follow_window(self, use: CacheUse) -> None:
        if self._prompt and use.first_kept != self._first_kept:
            self._first_kept = use.first_kept
            self.held = self._prompt.in_window(use.first_kept)
        figures = {} if self._is_remote else asdict(use)
        self._at_the_end |= ReplyInfo(
            cache=CacheRecord(**figures, remembered_from=self.held.first if self.held else 0)
        )

    def _record_grounds(self) -> None:
        """Once the model writes: until then it has seen nothing, and a server may still refuse the prompt's size."""
        if self._unseen and self.held:
            sources = self.held.sources
            is_all_read = self.reply.info.whole is not None
            self.reply.info |= ReplyInfo(
                prompt=self.held.record(),
                given=tuple(source.number for source in sources),
                unseen=() if is_all_read else self._unseen(sources),
            )
            self._unseen = None

    def _write(self, token: Token) -> None:
        self._record_grounds()
        self.reply.reasoning += token.reasoning
        self.reply.content += token.text
        self.trace.add(token, drafted=token.accepted > self._accepted, rotated=self._rotated)
        self._accepted = token.accepted
        self._rotated = False
        if token.reasoning:
            self._thought_since = self._thought_since or token.at_s
            self.reply.info |= ReplyInfo(reasoning_s=self._thought_before + (token.at_s - self._thought_since))

    def _take_back(self, rewind: Rewind) -> None:
        reply = self.reply
        text_end = len(reply.content) - rewind.text
        reasoning_end = len(reply.reasoning) - rewind.reasoning
        in_reasoning = bool(rewind.reasoning) or not reply.content
        kept = len(self.trace.steps) - rewind.tokens
        self._rotated |= any(step.rotated for step in self.trace.steps[kept:])
        # A new trace, since the window's thread may be going through the old one.
        self.trace = reply.trace = replace(self.trace, steps=self.trace.steps[:kept])
        reply.content = reply.content[:text_end]
        reply.reasoning = reply.reasoning[:reasoning_end]
        place = RepeatMark(offset=reasoning_end if in_reasoning else text_end, in_reasoning=in_reasoning)
        earlier = reply.info.repeats_before(text_end, reasoning_end + (not in_reasoning))
        reply.info |= ReplyInfo(repeats=(*earlier, place))

    def _finish(self, finished: Finished) -> None:
        if finished.reason != "cancelled":  # a server's calls come with no token
            self._record_grounds()
        if not self._is_remote:
            timeline = Timeline(reading_from_s=self._reading_from_s or 0.0, loading_s=self.loading_s)
            self._at_the_end |= ReplyInfo(timeline=timeline)
        self.reply.info |= self._at_the_end | ReplyInfo(stats=finished.stats)
        if finished.unapplied:
            self.reply.info |= ReplyInfo(unapplied=finished.unapplied)
        self.reply.status = _STATUS[finished.reason]

    def take(self, event: Event, arrived: float, sample: int = 0) -> None:
        """Of a batch's events, it takes those of its own `sample`."""
        if isinstance(event, Token) and event.sample == sample:
            self._write(event)
        elif isinstance(event, Rewind) and event.sample == sample and event.tokens:
            self._take_back(event)
        elif isinstance(event, ThoughtCut) and event.sample == sample:
            self.reply.info |= ReplyInfo(thought_cut=event.reason)
        elif isinstance(event, Eviction):
            self._rotated = True
        elif isinstance(event, Prefill) and self._reading_from_s is None:
            self._reading_from_s = time.perf_counter() - arrived
        elif isinstance(event, CacheUse):
            self._follow_window(event)
        elif isinstance(event, Finished) and sample < len(event.samples):
            self._finish(event.samples[sample])

    def close(self) -> None:
        if self.reply.status == "writing":
            self.reply.status = "stopped"
        self.reply.packed_trace = self.trace.encode() if self.trace.steps else b""
