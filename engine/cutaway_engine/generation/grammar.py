"""From a JSON Schema to a grammar for llguidance. Whatever the grammar allows, the schema does too."""

import json
import re
from collections.abc import Mapping
from typing import Any

from llguidance import LLMatcher

from ..errors import RequestError
from ..text.tool_calls import Tools, schema_of

_LARGEST_SCHEMA = 200_000  # characters
_LARGEST_NUMBER = 2**53 - 1  # llguidance holds numbers as doubles
_BY_NAME = {"properties", "patternProperties", "$defs", "definitions"}
_INNER = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"}
_SHAPING = {"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "not", "if"}
_ALWAYS_MET = [("uniqueItems", False), *(("propertyNames", names) for names in (True, {}, {"type": "string"}))]
_BOUNDS = {"minimum": -1, "exclusiveMinimum": -1, "maximum": 1, "exclusiveMaximum": 1}
_LIKE_A_CONTROL_TOKEN = re.compile(r"<[^\s<>]+>|\[/?[A-Za-z_]+\]")


def unsupported(reason: str) -> RequestError:
    # Its advice is about options of its own, which would let invalid answers through.
    reason = " ".join(reason.partition("Enable ")[0].split())[:300].rstrip(".")
    return RequestError(f"This JSON Schema is not supported: {reason}. Remove or rewrite that part.")


def _inexact(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_inexact, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, int | float) and abs(value) > _LARGEST_NUMBER


def _narrowed(schema: Any, place: str) -> Any:
    """What people mean, in the form that llguidance can keep to."""
    if isinstance(schema, bool):
        return schema
    if isinstance(schema, list):
        return [_narrowed(entry, f"{place}/{index}") for index, entry in enumerate(schema)]
    if not isinstance(schema, Mapping) or not isinstance(schema.get("required", []), list):
        raise ValueError(
            f'{place} is not a schema such as {{"type": "string"}}, with any “required” as a list of names'
        )
    # x-guidance could tell llguidance to ignore what it cannot enforce.
    kept = {key: value for key, value in schema.items() if key != "x-guidance" and (key, value) not in _ALWAYS_MET}
    for key, value in kept.items():
        if key in _BY_NAME and isinstance(value, Mapping):
            kept[key] = {name: _narrowed(entry, f"{place}/{key}/{name}") for name, entry in value.items()}
        elif key in _INNER:
            kept[key] = _narrowed(value, f"{place}/{key}")
        elif key in _BOUNDS and isinstance(value, int | float) and value * _BOUNDS[key] > _LARGEST_NUMBER:
            kept[key] = _LARGEST_NUMBER * _BOUNDS[key]
        elif key in (*_BOUNDS, "enum", "const", "multipleOf") and _inexact(value):
            raise ValueError(f"{place}/{key} has a number beyond 2^53, which could be a string instead")
    if place == "#" and "properties" in kept and not kept.keys() & _SHAPING:
        kept["type"] = "object"
    return kept


def grammar_of(schema: Mapping[str, Any], *, lenient: bool = False) -> str:
    """Raises RequestError, naming the keyword, for a schema that could not be kept to in full.

    A `lenient` grammar passes over the keywords that it cannot enforce.
    """
    try:
        narrowed = _narrowed(schema, "#")
        if narrowed.keys() - {"title", "description", "$schema"} and not narrowed.keys() & _SHAPING:
            raise ValueError(
                'it has no “type”. An object is {"type": "object", "properties": {"name": {"type": "string"}}}'
            )
        # With free white space, a model can pad for ever.
        spacing = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        text = json.dumps(narrowed | {"x-guidance": spacing | {"lenient": lenient}}, allow_nan=False)
        if len(text) > _LARGEST_SCHEMA:
            raise ValueError(f"it is longer than {_LARGEST_SCHEMA:,} characters")
        # llguidance runs fixed text through the tokenizer, which would make a control token of its name.
        options = json.dumps({"no_forcing": bool(_LIKE_A_CONTROL_TOKEN.search(text))})
        grammar = LLMatcher.grammar_from_lark(f"%llguidance {options}\nstart: %json {text}")
        failed, messages = LLMatcher.validate_grammar_with_warnings(grammar)
        if failed:
            raise ValueError(
                re.sub(r"^at \d+\(\d+\): (failed to compile JSON schema: )?|\n\s*\d+ \|[\s\S]*", "", messages[0])
            )
    except (ValueError, TypeError, RecursionError) as error:
        raise unsupported(str(error)) from None
    return grammar


def grammar_of_calls(tools: Tools) -> str:
    """A call must come, so what cannot be enforced of a tool's arguments is left to the model."""

    def enforceable(tool: Mapping[str, Any]) -> Mapping[str, Any]:
        try:
            grammar_of(schema_of([tool]), lenient=True)
        except RequestError:
            return {"function": {"name": tool["function"]["name"], "parameters": {"additionalProperties": True}}}
        return tool

    return grammar_of(schema_of(list(map(enforceable, tools))), lenient=True)
