"""Varied JSON Schemas, for the test and the benchmark of structured output."""


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


SHORT = {"type": "string", "maxLength": 8}
DIGIT = {"type": "integer", "minimum": -5, "maximum": 120}
SCHEMAS = [
    {"type": "boolean"},
    {"enum": ["red", "grün", "青", "<|close|>", 3, None]},
    {"type": "integer", "minimum": 10, "maximum": 99, "multipleOf": 7},
    {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
    {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"},
    {"type": "string", "format": "date"},
    {"type": "string", "minLength": 3, "maxLength": 5},
    record(name=SHORT, age=DIGIT),
    {"type": "array", "items": DIGIT, "minItems": 2, "maxItems": 4},
    {"type": "array", "prefixItems": [SHORT, {"type": "boolean"}], "items": False},
    {"anyOf": [record(kind={"const": "cat"}, lives=DIGIT), record(kind={"const": "dog"}, tricks=SHORT)]},
    {
        "$defs": {"node": record(next={"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]})},
        "$ref": "#/$defs/node",
    },
    record(
        inner=record(tags={"type": "array", "items": {"enum": ["a", "b"]}, "maxItems": 3}),
        note={"type": ["null", "boolean"]},
    ),
    record(a=DIGIT, b=SHORT) | {"required": ["a"]},
    {"allOf": [DIGIT, {"minimum": 100}]},
]
