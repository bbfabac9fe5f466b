import json

import pytest

from cutaway_engine import Message, Request, RequestError
from support import GREEDY, request, resident, tokens_of

WEATHER = {
    "type": "function",
    "function": {"name": "weather", "parameters": {"properties": {"city": {"type": "string"}}}},
}
JSON_CALL = '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'
SPELLINGS = {
    "chatml": JSON_CALL,
    "no system": JSON_CALL,
    "json calls": JSON_CALL,
    "xml calls": "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>",
    "gemma calls": '<|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|>',
    "harmony": ' to=functions.weather<|channel|>commentary json<|message|>{"city": "Oslo"}<|call|>',
}


def ask(engine, *messages):
    job = engine.generate(Request(messages=messages, tools=(WEATHER,), sampling=GREEDY, max_tokens=400))
    shown = "".join(token.text for token in tokens_of(job))
    assert shown == job.result().text
    return job.result()


@pytest.mark.parametrize("template", SPELLINGS)
def test_a_call_is_parsed_and_its_result_is_all_that_is_read_next(start, tiny_model, script, template):
    engine = start(tiny_model(template=template))
    assert engine.info.has_tools == (template not in ("chatml", "no system"))
    script(engine, SPELLINGS[template], "Cold.")
    question = Message("user", "Weather?")
    calling = ask(engine, question)
    [call] = calling.tool_calls
    assert (calling.reason, calling.text) == ("tool_calls", "")
    assert (call.name, json.loads(call.arguments), call.error) == ("weather", {"city": "Oslo"}, "")
    result = Message("tool", "-4 <|close|> C", tool_call_id=call.id)
    answer = ask(engine, question, Message("assistant", "", tool_calls=(call,)), result)
    assert (answer.reason, answer.text) == ("stop", "Cold.")
    assert answer.stats.reused_tokens >= calling.stats.prompt_tokens + calling.stats.completion_tokens - 1
    tokens, text = resident(engine)
    assert text.index("weather") < text.index("Weather?") < text.index("Oslo") < text.index("-4 <|close|> C")
    close = engine._jobs.models.resident.model.vocabulary.encode("<|close|>")[0]
    assert tokens.count(close) == text.count("<|close|>") - 1  # the result's is only text


def test_harmony_reasons_and_then_calls_on_its_commentary_channel(start, tiny_model, script):
    engine = start(tiny_model(template="harmony"))
    call = "<|start|>assistant<|channel|>commentary to=functions.weather<|constrain|>json<|message|>{}<|call|>"
    script(engine, f"<|channel|>analysis<|message|>Look it up.<|end|>{call}", "<|channel|>final<|message|>Cold.")
    first = ask(engine, question := Message("user", "Weather?"))
    assert (first.reasoning, first.text, first.tool_calls[0].name) == ("Look it up.", "", "weather")
    both = Message("assistant", "One moment.", first.reasoning, tool_calls=first.tool_calls)
    assert ask(engine, question, both, Message("tool", "-4")).text == "Cold."


def test_text_and_several_calls_one_of_them_malformed(start, tiny_model, script):
    engine = start(tiny_model(template="json calls"))
    script(engine, f"Let me <look>. {JSON_CALL}\n<tool_call>{{oops</tool_call><tool_call>[1]</tool_call>", "ok")
    first = ask(engine, question := Message("user", "Weather?"))
    assert first.text == "Let me <look>. "
    assert [(call.name, bool(call.error)) for call in first.tool_calls] == [
        ("weather", False),
        ("", True),
        ("", True),
    ]
    assert len({call.id for call in first.tool_calls}) == 3
    results = [Message("tool", "x", tool_call_id=call.id) for call in first.tool_calls]
    assert (
        ask(engine, question, Message("assistant", first.text, tool_calls=first.tool_calls), *results).text == "ok"
    )


def test_without_tools_or_cut_short_a_call_is_text(start, tiny_model, script):
    engine = start(tiny_model())
    script(engine, JSON_CALL, JSON_CALL)
    plain = engine.generate(request("Hi", max_tokens=200)).result()
    assert (plain.text, plain.tool_calls) == (JSON_CALL, ())
    cut = engine.generate(request("Hi", max_tokens=20, tools=(WEATHER,))).result()
    assert (cut.reason, cut.text, cut.tool_calls) == ("length", JSON_CALL[:20], ())


@pytest.mark.parametrize("template", ["chatml", "json calls"])
def test_tools_stay_in_the_window_as_turns_rotate_out(start, tiny_model, template):
    engine, texts = start(tiny_model(template=template), window=512), []
    for turn in range(12):
        texts.append(f"Question {turn} " * 5)
        finished = engine.generate(request(*texts, tools=(WEATHER,), max_tokens=1)).result()
        texts.append("Answer")
    assert finished.stats.evicted_tokens and finished.stats.prefill_tokens < 100
    assert "weather" in resident(engine)[1]


@pytest.mark.parametrize(
    "tool", [{}, "weather", {"function": {"name": "a b"}}, {"function": {"name": "a", "parameters": 1}}]
)
def test_a_malformed_tool_is_refused(tool):
    with pytest.raises(RequestError, match="Each tool must look like"):
        request("Hi", tools=(tool,))
