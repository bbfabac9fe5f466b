"""Which of a request's tools the model is offered, and what it is told beside the conversation."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from cutaway_engine import Message, RequestError

from .wire import Json

Verbosity = Literal["low", "medium", "high"]
_VERBOSITY = {"low": "Keep your answer short.", "high": "Answer in detail."}


def function_tool(name: str, description: str, parameters: Mapping[str, Any]) -> Json:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def name_of(tool: Mapping[str, Any]) -> str:
    return str(tool["function"].get("name")) if isinstance(tool.get("function"), dict) else ""


def only_tools(tools: Sequence[Json], names: Sequence[str]) -> tuple[Json, ...]:
    for name in names:
        if name not in map(name_of, tools):
            raise RequestError(f"tool_choice names “{name}”, which is not one of the tools.")
    return tuple(tool for tool in tools if name_of(tool) in names)


def unknown_tool(kind: str) -> RequestError:
    return RequestError(
        f"A tool of the type “{kind[:80]}” is not offered here. Leave it out, or declare it as a function with a schema."
    )


def without_search(searches: Sequence[str], offered: Sequence[Json]) -> str:
    """Agents ask for their maker's web search beside their own tools, and work without it. The model is told.

    A request with no other tool came for the search, and an answer would pass for its result.
    """
    if searches and not offered:
        raise unknown_tool(searches[0])
    return f"The tool {searches[0]} is not available, so you cannot search the web with it." if searches else ""


def told(verbosity: Verbosity | None) -> str:
    return _VERBOSITY.get(verbosity or "", "")


def conversation(messages: Iterable[Message], *notes: str) -> tuple[Message, ...]:
    """With `notes` at the end of the system prompt. One that is only a system prompt gets an empty question."""
    found = list(messages)
    lead = next((place for place, message in enumerate(found) if message.role != "system"), len(found))
    if found and lead == len(found):
        found.append(Message("user", ""))
    if note := "\n".join(filter(None, notes)):
        found.insert(lead, Message("system", note))
    return tuple(found)
