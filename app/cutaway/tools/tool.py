"""One tool, and checking a call against it."""

import json
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cutaway_engine import Picture, ToolCall

from ..documents.citations import Source
from ..errors import AppError
from ..text import schemas
from ..waiting import Cancel

Arguments = dict[str, Any]


class SignInError(AppError):
    """A server would answer if the person signed in to it."""

    def __init__(self, message: str, server: str) -> None:
        super().__init__(message)
        self.server = server


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A result that may have pictures."""

    text: str
    pictures: tuple[Picture, ...] = ()


@dataclass(frozen=True, slots=True)
class Headway:
    """How far a long call has come."""

    text: str
    fraction: float | None


@dataclass(slots=True, eq=False)
class Question:
    """What a server asks the person in mid-call: to fill in a form, or to open an address."""

    server: str
    text: str
    form: Mapping[str, Any]  # a flat JSON Schema
    url: str = ""
    answer: Arguments | None = None  # None declines
    answered: threading.Event = field(default_factory=threading.Event)

    def reply(self, answer: Arguments | None) -> None:
        """Only the first counts."""
        if not self.answered.is_set():
            self.answer = answer
            self.answered.set()


Report = Headway | Question
Outcome = str | list[Source] | Generator[Report, None, ToolResult]  # a generator reports as it goes


@dataclass(frozen=True, slots=True)
class Tool:
    """What a model is told of a tool, how it is run, and whether to ask first."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    run: Callable[[Arguments, Cancel], Outcome]
    question: Callable[[Arguments], str] | None = None  # what the user is asked before it runs
    permission: str = ""  # the name under which they may allow it for good; without one they are always asked
    aliases: tuple[str, ...] = ()  # what it is called when other servers come or go
    instructions: str = ""  # its server's, for the system prompt

    @property
    def names(self) -> set[str]:
        return {self.name, *self.aliases}

    @property
    def definition(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


def one_text(name: str, description: str, longest: int) -> dict[str, Any]:
    """The parameters of a tool that takes one string."""
    text = {"type": "string", "description": description, "maxLength": longest}
    return {"type": "object", "properties": {name: text}, "required": [name]}


def resolve(call: ToolCall, tools: Sequence[Tool]) -> tuple[Tool, Arguments]:
    """Raises AppError with what the model should be told."""
    if call.error:
        raise AppError(f"The call could not be read: {call.error}. Write it again in the format given.")
    if (tool := next((tool for tool in tools if tool.name == call.name), None)) is None:
        raise AppError(f"There is no tool called {call.name}. There are: {', '.join(tool.name for tool in tools)}.")
    arguments = json.loads(call.arguments)
    try:
        problem = schemas.problem(arguments, tool.parameters)
    except AppError:  # such as a pattern that only JavaScript reads: its server will check
        problem = None
    if problem:
        raise AppError(f"The arguments do not fit {call.name}: {problem}.")
    return tool, arguments
