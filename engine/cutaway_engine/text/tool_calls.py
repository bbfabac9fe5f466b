"""Tool calls as each model spells them, and a spelling of our own for models that have none."""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..request import ToolCall
from . import call_syntax
from .arguments import typed
from .call_syntax import Found

Tools = Sequence[Mapping[str, Any]]


def new_call_id() -> str:
    return secrets.token_hex(5)[:9]  # Mistral's templates take nine letters or digits, and nothing else


def schemas_by_name(tools: Tools) -> dict[str, Mapping[str, Any]]:
    return {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in tools}


def _call(name: Any, arguments: Any, tools: Tools, is_bare: bool) -> ToolCall:
    if not isinstance(name, str) or not name:
        raise ValueError("it names no tool")
    arguments = json.loads(arguments) if isinstance(arguments, str) and arguments else arguments or {}
    if not isinstance(arguments, dict):
        raise ValueError("its arguments are not an object")
    schema = schemas_by_name(tools).get(name, {})
    arguments = typed(arguments, schema, schema, is_bare=is_bare)
    return ToolCall(new_call_id(), name, json.dumps(arguments, ensure_ascii=False, allow_nan=False))


def _as_text(tools: Tools) -> Tools:
    """mlx-lm's parsers guess at types, and lose "007" doing so. Told that all is text, they leave that to us."""
    return [
        {"function": {"name": name, "parameters": {"properties": {key: {"type": "string"} for key in keys}}}}
        for name, schema in schemas_by_name(tools).items()
        for keys in [schema.get("properties") or ()]
    ]


@dataclass(frozen=True, slots=True)
class CallFormat:
    """The markers around a model's tool call, and how to read what is between them."""

    opener: str  # empty where a header opens a call, or nothing does
    closer: str  # empty where the reply's end closes it
    is_unmarked: bool = False  # a call is JSON in the answer, known only by the tool that it names
    parser: Callable[[str, Tools], Any] | None = None  # mlx-lm's, for a syntax that is not one of ours

    def beginnings(self, tools: Tools) -> list[str]:
        """How an unmarked call may begin."""
        heads = ('{"name": ', '{"name":', '{"type": "function", "name": ') if self.is_unmarked else ()
        return [head + json.dumps(name) for name in schemas_by_name(tools) for head in heads]

    def _readings(self, text: str, tools: Tools) -> Iterator[tuple[Callable[[], Found], bool]]:
        """Each way to read a call, and whether its values come as bare text."""
        yield partial(call_syntax.json_objects, text), False
        yield partial(call_syntax.xml_functions, text), True
        yield partial(call_syntax.gemma_calls, text), False
        if parser := self.parser:
            yield lambda: call_syntax.named_all(parser(text, _as_text(tools))), True
        if not text.startswith(("{", "<function=", "call:")):
            yield partial(call_syntax.name_then_json, text), False

    def parse(self, text: str, tools: Tools) -> list[ToolCall]:
        """The first reading that names the offered tools, or else any. With none, a call with its `error` set."""
        text = text.strip()
        readings = []
        errors = []
        for read, is_bare in self._readings(text, tools):
            try:
                calls = [_call(name, arguments, tools, is_bare) for name, arguments in read()]
            except Exception as error:  # mlx-lm's parsers raise many kinds
                errors.append(str(error)[:200] or type(error).__name__)
                continue
            if calls and all(call.name in schemas_by_name(tools) for call in calls):
                return calls
            readings += [calls] if calls else []
        cause = errors[0] if text.startswith(("{", "[")) else errors[-1]
        return readings[0] if readings else [ToolCall(new_call_id(), "", text, error=cause)]


HARMONY = CallFormat("", "")
PLAIN = CallFormat("<tool_call>", "</tool_call>")
REQUIRED = CallFormat("", "")  # the whole answer is one call, held to `schema_of`


def read_call(name: str, arguments: str) -> ToolCall:
    """A call from its name and its arguments as JSON. If they cannot be read, its `error` says why."""
    [call] = PLAIN.parse(json.dumps({"name": name, "arguments": arguments or "{}"}), ())
    return call


def _moved(schema: Any, place: str) -> Any:
    """A schema whose references still hold once it is inside another."""
    if isinstance(schema, Mapping):
        return {
            key: place + value[1:] if key == "$ref" and str(value).startswith("#") else _moved(value, place)
            for key, value in schema.items()
        }
    return [_moved(entry, place) for entry in schema] if isinstance(schema, list) else schema


def schema_of(tools: Tools) -> dict[str, Any]:
    """Any one call of these tools."""
    calls = []
    for index, function in enumerate(tool["function"] for tool in tools):
        arguments = {"type": "object", "additionalProperties": False, **(function.get("parameters") or {})}
        parts = {
            "name": {"const": function["name"]},
            "arguments": _moved(arguments, f"#/anyOf/{index}/properties/arguments"),
        }
        calls.append(
            {"type": "object", "properties": parts, "required": list(parts), "additionalProperties": False}
        )
    return {"anyOf": calls}


def plain_instructions(tools: Tools) -> str:
    listed = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
    example = plain_call({"name": "tool name", "arguments": {"parameter": "value"}})
    return (
        f"You can use these tools:\n{listed}\n"
        f"To use one, write this and wait for its result:\n{example}\nIf none is needed, just answer."
    )


def plain_call(function: Mapping[str, Any]) -> str:
    return f"{PLAIN.opener}{json.dumps(function, ensure_ascii=False)}{PLAIN.closer}"


def plain_result(text: str) -> str:
    """A model that was taught only to make calls takes a bare result for a new request, and calls again."""
    return f"<tool_result>\n{text}\n</tool_result>\nIf that is enough, tell me the answer in a sentence."
