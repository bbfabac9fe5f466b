"""From a request and what a cache already holds, to what should be in the window. No arrays."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

from ..errors import RequestError, TooLongError
from ..events import RereadReason
from ..request import Message, Request
from ..text.entries import HEAD, count_leading_system, opens_turn
from ..text.picture_tokens import key_of
from ..text.prompt import Template
from .window import Range, Span, Window, add_range, common_prefix, first_turn_after, reply_reserve, turns_to_drop

if TYPE_CHECKING:
    from ..text.vocabulary import Vocabulary

_BLOCK = 128  # messages. Some templates take quadratic time, so a long history is counted a block at a time
_LONGEST_TOKENISED = 2_000_000  # characters; a longer message is refused from a sample


def digest(previous: str, message: Message) -> str:
    pictures = "".join(picture.digest for picture in message.pictures)
    calls = "".join(f"{call.name}{call.parsed_arguments()}" for call in message.tool_calls)
    text = f"{previous} {message.role}{pictures}{calls} {message.content}"
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """The window that a request needs, and what of the present cache serves it."""

    window: Window
    keep: int  # how many of the old window's tokens to go back to
    drop: list[Range]  # and which of those to take out, last first
    mismatch: RereadReason | None  # why the old window is of no use past `keep`

    @property
    def reusable(self) -> int:
        return self.keep - sum(end - start for start, end in self.drop)

    def found(self, read: int, *, shifts: bool) -> int:
        """How many tokens stay of a cache that has `read` so many of the old window's."""
        kept = min(self.keep, read)
        if self.drop and not shifts:
            return min(kept, self.drop[-1][0])
        return kept - sum(max(min(end, kept) - start, 0) for start, end in self.drop)


class Planner:
    """Plans one request against any number of cached windows. Only the turns that may stay are rendered."""

    def __init__(self, template: Template, vocabulary: "Vocabulary", request: Request, size: int) -> None:
        self._template = template
        self._vocabulary = vocabulary
        self.request = request
        self._size = size
        self._messages = request.messages[:-1] if request.resume else request.messages
        self._lead = count_leading_system(request.messages)
        self.digests: list[str] = []
        self._turns: list[int] = []
        for index, message in enumerate(self._messages):
            self.digests.append(digest(self.digests[-1] if index else "", message))
            opens = index <= self._lead or opens_turn(self._messages, index)
            self._turns.append(index if opens else self._turns[-1])
        if self._lead == len(self._messages):
            raise RequestError("There is no question before the reply that is to be continued.")
        self._pinned = {self._turns[index] for index, message in enumerate(self._messages) if message.pinned}
        self.pictures = {key_of(picture): picture for message in self._messages for picture in message.pictures}
        self._blocks = self._cut_into_blocks()
        self._counted: dict[range, dict[int, list[int]]] = {}
        self._rendered: dict[int, dict[int, str]] = {}
        self._encoded: dict[tuple[str, bool], list[int]] = {}

    def _cut_into_blocks(self) -> list[range]:
        """Runs of whole turns, each with a question after it. The latest turns are in none."""
        starts = [self._lead]
        for index, turn in enumerate(self._turns):
            if turn == index and index - starts[-1] >= _BLOCK:
                starts.append(index)
        return [range(start, end) for start, end in pairwise(starts)]

    def _split(self, chosen: Sequence[int]) -> dict[int, str]:
        return self._template.split(self.request, self._messages, chosen)

    def _count(self, block: range) -> dict[int, list[int]]:
        if block not in self._counted:
            texts = self._split([*block, block.stop])
            ids = self._vocabulary.encode_each([texts[index] for index in block])
            self._counted[block] = dict(zip(block, ids, strict=True))
        return self._counted[block]

    def _uncounted_blocks(self, old: Window) -> list[range]:
        """Empty unless much of the conversation is new to the window."""
        start = self._first_start(old)
        if len(self._messages) - start - len(old.spans) < 2 * _BLOCK:
            return []
        return [block for block in self._blocks if block.stop > start]

    def survey(self, old: Window) -> Iterator[None]:
        """Do the slow part of planning a long history in steps, between which other jobs may run."""
        for block in self._uncounted_blocks(old):
            self._count(block)
            yield None

    def out_of_reach(self, old: Window) -> dict[int, list[int]]:
        """The tokens of the oldest messages, which cannot stay because later ones alone overfill the window."""
        blocks = self._uncounted_blocks(old)
        later = 0
        while blocks and later <= self._size:
            later += sum(map(len, self._count(blocks.pop()).values()))
        start = self._first_start(old)
        return {index: ids for block in blocks for index, ids in self._count(block).items() if index >= start}

    def shared(self, old: Window) -> int:
        return common_prefix(old.digests, self.digests)

    def _encode(self, text: str, first: bool) -> list[int]:
        if (text, first) not in self._encoded:
            self._encoded[text, first] = self._vocabulary.encode(text, first=first)
        return list(self._encoded[text, first])

    def _encode_ahead(self, texts: Sequence[str]) -> None:
        """In one call, since the tokenizer's cost for a short text is mostly that of calling it."""
        if new := [text for text in texts if (text, False) not in self._encoded]:
            ids = self._vocabulary.encode_each(new)
            self._encoded |= {(text, False): tokens for text, tokens in zip(new, ids, strict=True)}

    def _adopt(self, generated: list[int], text: str) -> list[int]:
        """A reply's own ids for as much of `text` as they spell: it may tokenise differently from them."""
        decode = self._vocabulary.decode
        count = len(generated)
        if not text.startswith(decode(generated)):

            def strays(end: int) -> bool:
                return not text.startswith(decode(generated[:end]).rstrip("\ufffd"))

            count = bisect_left(range(count + 1), True, key=strays) - 1
        # Never end in mid-character, nor in text that only looks like the start of the template's closing token.
        inside = {
            place
            for found in self._vocabulary.control.finditer(text)
            for place in range(found.start() + 1, found.end())
        }
        while not text.startswith(spelt := decode(generated[:count])) or len(spelt) in inside:
            count -= 1
        return generated[:count] + self._vocabulary.encode(text[len(spelt) :])

    def _spans(self, start: int, old: Window) -> tuple[list[Span], int]:
        """The prompt with the unpinned turns before `start` left out, and the size of the reply's header."""
        count = len(self._messages)
        if start not in self._rendered:
            earlier = [index for index in range(self._lead, start) if self._turns[index] in self._pinned]
            self._rendered[start] = self._split([*earlier, *range(start, count)])
        texts = dict(self._rendered[start])
        header = len(self._encode(texts[count], first=False))
        written = self.request.written
        if self.request.resume and written is None:
            texts[count] = self._template.unfinished_reply(texts[count], self.request.messages[-1])
        known = {span.message: span for span in old.spans}
        self._encode_ahead([text for index, text in texts.items() if text and index not in known][1:])
        spans: list[Span] = []
        at_start = True
        for index, text in texts.items():
            before = known.get(index)
            if index == count and written is not None:
                ids = [*self._encode(text, at_start), *written]
            elif before and before.text == text:
                ids = list(before.ids)
            elif before and before.text is None and (index < count or self.request.resume):
                ids = self._adopt(before.ids, text)
            else:
                ids = self._encode(text, at_start)
            at_start = at_start and not text
            turn = HEAD if index == HEAD else self._turns[min(index, count - 1)]
            spans.append(
                Span(index, turn, ids, text if index < count else None, turn == HEAD or turn in self._pinned)
            )
        return spans, header

    def _refuse(self, question: int, pinned: int) -> TooLongError:
        rest = f", {pinned:,} of them taken by the system prompt and pins" if pinned > 8 else ""
        other_ways = "unpin a message, " if self._pinned else ""
        other_ways += "show fewer pictures, " if self.pictures else ""
        other_ways += "turn tools off, " if self.request.tools else ""
        return TooLongError(
            f"This message is {question:,} tokens long, and the window holds {self._size:,}{rest}. "
            f"Choose a larger window, {other_ways}or attach it as a file."
        )

    def _refuse_if_vast(self) -> None:
        text = self._messages[-1].content
        if len(text) > max(_LONGEST_TOKENISED, self._size * 32):
            sample = self._vocabulary.encode_text(text[:100_000])
            tokens = len(sample) * len(text) // 100_000
            raise self._refuse(tokens, 0) if self.request.rotates else TooLongError.of_prompt(tokens, self._size)

    def _first_start(self, old: Window) -> int:
        """Go on from the old window's start, unless that would forget turns for which there is room."""
        question = self._turns[-1]
        if old.start > min(self.shared(old), question) or self._size > old.size or not self.request.rotates:
            return self._lead
        went_back = question < old.question and old.position(question) < self._size // 2
        return self._lead if went_back else max(old.start, self._lead)

    def unrotated(self, old: Window) -> Window:
        """The window with every turn that is within reach; it may be over its size."""
        self._refuse_if_vast()
        skipped = self.out_of_reach(old)
        start = max(skipped) + 1 if skipped else self._first_start(old)
        spans, header = self._spans(start, old)
        lengths = (old.lengths[:start] + [0] * len(self._messages))[: len(self._messages)]
        lengths[: self._lead] = [0] * self._lead  # they are part of the head
        for index, ids in skipped.items():
            lengths[index] = len(ids)
        for span in spans[1:-1]:
            lengths[span.message] = len(span.ids)
        digests = list(self.digests)
        return Window(size=self._size, spans=spans, digests=digests, lengths=lengths, start=start, header=header)

    def room_left(self, old: Window) -> int:
        """Tokens that could be added before older turns must rotate out; negative past that."""
        skipped = self.out_of_reach(old)
        unpinned = sum(len(ids) for index, ids in skipped.items() if self._turns[index] not in self._pinned)
        return self._size - self.unrotated(old).used - unpinned - reply_reserve(self._size)

    def plan(self, old: Window) -> Plan:
        window = self.unrotated(old)
        reserve = reply_reserve(self._size)
        if not self.request.rotates and window.total + reserve > self._size:
            raise TooLongError.of_prompt(window.total, self._size - reserve)
        if gone := turns_to_drop(window.spans, self._size, reserve):
            window.start = first_turn_after(window.spans, max(gone))
            window.spans, window.header = self._spans(window.start, old)
        if window.used + reserve > self._size:
            self._shorten_reply(window, old, reserve)
        if not window.used:
            raise RequestError("There is nothing to complete. Write something first.")
        return self._match(old, window)

    def _shorten_reply(self, window: Window, old: Window, reserve: int) -> None:
        """A reply that is being continued may give up its oldest tokens; nothing else can."""
        reply = window.reply
        room = self._size - (window.used - len(reply.ids) + window.header)
        if room < reserve:
            pinned = sum(span.size for span in window.spans if span.pinned and span.turn != reply.turn)
            raise self._refuse(self._size - room - pinned, pinned)
        same = old.spans and old.reply.message == reply.message and old.reply.hole[1] < len(reply.ids)
        reply.hole = old.reply.hole if same else (0, 0)
        if window.used > self._size:
            reply.hole = (window.header, len(reply.ids) - room * 3 // 4)

    def _match(self, old: Window, new: Window) -> Plan:
        shared = self.shared(old)
        wanted = {span.message for span in new.spans}
        upcoming = iter(new.spans)
        keep = 0
        drop = list[Range]()
        mismatch: RereadReason | None = "cold"
        for span in old.spans:
            if span.message not in wanted and span.message < shared:
                add_range(drop, keep, keep + span.size)
                keep += span.size
                continue
            partner = next(upcoming, None)
            if partner is None or partner.message != span.message or span.message > shared:
                mismatch = "restored" if span.message < shared else "edited"
                break
            if span.resident != partner.resident:
                # The same tokens may be shared out between spans in another way.
                same = common_prefix(old.tokens()[keep:], new.tokens()[new.position(span.message) :])
                keep += same
                if same < span.size - 1:  # a reply's end token often differs from the template's
                    mismatch = "template" if span.message < shared else "edited"
                break
            keep += span.size
        plan = Plan(window=new, keep=keep, drop=drop[::-1], mismatch=mismatch if shared else "cold")
        # The last token is always read, for its logits.
        return replace(plan, keep=keep - 1) if plan.reusable == new.used else plan


def pinned_tokens(spans: Sequence[Span]) -> int:
    return sum(span.size for span in spans if span.pinned)
