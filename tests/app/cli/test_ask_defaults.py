"""What `ask` and `run` start from, and their thinking budget and loop guard."""

import io
import json
import shutil
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import pytest

import tiny
from circling import BEFORE, CIRCLE, WAY_OUT
from cutaway.cli import app
from cutaway.settings import built_in_presets
from cutaway_engine import Engine, Sampling

LETTERS = ",".join(f"{token}:{bias}" for token, bias in tiny.LETTERS.items())


def command(name, model, *arguments, stdin=""):
    """In this process, where the model's draws can be led."""
    piped = io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin.encode())))
    with patch("sys.stdin", piped), redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        app(list(map(str, [name, "--model", model, *arguments])), standalone_mode=False)
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())


def run(model, **fields):
    body = {"messages": [{"role": "user", "content": "Go"}]} | fields
    return json.loads(command("run", model, stdin=json.dumps(body)).stdout)


def test_ask_starts_from_the_publishers_values_and_run_does_not(tiny_model, tmp_path, monkeypatch):
    published = shutil.copytree(tiny_model(), tmp_path / "published")
    (published / "generation_config.json").write_text('{"temperature": 0.6, "presence_penalty": 1.5}')
    asked = []
    generate = Engine.generate
    monkeypatch.setattr(Engine, "generate", lambda self, request: asked.append(request) or generate(self, request))
    for model, *options in [
        [published],
        [published, "--top-k", 3],
        [published, "--temperature", 0],
        [tiny_model()],
    ]:
        command("ask", model, "Go", "--max-tokens", 1, *options)
    run(published, max_tokens=1)
    balanced = built_in_presets()["Balanced"]
    theirs = Sampling(temperature=0.6, presence_penalty=1.5)
    expected = [theirs, replace(theirs, top_k=3), replace(balanced, temperature=0), balanced, Sampling()]
    assert [request.sampling for request in asked] == expected
    assert (asked[-1].escape_loops, asked[-1].thinking_budget) == (False, None)


@pytest.mark.parametrize(("options", "budget"), [([], 20), (["--thinking-budget", 4], 4)])
def test_thinking_leaves_ask_room_to_answer(tiny_model, options, budget):
    model = tiny_model("llama", "opens thinking")
    result = command("ask", model, "Why?", "--max-tokens", 30, "--logit-bias", LETTERS, *options)
    thought, notice, *_ = result.stderr.splitlines()
    assert len(thought) == budget and result.stdout.strip().isalpha()
    assert notice.startswith("Thinking was cut short at its budget")


def test_ask_steers_what_it_prints_and_whole_answers_leave_the_repeat_out(start, tiny_model, lead):
    model = tiny_model()
    lead(start(model))
    greedy = ["Go", "--temperature", 0, "--max-tokens", 400]
    printed = command("ask", model, *greedy, "--stats")
    assert printed.stdout.endswith(f"{WAY_OUT}\n") and len(printed.stdout) > len(BEFORE + WAY_OUT) + 1
    assert str(len(printed.stdout)) in printed.stderr  # a token for each character: none was taken back
    assert json.loads(command("ask", model, *greedy, "--json").stdout)["text"] == BEFORE + WAY_OUT
    assert command("ask", model, *greedy, "--no-escape-loops").stdout == CIRCLE[:400] + "\n"
    [choice] = run(model, temperature=0, escape_loops=True, logprobs=True)["choices"]
    spelt = "".join(entry["token"] for entry in choice["logprobs"]["content"][:-1])
    assert choice["message"]["content"] == spelt == BEFORE + WAY_OUT


def test_ask_says_when_it_ends_a_reply_that_keeps_looping(start, tiny_model, lead):
    lead(start(tiny_model()), stubborn=True)
    assert "The reply was ended" in command("ask", tiny_model(), "Go", "--temperature", 0).stderr
