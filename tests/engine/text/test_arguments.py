import pytest

from cutaway_engine.text.arguments import spelt_out, typed

PLACE = {"type": "object", "properties": {"floor": {"type": "integer"}, "near": {"$ref": "#/$defs/Place"}}}


def optional(schema):
    return {"anyOf": [schema, {"type": "null"}]}


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        (optional({"type": "integer"}), "2", 2),
        (optional({"type": "integer"}), "None", None),
        ({"type": ["number", "null"]}, "2.5", 2.5),
        ({"type": "integer"}, "2.0", 2),
        ({"enum": [1, 2]}, "2", 2),
        ({"enum": ["1", "2"]}, "2", "2"),
        ({"type": "boolean"}, "True", True),
        ({"type": "string"}, "null", "null"),
        ({"type": "string"}, '{"a": 1}', '{"a": 1}'),
        (optional({"type": "string"}), "1.10", "1.10"),
        (optional({"type": "string"}), "null", None),
        ({"type": "array", "items": {"type": "integer"}}, "['1', 2]", [1, 2]),
        (optional({"$ref": "#/$defs/Place"}), '{"near": {"floor": "3"}}', {"near": {"floor": 3}}),
        ({"type": "integer"}, "many", "many"),
        ({}, "12", "12"),
    ],
)
def test_bare_text_takes_the_type_of_its_schema(schema, written, meant):
    root = {"type": "object", "properties": {"value": schema}, "$defs": {"Place": PLACE}}
    found = typed({"value": written}, root, root, is_bare=True)["value"]
    assert (found, type(found)) == (meant, type(meant))


def test_a_schema_that_refers_to_itself_is_spelt_out_to_a_depth():
    root = {
        "type": "object",
        "properties": {"place": optional({"$ref": "#/$defs/Place"})},
        "$defs": {"Place": PLACE},
    }
    place = spelt_out(root, root)["properties"]["place"]
    assert (place["type"], place["nullable"]) == ("object", True)
    assert place["properties"]["near"]["properties"]["floor"] == {"type": "integer"}
