"""One tool, and checking a call against it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cutaway_engine import ToolCall

from ..documents.citations import Source
from ..errors import AppError
from ..text import schemas
from ..waiting import Cancel

Arguments = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Tool:
    """What a model is told of a tool, how it is run, and whether to ask first."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    run: Callable[[Arguments, Cancel], str | list[Source]]
    question: Callable[[Arguments], str] | None = None  # what the user is asked before it runs
    permission: str = ""  # the name under which they may allow it for good; without one they are always asked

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
