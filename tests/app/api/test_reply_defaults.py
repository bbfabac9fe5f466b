"""What a request starts from, and its thinking budget and loop guard, on every route."""

import json
from dataclasses import replace

import httpx2
import pytest

import tiny
from circling import BEFORE, WAY_OUT
from crowd import serving
from cutaway import catalogue
from cutaway_engine import Sampling

WHY = [{"role": "user", "content": "Why?"}]
BODIES = {
    "chat/completions": {"messages": WHY, "max_tokens": 30},
    "completions": {"prompt": "Why?", "max_tokens": 30},
    "messages": {"messages": WHY, "max_tokens": 30},
    "responses": {"input": "Why?", "max_output_tokens": 30},
}
LETTERS = {"logit_bias": tiny.LETTERS, "seed": 2}


def post(client, route, **fields):
    headers = {"Authorization": f"Bearer {client.api_key}"}
    return httpx2.post(f"{client.base_url}{route}", json=BODIES[route] | fields, headers=headers, timeout=120)


@pytest.fixture
def thinker(start, tiny_model):
    return start(tiny_model("llama", "opens thinking"))


def test_the_publishers_values_stand_until_a_control_is_named(thinker, monkeypatch):
    asked = []
    generate = thinker.generate
    monkeypatch.setattr(thinker, "generate", lambda request: asked.append(request) or generate(request))

    def sampling(route, **fields):
        assert post(client, route, **fields).status_code == 200
        return asked[-1].sampling

    with serving(thinker) as client:
        assert sampling("chat/completions") == Sampling()
        qwen = catalogue.find("mlx-community/Qwen3.5-9B-4bit")
        monkeypatch.setattr(catalogue, "find", lambda model: qwen)
        assert sampling("chat/completions") == sampling("responses") == qwen.thinking_sampling
        assert sampling("messages", thinking={"type": "adaptive"}) == qwen.thinking_sampling
        assert sampling("messages") == sampling("completions") == qwen.sampling
        for off in (
            {"thinking": False},
            {"reasoning_effort": "none"},
            {"response_format": {"type": "json_object"}},
        ):
            assert sampling("chat/completions", **off) == qwen.sampling
        assert sampling("messages", seed=3, temperature=None) == replace(qwen.sampling, seed=3)
        assert sampling("messages", temperature=0) == Sampling(temperature=0)
        assert sampling("responses", top_p=0.5) == Sampling(top_p=0.5)
    assert not any(request.escape_loops or request.thinking_budget is not None for request in asked)


def test_a_budget_brings_an_answer(thinker):
    anthropics = {"thinking": {"type": "enabled", "budget_tokens": 5}}
    with serving(thinker) as client:
        for budget in ({"thinking_budget": 5}, anthropics):
            reply = post(client, "chat/completions", **LETTERS, **budget).json()
            message = reply["choices"][0]["message"]
            assert len(message["reasoning_content"].strip()) == 5 and message["content"].isalpha()
            assert (reply["stats"]["reasoning_tokens"], reply["stats"]["thought_cut"]) == (5, "budget")
        thought, answer = post(client, "messages", **LETTERS, **anthropics).json()["content"]
        assert (len(thought["thinking"].strip()), answer["text"]) == (5, message["content"])
        response = post(client, "responses", **LETTERS, thinking_budget=5).json()
        assert response["output"][1]["content"][0]["text"] == message["content"]
        assert response["usage"]["output_tokens_details"] == {"reasoning_tokens": 5}


def test_a_bad_value_is_refused_by_name(thinker):
    bad = [("thinking_budget", value) for value in (-1, 1.5, "9", True)] + [("escape_loops", "false")]
    with serving(thinker) as client:
        refusals = [(name, post(client, route, **{name: value})) for route in BODIES for name, value in bad]
        for route in ("messages", "chat/completions"):
            refusals.append(
                ("budget_tokens", post(client, route, thinking={"type": "enabled", "budget_tokens": -1}))
            )
    for name, refusal in refusals:
        assert refusal.status_code == 400 and name in refusal.json()["error"]["message"]


def test_a_whole_answer_leaves_the_repeat_out_and_a_stream_steers_onward(start, tiny_model, lead):
    engine = start(tiny_model())
    lead(engine)
    guarded = {"escape_loops": True, "temperature": 0, "max_tokens": 900, "max_output_tokens": 900}
    escaped = BEFORE + WAY_OUT
    with serving(engine) as client:
        reply = post(client, "chat/completions", **guarded, n=2, logprobs=True).json()
        assert [choice["message"]["content"] for choice in reply["choices"]] == [escaped] * 2
        for choice in reply["choices"]:
            assert "".join(entry["token"] for entry in choice["logprobs"]["content"][:-1]) == escaped
        assert reply["stats"]["loops_escaped"] == 1 and reply["stats"]["rewound_tokens"] > 0
        [choice] = post(client, "completions", **guarded, logprobs=0).json()["choices"]
        assert choice["text"] == "".join(choice["logprobs"]["tokens"][:-1]) == escaped
        assert post(client, "messages", **guarded).json()["content"][0]["text"] == escaped
        assert post(client, "responses", **guarded).json()["output"][0]["content"][0]["text"] == escaped

        stream = post(client, "responses", **guarded, stream=True).text
    events = [json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data: ")]
    streamed = "".join(event.get("delta", "") for event in events)
    assert streamed.startswith(BEFORE) and streamed.endswith(WAY_OUT) and len(streamed) > len(escaped)
    assert events[-1]["response"]["usage"]["output_tokens"] == len(streamed) + 1
