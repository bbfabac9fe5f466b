"""What callers hand to the engine to train an adapter. Plain values, checked when they are made."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .errors import RequestError
from .request import ModelOptions, Request

FEWEST_EXAMPLES = 10
_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 40
_FEWEST_GROUPS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
    """A conversation that ends in a reply to be learnt. Or, with a raw request, a text that is learnt whole."""

    request: Request  # its messages and tools
    label: str  # names it in an error, as “line 12” does
    group: str = ""  # examples of one group overlap, so they are held out together
    learns_all: bool = True  # the earlier replies too
    skipped: frozenset[int] = frozenset()  # the places of earlier replies that are not learnt even so
    held_out: bool = False  # never trained on

    def __post_init__(self) -> None:
        last = self.request.messages[-1]
        if self.request.raw:
            if not last.content.strip():
                raise RequestError("An example's text cannot be empty.")
            return
        if last.role != "assistant" or not last.content.strip() or last.tool_calls:
            raise RequestError("An example must end in the assistant's answer, in words.")
        if not any(message.role == "user" for message in self.request.messages):
            raise RequestError("An example needs a question before its answer.")
        if any(message.pictures for message in self.request.messages):
            raise RequestError("An example cannot hold pictures. Leave them out.")

    @property
    def learnt(self) -> list[int]:
        """The places of the messages that are learnt."""
        *earlier, _ = self.request.messages
        replies = [
            place for place, message in enumerate(earlier) if message.role == "assistant" and self.learns_all
        ]
        return [*(place for place in replies if place not in self.skipped), len(earlier)]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()


Split = tuple[list[Example], list[Example]]


def _exchange(example: Example, place: int) -> tuple[str, ...]:
    """A reply and what it answers, by which it is known again in a fork of its chat."""
    return tuple(message.content for message in example.request.messages[max(place - 1, 0) : place + 1])


def _last_exchange(example: Example) -> tuple[str, ...]:
    return _exchange(example, len(example.request.messages) - 1)


def _chat_and_exchanges(example: Example) -> list[Hashable]:
    replies = [place for place, message in enumerate(example.request.messages) if message.role == "assistant"]
    return [
        example.group,
        *(_exchange(example, place) for place in replies if example.request.messages[place].content),
    ]


def _joined(examples: Sequence[Example], keys_of: Callable[[Example], Iterable[Hashable]]) -> list[list[Example]]:
    """Groups, in which examples that share a key are together."""
    leaders = list(range(len(examples)))
    first_with: dict[Hashable, int] = {}

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    for place, example in enumerate(examples):
        for key in keys_of(example):
            leaders[leader(place)] = leader(first_with.setdefault(key, place))
    groups: dict[int, list[Example]] = {}
    for place, example in enumerate(examples):
        groups.setdefault(leader(place), []).append(example)
    return list(groups.values())


def _hold_out(groups: list[list[Example]], name_of: Callable[[Example], object]) -> Split:
    """Whole groups, in an order that looks random and is always the same."""
    count = sum(map(len, groups))
    wanted = min(max(round(count * _HELD_OUT_SHARE), 2), _MOST_HELD_OUT)
    trained: list[Example] = []
    held_out: list[Example] = []
    for group in sorted(groups, key=lambda group: _digest(name_of(group[0]))):
        has_room = len(held_out) < wanted and len(held_out) + len(group) <= count // 2
        (held_out if has_room else trained).extend(group)
    return trained, held_out


def _conversation(example: Example) -> Hashable:
    return example.request.messages


def _split(examples: Sequence[Example]) -> Split:
    """By chats if there are enough, else by what is learnt, else by whole conversations."""
    if len({example.group for example in examples}) >= _FEWEST_GROUPS:
        by_chat = _hold_out(_joined(examples, _chat_and_exchanges), lambda example: example.group)
        if by_chat[1]:
            return by_chat
    endings = set(map(_last_exchange, examples))
    groups = _joined(examples, lambda example: endings & {_exchange(example, place) for place in example.learnt})
    by_reply = _hold_out(groups, _conversation)
    if by_reply[1]:
        return by_reply
    return _hold_out(_joined(examples, lambda example: [_conversation(example)]), _conversation)


@dataclass(frozen=True, slots=True, kw_only=True)
class Lesson:
    """A model, and what it is to learn. The fields are described in docs/python.md."""

    options: ModelOptions
    examples: tuple[Example, ...]
    output: Path
    steps: int = 200
    compared: int = 0

    def __post_init__(self) -> None:
        if (
            distinct := len({example.request.messages for example in self.examples if not example.held_out})
        ) < FEWEST_EXAMPLES:
            raise RequestError(
                f"Training needs {FEWEST_EXAMPLES} different examples, and there are {distinct}. Add more."
            )
        if self.steps < 1:
            raise RequestError("Training takes at least one step.")

    @property
    def identity(self) -> str:
        """A stopped lesson goes on only with the same model and examples."""
        conversations = [(example.request.messages, example.request.tools) for example in self.examples]
        marks = [(sorted(example.skipped), example.held_out) for example in self.examples]
        # Stored lessons have no marks, and must keep their identity.
        marked = [marks] if any(skipped or held_out for skipped, held_out in marks) else []
        return _digest((self.options.model, self.options.bits, conversations, *marked))

    def split(self) -> Split:
        """Those to train on, and those to hold out: always the same ones, and never a copy of one on each side."""
        offered = [example for example in self.examples if not example.held_out]
        seen = set(map(_conversation, offered))
        given = [example for example in self.examples if example.held_out and _conversation(example) not in seen]
        if not given:
            return _split(offered)
        return offered, sorted(given, key=lambda example: _digest(_conversation(example)))[:_MOST_HELD_OUT]
