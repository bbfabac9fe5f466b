"""A reply as a row of blocks, of reasoning, text and calls, each of which starts, grows and stops."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal

from cutaway_engine import Event, Finished, Message, Stats, Token

from .wire import Json, Writer


@dataclass(slots=True)
class ContentBlock:
    """For a call, the text is its arguments."""

    index: int
    kind: Literal["reasoning", "text", "call"]
    call_id: str = ""
    name: str = ""
    text: str = ""
    tokens: list[Token] = field(default_factory=list)  # of a text, where their probabilities were asked for


def _behind(text: str, tokens: list[Token]) -> list[Token]:
    """Of those since the last text, the ones that spell this. A marker that came before them does not."""
    held = takewhile(
        lambda token: token.logprob and token.logprob.piece.strip("\ufffd") in text, reversed(tokens[:-1])
    )
    return [*reversed(list(held)), *tokens[-1:]]


class BlockWriter(Writer):
    """Owns the blocks. A format says what each start, growth and stop looks like."""

    closing = ""

    def __init__(self) -> None:
        self.blocks: list[ContentBlock] = []
        self.finished = Finished(reason="cancelled", text="", reasoning="", stats=Stats())
        self._blank = ""  # white space alone, as between two calls, makes no block
        self.fresh_tokens: list[Token] = []  # those behind the text that is being added

    @abstractmethod
    def _start(self, block: ContentBlock) -> list[Json]: ...

    @abstractmethod
    def _grow(self, block: ContentBlock, text: str) -> list[Json]: ...

    @abstractmethod
    def _stop(self, block: ContentBlock) -> list[Json]: ...

    @abstractmethod
    def _end(self) -> list[Json]: ...

    @property
    def has_calls(self) -> bool:
        return any(not call.error for call in self.finished.tool_calls)

    def _add(
        self, kind: Literal["reasoning", "text", "call"], text: str, call_id: str = "", name: str = ""
    ) -> Iterator[Json]:
        is_open = bool(self.blocks) and (self.blocks[-1].kind, self.blocks[-1].call_id) == (kind, call_id)
        if not (text if is_open else text.strip()):
            self._blank += text if kind == "text" else ""
            return
        if not is_open:
            yield from self._stop(self.blocks[-1]) if self.blocks else ()
            self.blocks.append(ContentBlock(len(self.blocks), kind, call_id, name))
            yield from self._start(self.blocks[-1])
            text = self._blank + text if kind == "text" else text
            self._blank = ""
        self.blocks[-1].text += text
        self.fresh_tokens = _behind(text, self.fresh_tokens) if kind == "text" else []
        self.blocks[-1].tokens += self.fresh_tokens
        yield from self._grow(self.blocks[-1], text)
        self.fresh_tokens = []

    def of(self, event: Event) -> Iterator[Json]:
        if isinstance(event, Token):
            self.fresh_tokens += [event] if event.logprob else []
            yield from self._add("reasoning", event.reasoning)
            yield from self._add("text", event.text)
            for part in event.calls:
                yield from self._add("call", part.arguments, part.id, part.name)
        elif isinstance(event, Finished):
            self.finished = event
            # These formats have no other place for a call that could not be read.
            yield from self._add("text", "".join(call.arguments for call in event.tool_calls if call.error))
            yield from self._stop(self.blocks[-1]) if self.blocks else ()
            yield from self._end()

    def is_whole(self, block: ContentBlock) -> bool:
        """False for a call that was cut short, or went wrong after it had begun."""
        return block.kind != "call" or any(
            call.id == block.call_id and not call.error for call in self.finished.tool_calls
        )


def gathered(parts: list[Message]) -> tuple[Message, ...]:
    """These formats give one message as several parts in a row, which templates want as one."""
    messages: list[Message] = []
    for part in parts:
        if not messages or messages[-1].role != part.role or part.role == "tool":
            messages.append(part)
            continue
        last = messages[-1]
        messages[-1] = replace(
            last,
            content="\n\n".join(filter(None, [last.content, part.content])),
            reasoning="\n\n".join(filter(None, [last.reasoning, part.reasoning])),
            tool_calls=last.tool_calls + part.tool_calls,
            pictures=last.pictures + part.pictures,
        )
    return tuple(messages)
