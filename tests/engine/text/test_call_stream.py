import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cutaway_engine.text.call_stream import CallStream
from cutaway_engine.text.tool_calls import PLAIN

PROPERTIES = {"lines": {"type": "array"}, "body": {"type": "string"}, "count": {"type": "integer"}}
TOOLS = [{"function": {"name": "save", "parameters": {"type": "object", "properties": PROPERTIES}}}]
LINES = ["a long first line of it", "and then a second one"]
SYNTAXES = {
    "json": lambda body: json.dumps({"name": "save", "arguments": {"lines": LINES, "body": body, "count": "7"}}),
    "named": lambda body: "save[ARGS]" + json.dumps({"lines": LINES, "body": body, "count": 7}, ensure_ascii=False),
    "xml": lambda body: (
        f"<function=save>\n<parameter=lines>\n{json.dumps(LINES)}\n</parameter>\n"
        f"<parameter=body>\n{body}\n</parameter>\n<parameter=count>\n7\n</parameter>\n</function>"
    ),
    "gemma": lambda body: (
        f'call:save{{lines:[<|"|>{LINES[0]}<|"|>,<|"|>{LINES[1]}<|"|>],body:<|"|>{body}<|"|>,count:7}}'
    ),
}


@pytest.mark.parametrize("syntax", SYNTAXES)
@settings(max_examples=15)
@given(body=st.text('ab "\\\n{}</é😀', min_size=60, max_size=90), step=st.integers(1, 5))
def test_the_parts_come_early_and_add_up_to_the_typed_arguments(syntax, body, step):
    text = SYNTAXES[syntax](body)
    stream = CallStream(PLAIN, TOOLS)
    early = [part for end in range(1, len(text), step) for part in stream.advance([], text[:end])]
    parts = [*early, *stream.advance([text], "")]
    [call] = stream.calls
    assert "".join(part.arguments for part in parts) == call.arguments
    assert json.loads(call.arguments) == {"lines": LINES, "body": body, "count": 7}
    assert {(part.id, part.name) for part in parts} == {(call.id, "save")}
    assert len(early) > 3
