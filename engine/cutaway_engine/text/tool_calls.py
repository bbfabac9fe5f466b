"""Tool calls as each model spells them, and a spelling of our own for models that have none."""

import json
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..request import ToolCall

Tools = Sequence[Mapping[str, Any]]
RECIPIENT = re.compile(r"\bto=(?:functions\.)?([\w.-]+)")  # in a Harmony header


def new_call_id() -> str:
    return secrets.token_hex(5)[:9]  # Mistral's templates take nine letters or digits, and nothing else


@dataclass(frozen=True, slots=True)
class CallFormat:
    """The markers around a model's tool call, and how to read what is between them."""

    opener: str  # empty where a header opens a call
    closer: str  # empty where the reply's end closes it
    parser: Callable[[str, Tools], Any]

    def parse(self, text: str, tools: Tools) -> list[ToolCall]:
        """A call that cannot be read comes back with its `error` set."""
        try:
            found = self.parser(text.strip(), tools)
            return [_call(entry) for entry in (found if isinstance(found, list) and found else [found])]
        except Exception as error:  # mlx-lm's parsers raise many kinds
            return [ToolCall(new_call_id(), "", text.strip(), error=str(error)[:200] or type(error).__name__)]


def _call(entry: Any) -> ToolCall:
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str) or not entry["name"]:
        raise ValueError("it names no tool")
    arguments = entry.get("arguments", entry.get("parameters")) or {}
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(arguments, dict):
        raise ValueError("its arguments are not an object")
    return ToolCall(new_call_id(), entry["name"], json.dumps(arguments, ensure_ascii=False, allow_nan=False))


def _parse_harmony(text: str, _: Tools) -> dict[str, Any]:
    header, arguments = text.partition("<|message|>")[::2]
    recipient = RECIPIENT.search(header)
    return {"name": recipient and recipient[1], "arguments": arguments.strip()}


HARMONY = CallFormat("", "", _parse_harmony)
PLAIN = CallFormat("<tool_call>", "</tool_call>", lambda text, _: json.loads(text))
REQUIRED = CallFormat("", "", PLAIN.parser)  # the whole answer is one call, held to `schema_of`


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


def own_format(tokenizer: Any, harmony: bool) -> CallFormat | None:
    if harmony:
        return HARMONY
    if not tokenizer.has_tool_calling:
        return None
    return CallFormat(tokenizer.tool_call_start, tokenizer.tool_call_end, tokenizer.tool_parser)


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
    return f"<tool_result>\n{text}\n</tool_result>"
