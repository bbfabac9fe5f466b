"""What callers hand to the engine to train an adapter. Plain values, checked when they are made."""

import hashlib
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
    """A conversation that ends in a reply to be learnt."""

    request: Request  # its messages and tools
    label: str  # names it in an error, as “line 12” does
    group: str = ""  # examples of one group overlap, so they are held out together
    learns_all: bool = True  # the earlier replies too

    def __post_init__(self) -> None:
        last = self.request.messages[-1]
        if last.role != "assistant" or not last.content.strip() or last.tool_calls:
            raise RequestError("An example must end in the assistant's answer, in words.")
        if not any(message.role == "user" for message in self.request.messages):
            raise RequestError("An example needs a question before its answer.")
        if any(message.pictures for message in self.request.messages):
            raise RequestError("An example cannot hold pictures. Leave them out.")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()


@dataclass(frozen=True, slots=True, kw_only=True)
class Lesson:
    """A model, and what it is to learn. The fields are described in docs/python.md."""

    options: ModelOptions
    examples: tuple[Example, ...]
    output: Path
    steps: int = 200
    compared: int = 0

    def __post_init__(self) -> None:
        if (distinct := len({example.request.messages for example in self.examples})) < FEWEST_EXAMPLES:
            raise RequestError(
                f"Training needs {FEWEST_EXAMPLES} different examples, and there are {distinct}. Add more."
            )
        if self.steps < 1:
            raise RequestError("Training takes at least one step.")

    @property
    def identity(self) -> str:
        """A stopped lesson goes on only with the same model and examples."""
        conversations = [(example.request.messages, example.request.tools) for example in self.examples]
        return _digest((self.options.model, self.options.bits, conversations))

    def split(self) -> tuple[list[Example], list[Example]]:
        """Those to train on, and those to hold out: always the same ones, and never a copy of one on each side."""
        is_grouped = len({example.group for example in self.examples}) >= _FEWEST_GROUPS
        groups: dict[str, list[Example]] = {}
        for example in self.examples:
            groups.setdefault(_digest(example.group if is_grouped else example.request.messages), []).append(
                example
            )
        wanted = min(max(round(len(self.examples) * _HELD_OUT_SHARE), 2), _MOST_HELD_OUT)
        trained: list[Example] = []
        held_out: list[Example] = []
        for _, group in sorted(groups.items()):
            has_room = len(held_out) < wanted and len(held_out) + len(group) <= len(self.examples) // 2
            (held_out if has_room else trained).extend(group)
        return trained, held_out
