"""Each habit that real templates have, on a small template of our own."""

import json

import pytest

import tiny
from cutaway_engine import Message, Request, Sampling, ToolCall
from support import GREEDY

PROPERTIES = {
    "the-city": {"type": "string"},
    "days": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
    "level": {"type": "integer", "enum": [1, 2], "default": 1},
}
TOOLS = ({"type": "function", "function": {"name": "weather", "parameters": {"properties": PROPERTIES}}},)
ARGUMENTS = {"the-city": "007", "days": 2}
AS_JSON = json.dumps(ARGUMENTS)
QUESTION = Message("user", "Weather?")


def prompt(engine, *messages, **options):
    return "".join(piece.text for piece in engine.prompt(Request(messages=messages, **options)).result().pieces)


def answer(engine, *messages, **options):
    return engine.generate(Request(messages=messages, sampling=GREEDY, max_tokens=400, **options)).result()


def called(*ids, text=""):
    calls = tuple(ToolCall(name, "weather", AS_JSON) for name in ids)
    return [
        Message("assistant", text, tool_calls=calls),
        *(Message("tool", f"cold {n}", tool_call_id=n) for n in ids),
    ]


@pytest.mark.parametrize(
    ("template", "spelt"),
    [
        ("unmarked calls", f'{{"name": "weather", "parameters": {AS_JSON}}};' * 2),
        ("calls with ids", f"[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{AS_JSON}" * 2),
        (
            "own tags",
            "<my:call><function=weather><parameter=the-city>007</parameter><parameter=days>2</parameter></function>"
            "</my:call>" * 2,
        ),
        ("arguments as text", f"<calls>weather<sep>{AS_JSON}</calls>" * 2),
        ("described calls", "<|call list|>" + json.dumps([{"name": "weather", "arguments": ARGUMENTS}] * 2)),
        ("gemma calls", '<|tool_call>call:weather{the-city:<|"|>007<|"|>,days:2}<tool_call|>' * 2),
    ],
)
def test_text_and_two_calls_in_each_syntax(start, tiny_model, script, template, spelt):
    engine = start(tiny_model(template=template))
    assert engine.info.has_tools
    script(engine, f"Let me see.{spelt}")
    reply = answer(engine, QUESTION, tools=TOOLS)
    assert reply.text == "Let me see."
    assert [(call.name, call.parsed_arguments()) for call in reply.tool_calls] == [("weather", ARGUMENTS)] * 2
    shown = prompt(engine, QUESTION, *called("call_of_a_client", "another"), tools=TOOLS)
    assert shown.index("cold call_of_a_client") < shown.index("cold another")


CALL = json.dumps({"name": "weather", "arguments": ARGUMENTS})
IN_PYTHON = 'weather(the-city="007", days=2)'


@pytest.mark.parametrize(
    ("template", "spelt"),
    [
        ("shown calls", f"<tool_call>\n{CALL}\n</tool_call>\n<tool_call>\n{CALL}\n</tool_call>"),
        ("described calls", f"<|call list|>[{CALL}, {CALL}]"),
        ("python calls", f"<|tool_call_start|>[{IN_PYTHON}, {IN_PYTHON}]<|tool_call_end|>"),
    ],
)
@pytest.mark.parametrize("text", ["", "Let me see."])
def test_a_template_that_offers_tools_and_writes_no_call_still_shows_it(start, tiny_model, template, spelt, text):
    shown = prompt(start(tiny_model(template=template)), QUESTION, *called("a", "b", text=text), tools=TOOLS)
    assert f"assistant\n{text}{spelt}<|close|>" in shown


def test_json_that_names_no_tool_is_an_answer(start, tiny_model, script):
    engine = start(tiny_model(template="unmarked calls"))
    script(engine, '{"name": "Ana"}')
    assert answer(engine, QUESTION, tools=TOOLS).text == '{"name": "Ana"}'


def test_a_template_that_walks_schemas_is_shown_optional_types_and_enums(start, tiny_model):
    shown = prompt(start(tiny_model(template="walks schemas")), QUESTION, tools=TOOLS)
    assert "days: integer" in shown
    assert "level: integer One of: 1, 2." in shown


def test_text_before_a_call_stays_before_it(start, tiny_model):
    engine = start(tiny_model(template="text after results"))
    shown = prompt(engine, QUESTION, *called("a", text="Let me see."), tools=TOOLS)
    assert shown.index("Let me see.") < shown.index("call:weather")
    assert shown.endswith("cold a")


@pytest.mark.parametrize("architecture", ["qwen3", "qwen3_5", "gemma4"])
def test_each_round_of_calls_reads_only_its_result(start, tiny_model, script, architecture):
    engine = start(tiny_model(architecture, "agent"), speculate=False)
    call = '<think>Hm.</think><tool_call>{"name": "weather", "arguments": {}}</tool_call>'
    script(engine, *[call] * 6, "<think>So.</think>Cold.", "Bye.")
    messages = [QUESTION]
    replies = []
    for _ in range(7):
        replies.append(reply := answer(engine, *messages, tools=TOOLS))
        messages.append(Message("assistant", reply.text, reply.reasoning, tool_calls=reply.tool_calls))
        messages += [Message("tool", "cold", tool_call_id=made.id) for made in reply.tool_calls]
    assert {reply.stats.prefill_tokens for reply in replies[1:]} == {len("\nuser\ncold\nassistant\n") + 5}
    thanked = answer(engine, *messages, Message("user", "Thanks"), tools=TOOLS)
    assert thanked.stats.reused_tokens >= replies[0].stats.prompt_tokens - len("\n assistant\n")


@pytest.mark.parametrize("template", ["chatml", "system first", "drops later system", "system in question"])
def test_a_later_system_message_is_read_in_its_place(start, tiny_model, template):
    engine = start(tiny_model(template=template))
    rule = Message("system", "Be brief.")
    shown = prompt(engine, QUESTION, Message("assistant", "Cold."), rule, Message("user", "Why?"))
    assert shown.index("Cold.") < shown.index("Be brief.") < shown.index("Why?")
    assert shown.count("<|open|>user") == 2


def test_a_system_prompt_inside_the_first_question_outlives_it_unread(start, tiny_model):
    engine = start(tiny_model(template="system in question"), window=192)
    messages = [Message("system", "Be brief.")]
    for turn in range(12):
        messages.append(Message("user", f"Question {turn}"))
        asked = Request(messages=tuple(messages), sampling=Sampling(logit_bias=tiny.LETTERS), max_tokens=1)
        finished = engine.generate(asked).result()
        stats = finished.stats
        assert not turn or stats.prefill_tokens == len(f"a\nuser\nQuestion {turn}\nassistant\n") + 4
        messages.append(Message("assistant", finished.text))
    assert stats.evicted_tokens


@pytest.mark.parametrize(("template", "by_default"), [("opens thinking", True), ("thinks when asked", False)])
def test_thinking_follows_the_template_until_it_is_set(start, tiny_model, template, by_default):
    engine = start(tiny_model(template=template))
    assert (engine.info.can_think, engine.info.thinks_by_default) == (True, by_default)
    on, off = (prompt(engine, QUESTION, thinking=switch) for switch in (True, False))
    assert prompt(engine, QUESTION) == (on if by_default else off)
    assert prompt(engine, QUESTION, reasoning_effort="none") == off != on


@pytest.mark.parametrize(
    ("template", "given"),
    [
        ("any effort", {None: "medium", "none": "low", "high": "high", "max": "high"}),
        ("some efforts", {None: "xhigh", "minimal": "low", "medium": "medium", "high": "xhigh"}),
    ],
)
def test_a_model_gets_the_nearest_effort_that_it_takes(start, tiny_model, template, given):
    engine = start(tiny_model(template=template))
    for asked, taken in given.items():
        assert prompt(engine, QUESTION, reasoning_effort=asked).startswith(f"Effort: {taken}<")


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("bracket thoughts", "[THINK]Hm[/THINK]Yes"),
        ("channel thoughts", "<|channel>thought\nHm<channel|>Yes<channel|>"),
        ("channel thoughts", "<|channel><|channel>thought\nH<channel|>Y<|channel>thought\nm<channel|>es"),
        ("harmony", "<|channel|>final<|message|>Yes<|end|><|start|>assistant<|channel|>analysis<|message|>Hm"),
    ],
)
def test_no_marker_reaches_the_reader(start, tiny_model, script, template, said):
    engine = start(tiny_model(template=template))
    script(engine, said)
    reply = answer(engine, QUESTION)
    assert (reply.reasoning, reply.text) == ("Hm", "Yes")
