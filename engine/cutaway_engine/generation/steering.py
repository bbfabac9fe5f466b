"""Seeing that a reply arrives: ending a thought that has had its budget, and leaving a loop."""

from collections.abc import Iterator, Sequence

from ..events import Rewind, ThoughtCut, ThoughtCutReason, Token
from ..models.load import Model
from ..request import Request
from ..text.repeats import Given, LoopStart, RepeatFinder, opens_plain_word
from .reply import Reply
from .sampling import AVOIDED_RUN

MOST_TRIES = 4  # to leave a loop, before the thought or the reply is ended
_FORGIVEN_AFTER = 500  # tokens with no loop, after which the tries are counted anew
_MOST_OVER_BUDGET = 8  # tokens, to finish a character or a marker that is half written


class ThoughtLimit:
    """Closes a reply's thought as its template would, by forcing those tokens. Nothing is read again."""

    def __init__(self, model: Model, request: Request, reply: Reply) -> None:
        self._vocabulary = model.vocabulary
        self._format = model.template_for(request).habits.reasoning
        self._request = request
        self._reply = reply
        self._due_since: int | None = None

    def check(self, *, is_asked: bool) -> Iterator[ThoughtCut]:
        reply = self._reply
        budget = self._request.thinking_budget
        is_spent = budget is not None and reply.reasoning_tokens >= budget
        if reply.is_thinking and not reply.is_forced and (is_spent or is_asked or reply.thought_cut):
            self._due_since = self._due_since or len(reply.written)
            if reply.is_between_pieces or len(reply.written) - self._due_since >= _MOST_OVER_BUDGET:
                yield from self.cut("budget" if is_spent else "asked")

    def cut(self, reason: ThoughtCutReason) -> Iterator[ThoughtCut]:
        reply = self._reply
        markers = self._format
        is_first = reply.thought_cut is None
        closing = ("" if reply.reasoning.endswith("\n") else markers.gaps[0]) + markers.closer
        # With channels, a call has one of its own. So a model with tools chooses, unless it then thinks again.
        may_call = bool(markers.header and self._request.tools and is_first)
        if not (may_call or reply.sampler.constraint):
            closing += markers.gaps[1] + "".join(markers.answer_openers)
        reply.force(self._vocabulary.encode(closing))
        self._due_since = None
        if is_first:
            reply.cut_thought(reason)
            # A model that was cut off tends to think on in its answer, and to close that thought again.
            spellings = () if markers.header else map(self._vocabulary.encode, (markers.opener, markers.closer))
            reply.sampler.ban(ids[0] for ids in spellings if len(ids) == 1)
            yield ThoughtCut(reason=reason, sample=reply.sample)


def _given(model: Model, request: Request) -> Given:
    messages = request.messages[:-1] if request.resume else request.messages
    question = next((message.content for message in reversed(messages) if message.role == "user"), "")
    return Given(lambda: "\n".join(message.content for message in messages), question)


class LoopGuard:
    """Watches a reply's thought, and then its answer. It takes a repeat back, and bars the way into it."""

    def __init__(self, model: Model, request: Request, reply: Reply, thought: ThoughtLimit) -> None:
        self._vocabulary = model.vocabulary
        self._request = request
        self._reply = reply
        self._thought = thought
        self._given = _given(model, request)
        self._earlier: list[str] = []
        self._begin_part()
        if request.resume:  # what it goes on from may be repeated, and cannot be taken back
            so_far = request.messages[-1]
            text = so_far.reasoning if reply.is_thinking else so_far.content
            self._earlier = text.replace(" ", "\0 ").replace("\n", "\n\0").split("\0")
            self._read_again()

    def _begin_part(self) -> None:
        """An answer may well say what the thought did."""
        self._part = self._reply.part
        self._earlier = []
        self._pieces: list[tuple[int, str]] = []
        self._finder = RepeatFinder(self._given)
        self._tries = 0
        self._tried_at = 0
        self._reply.sampler.stop_avoiding()

    def _read_again(self) -> None:
        self._finder = RepeatFinder(self._given)
        for piece in self._earlier:
            self._finder.add(self._reply.first_own, piece)
        self._finder.forgive()
        for place, piece in self._pieces:
            self._finder.add(place, piece)
        self._finder.forgive()

    def check(self, token: Token) -> Iterator[Rewind | ThoughtCut]:
        reply = self._reply
        if reply.part != self._part:
            self._begin_part()
        piece = token.reasoning if reply.is_thinking else token.text
        is_meant_to_repeat = not reply.is_thinking and (reply.sampler.constraint or self._given.asks_for_repeats)
        if not piece or is_meant_to_repeat:
            return
        place = len(reply.written) - reply.tokens_in_last_piece
        self._pieces.append((place, piece))
        if (repeat := self._finder.add(place, piece)) and not reply.is_forced:
            yield from self._escape(repeat)

    def _escape(self, repeat: LoopStart) -> Iterator[Rewind | ThoughtCut]:
        reply = self._reply
        reply.sampler.avoid(self._ways_into(repeat))
        self._tries = 1 if repeat.start - self._tried_at > _FORGIVEN_AFTER else self._tries + 1
        self._tried_at = repeat.start
        yield reply.take_back(repeat.start if self._request.rewinds else len(reply.written))
        self._pieces = [(place, piece) for place, piece in self._pieces if place < len(reply.written)]
        self._read_again()
        if self._tries <= MOST_TRIES:
            reply.loops_escaped += 1
        elif reply.is_thinking:
            yield from self._thought.cut("loop")
        else:
            reply.ended_in_loop = True
            reply.force([min(self._vocabulary.end_tokens)])

    def _ways_into(self, repeat: LoopStart) -> Iterator[Sequence[int]]:
        """Runs of the repeat's tokens whose last is not to be drawn again after the others.

        That one opens a sentence or a plain word, so that no name, number or spelling is bent.
        """
        written = self._reply.written
        for place in range(repeat.start, len(written)):
            if place in repeat.openings or opens_plain_word(self._vocabulary.piece(written[place])):
                yield written[max(place + 1 - AVOIDED_RUN, 0) : place + 1]
