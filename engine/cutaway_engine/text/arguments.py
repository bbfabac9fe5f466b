"""A tool's JSON Schema: giving a call's arguments their types, and spelling it out for templates that read little."""

import ast
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

Schema = Mapping[str, Any]
_DEEPEST = 12  # a schema may refer to itself
_COMBINERS = ("anyOf", "oneOf", "allOf")
_KINDS = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), "object")


def _target(reference: str, root: Schema) -> Any:
    found: Any = root
    for key in reference.split("/")[1:]:
        found = found.get(key) if isinstance(found, Mapping) else None
    return found


def _options(schema: Any, root: Schema, depth: int = 0) -> Iterator[dict[str, Any]]:
    """The schemas that a value may fit, with references followed, and one type to each."""
    if not isinstance(schema, Mapping) or depth > _DEEPEST:
        return
    own = {key: value for key, value in schema.items() if key not in ("$ref", *_COMBINERS)}
    inner = [entry for key in _COMBINERS if isinstance(schema.get(key), list) for entry in schema[key]]
    if "$ref" in schema:
        inner.append(_target(str(schema["$ref"]), root))
    if inner:
        yield from (option | own for entry in inner for option in _options(entry, root, depth + 1))
        return
    fixed = [own["const"]] if "const" in own else own.get("enum")
    kinds = own.get("type") or ([*map(_kind, fixed)] if isinstance(fixed, list) else [])
    for kind in dict.fromkeys(map(str, kinds if isinstance(kinds, list) else [kinds])):
        yield own | {"type": kind}


def _literal(text: str) -> Any:
    """JSON, or a value as Python prints it, which is how some templates show one. Anything else stays text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return json.loads(json.dumps(ast.literal_eval(text.strip())))
    return text


def _retyped(value: Any, kinds: set[str], is_bare: bool) -> Any:
    if isinstance(value, str):
        meant = _literal(value)
        if not kinds:
            return meant if is_bare and isinstance(meant, dict | list) else value
        # Where a string is one of the choices, bare text still cannot quote a null, a list or an object.
        fits = "string" not in kinds or (is_bare and _kind(meant) in {"null", "array", "object"} & kinds)
        value = meant if fits else value
    if isinstance(value, float) and value.is_integer() and "number" not in kinds and "integer" in kinds:
        return int(value)
    if _kind(value) in ("integer", "number") and kinds - {"null"} == {"string"}:
        return json.dumps(value)
    return value


def typed(value: Any, schema: Any, root: Schema, *, is_bare: bool = False, depth: int = 0) -> Any:
    """A value as the type that its schema asks for. `is_bare` if its syntax has no quotes, so all of it is text."""
    options = list(_options(schema, root))
    value = _retyped(value, {option["type"] for option in options}, is_bare and depth == 1)
    shape = next((option for option in options if option["type"] == _kind(value)), schema if depth == 0 else {})
    if depth > _DEEPEST:
        return value
    if isinstance(value, list):
        return [typed(item, shape.get("items"), root, depth=depth + 1) for item in value]
    if isinstance(value, dict):
        known = shape["properties"] if isinstance(shape.get("properties"), Mapping) else {}
        other = shape.get("additionalProperties")
        return {
            name: typed(item, known.get(name, other), root, is_bare=is_bare, depth=depth + 1)
            for name, item in value.items()
        }
    return value


def spelt_out(schema: Any, root: Schema, depth: int = 0) -> Any:
    """For a template that walks a schema by hand, and knows no references, unions or enums of numbers."""
    options = list(_options(schema, root))
    real = [option for option in options if option["type"] != "null"]
    if not real:
        return schema
    plain: dict[str, Any] = real[0] | ({"nullable": True} if len(real) < len(options) else {})
    notes = [f"May also be: {', '.join(option['type'] for option in real[1:])}."] if real[1:] else []
    if isinstance(plain.get("enum"), list) and plain["type"] != "string":
        notes.append(f"One of: {json.dumps(plain.pop('enum'))[1:-1]}.")
    if "enum" in plain and not isinstance(plain.get("default", ""), str):
        del plain["default"]
    if notes:
        plain["description"] = " ".join(filter(None, [str(plain.get("description") or ""), *notes]))
    if depth >= _DEEPEST // 3:
        return {key: value for key, value in plain.items() if key not in ("items", "properties")}
    if "items" in plain:
        plain["items"] = spelt_out(plain["items"], root, depth + 1)
    if isinstance(plain.get("properties"), Mapping):
        plain["properties"] = {name: spelt_out(part, root, depth + 1) for name, part in plain["properties"].items()}
    return plain


def stays_text(start: str, schema: Any, root: Schema) -> bool:
    """Whether an argument that begins so will be a string, however it ends."""
    kinds = {option["type"] for option in _options(schema, root)}
    return kinds <= {"string", "null"} and ("string" in kinds or not start.lstrip().startswith(("[", "{")))
