import json
from dataclasses import replace

import jsonschema
import numpy as np
import pytest

from cutaway_engine import Message, RequestError, Sampling, TooLongError
from schemas_to_keep import DIGIT, SCHEMAS, record
from support import on_engine, plain_logprobs, request, tokens_of

PERSON = record(age=DIGIT)


def test_every_sampled_reply_that_finishes_validates(start, tiny_model):
    """Random weights know nothing of JSON, so the constraint does all the work."""
    engine, finished = start(tiny_model()), 0
    for seed in range(14):
        for schema in SCHEMAS:
            sampling = Sampling(
                temperature=1.5, seed=seed, top_k=seed % 2 * 40, repetition_penalty=1 + seed % 3 / 10
            )
            reply = engine.generate(
                request("Go", schema=schema, sampling=sampling, max_tokens=150, stop=("a",))
            ).result()
            if reply.reason == "stop":
                finished += 1
                jsonschema.validate(json.loads(reply.text), schema, format_checker=jsonschema.FormatChecker())
    assert finished > 200


def test_a_real_model_keeps_to_a_schema_and_its_probabilities_are_its_own(smol):
    ask = request("Ana is 31. How old is she?", schema=PERSON, max_tokens=30, top_logprobs=1)
    job = smol.generate(ask)
    first = tokens_of(job)[0]
    assert json.loads(job.result().text) == {"age": 31}
    assert first.logprob.logprob < first.top_logprobs[0].logprob  # it would rather have written prose
    cut = smol.generate(replace(ask, max_tokens=3)).result()
    rest = smol.generate(
        replace(ask, messages=(*ask.messages, Message("assistant", cut.text)), resume=True)
    ).result()
    assert (cut.reason, json.loads(cut.text + rest.text)) == ("length", {"age": 31})
    with pytest.raises(RequestError, match="does not fit the schema"):
        smol.generate(replace(ask, messages=(*ask.messages, Message("assistant", "She is")), resume=True)).result()


@pytest.mark.parametrize(
    "schema",
    [
        *({"const": name} for name in ("<|im_end|>", "<filename>")),
        {"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1},
        {
            "properties": {"a": {"type": "array", "uniqueItems": False, "maxItems": 0}},
            "required": ["a"],
            "maxProperties": 1,
        },
    ],
)
def test_schemas_as_people_write_them(smol, schema):
    reply = smol.generate(request("Ana is 31. How old is she?", schema=schema, max_tokens=30)).result()
    jsonschema.validate(value := json.loads(reply.text), schema)
    assert isinstance(value, dict) == ("properties" in schema)


@pytest.mark.parametrize("template", ["harmony", "opens thinking", "always thinks", "none"])
def test_reasoning_stays_out_of_the_json(start, tiny_model, template):
    engine = start(tiny_model(template=template))
    closer = on_engine(engine, lambda loaded: loaded.model.vocabulary.encode("</think>"))[0]
    sampling = Sampling(seed=2, logit_bias={closer: 3, 257: 9})  # it would end in mid-thought, were it let
    reply = engine.generate(request("Go", schema=PERSON, sampling=sampling, max_tokens=500, thinking=True)).result()
    jsonschema.validate(json.loads(reply.text), PERSON)
    assert bool(reply.reasoning) == (template == "always thinks")


@pytest.mark.parametrize("template", ["chatml", "xml calls", "harmony"])
def test_a_required_call_always_fits_its_tool(start, tiny_model, template):
    nested = record(who={"$ref": "#/$defs/person"}) | {"$defs": {"person": PERSON}}
    tools = ({"function": {"name": "greet", "parameters": nested}}, {"function": {"name": "wait"}})
    engine, called = start(tiny_model(template=template)), set()
    for seed in range(8):
        reply = engine.generate(
            request("Go", tools=tools, must_call=True, sampling=Sampling(temperature=9, seed=seed), max_tokens=99)
        ).result()
        [call] = reply.tool_calls
        assert (reply.reason, reply.text) == ("tool_calls", "")
        jsonschema.validate(json.loads(call.arguments), nested if call.name == "greet" else {"const": {}})
        called.add(call.name)
    assert called == {"greet", "wait"}


def test_with_tools_and_a_schema_a_reply_is_a_call_or_fits(start, tiny_model):
    engine = start(tiny_model(template="json calls"))
    opener = on_engine(engine, lambda loaded: loaded.model.vocabulary.encode("<tool_call>"))[0]
    for bias in (-100, 100):
        sampling = Sampling(temperature=0, logit_bias={opener: bias, 257: 50})
        job = engine.generate(
            request("Go", tools=({"function": {"name": "a"}},), schema=PERSON, sampling=sampling, max_tokens=30)
        )
        assert (tokens_of(job)[0].id == opener) == (bias > 0)
        assert bias > 0 or "age" in json.loads(job.result().text)


@pytest.mark.parametrize(
    ("schema", "name"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"type": "array", "uniqueItems": True, "x-guidance": {"lenient": True}}, "uniqueItems"),
        (record(a={"not": {"type": "null"}}), "not"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "oneOf"),
        ({"type": "string", "format": "colour"}, "colour"),
        ({"enum": [2**60 + 1]}, "enum"),
        ({"name": "string"}, "no “type”"),
        (record(a="string"), "properties/a"),
        ({"type": "text"}, "text"),
        ({"$ref": "#/$defs/missing"}, "missing"),
    ],
)
def test_an_unsupported_schema_is_refused_by_name(smol, schema, name):
    for job in (smol.check_schema(schema), smol.generate(request("Go", schema=schema))):
        with pytest.raises(RequestError, match=f"not supported: .*{name}"):
            job.result()


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5", "gemma4"])
def test_choices_are_weighed_as_a_plain_pass_would(start, tiny_model, architecture):
    engine, shared = start(tiny_model(architecture)), "Pick one of these. " * 5
    choices = ["a", "ab", "abc", "abd", "x" * 40, "é"]
    for turn, text in enumerate(("first", "second")):
        ask = request(text, system=shared, chat="decisions")
        weighed = engine.weigh(ask, choices).result()
        prompt = [token for piece in engine.prompt(ask).result().pieces for token in piece.ids]
        plain = []
        for choice in choices:
            ids = [token for piece in engine.tokenize(choice).result().pieces for token in piece.ids]
            plain.append(
                plain_logprobs(engine, prompt + ids)[np.arange(len(ids)) + len(prompt) - 1, ids].astype(float).sum()
            )
        a, ab, abc, abd = np.exp(plain[:4])
        assert weighed.logprobs == pytest.approx([np.log(a - ab), np.log(ab - abc - abd), *plain[2:]], abs=5e-3)
        assert weighed.prefill_tokens == len(prompt) if turn == 0 else weighed.prefill_tokens < len(shared) / 2
    with pytest.raises(TooLongError, match="A choice is 3,000 tokens"):
        engine.weigh(ask, ["a", "b" * 3000]).result()
    with pytest.raises(RequestError, match="must all differ"):
        engine.weigh(ask, ["a", "a"]).result()
