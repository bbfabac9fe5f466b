"""Reading JSON Schemas, and checking values against them."""

import json
from collections.abc import Mapping
from typing import Any

from ..errors import AppError


def parse(text: str) -> dict[str, Any]:
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise AppError(f"The schema is not valid JSON ({error}). Correct it.") from None
    if not isinstance(schema, dict):
        raise AppError('A JSON Schema must be an object, such as {"type": "object"}.')
    return schema


def problem(value: Any, schema: Mapping[str, Any]) -> str | None:
    """Why a value does not fit. Raises AppError if it is the schema that is wrong."""
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # With a registry of its own, a $ref to an address is not fetched.
        jsonschema.validate(value, schema, registry=Registry())
    except jsonschema.ValidationError as error:
        return f"{error.message[:200]}{f' at {error.json_path}' * bool(error.path)}"
    except (jsonschema.SchemaError, Unresolvable, RecursionError) as error:
        raise AppError(f"The schema is not valid: {str(error).splitlines()[0][:200]}.") from None
    return None


def fault(text: str, schema: Mapping[str, Any]) -> str | None:
    """`problem`, for a reply's text."""
    try:
        return problem(json.loads(text), schema)
    except (ValueError, RecursionError):
        return "not JSON"
