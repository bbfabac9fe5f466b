"""Ollama's protocol through its own client, and the choice among models."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import ollama
import openai
import pytest

import seeing
import tiny
from cutaway.api.host import Host
from cutaway.api.server import ApiServer, api_key
from cutaway.storage import paths
from cutaway_engine import ModelOptions
from support import ENCODER, resident

HELLO = [{"role": "user", "content": "Add 2 and 3."}]
LETTERS = {"logit_bias": tiny.LETTERS, "temperature": 0}


@pytest.fixture
def connect():
    servers = []

    def connect(engine, **host):
        servers.append(server := ApiServer(0, needs_key=False))
        server.start(Host(engine, lambda: engine.info.model, lambda: ENCODER, **host))
        return ollama.Client(server.url.removesuffix("/v1"))

    yield connect
    for server in servers:
        server.close()


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def test_two_turns_with_a_tool(connect, start, tiny_model, script):
    engine = start(tiny_model(template="agent"), bits=None)
    client = connect(engine)
    script(
        engine,
        '<think>Sum.</think><tool_call>{"name": "add", "arguments": {"a": 2, "b": 3}}</tool_call>',
        "It is 5.",
    )
    first = client.chat("llama3:latest", HELLO, tools=[add], think=True)
    [call] = first.message.tool_calls
    assert (first.message.thinking, call.function.arguments, first.done_reason) == (
        "Sum.",
        {"a": 2, "b": 3},
        "stop",
    )
    result = {"role": "tool", "tool_name": "add", "content": str(add(**call.function.arguments))}
    *parts, last = client.chat("llama3", [*HELLO, first.message, result], tools=[add], think=True, stream=True)
    assert "".join(part.message.content for part in parts) == "It is 5." and not parts[-1].done
    assert last.done and last.eval_count == 9 and last.prompt_eval_count > first.prompt_eval_count
    assert "Add two numbers." in resident(engine)[1]


def test_generate_format_pictures_and_models(connect, start, tmp_path):
    engine = start(seeing.build(tmp_path / "seer", "idefics3"), bits=None)
    client = connect(engine)
    schema = {
        "type": "object",
        "properties": {"n": {"enum": [1]}},
        "required": ["n"],
        "additionalProperties": False,
    }
    plain = client.generate("any", "What?", system="Be brief.", format=schema)
    assert json.loads(plain.response) == {"n": 1}
    shown = client.generate(
        "any",
        "What?",
        system="Be brief.",
        images=[seeing.two_pictures()[0].data],
        options={"num_predict": 2} | LETTERS,
    )
    assert (len(shown.response), shown.done_reason) == (
        2,
        "length",
    ) and shown.prompt_eval_count > plain.prompt_eval_count
    assert client.generate("any").done_reason == "load"
    assert [model.model for model in client.list().models] == [engine.info.model]
    assert (
        client.ps().models[0].context_length == engine.info.window and "vision" in client.show("any").capabilities
    )
    with pytest.raises(ollama.ResponseError, match="prompt is too long"):
        client.chat("any", [{"role": "user", "content": "word " * 50}], options={"num_ctx": 64})


def test_embed(connect, encoder):
    client = connect(encoder)
    vectors = client.embed("nomic-embed-text", ["A cat.", "Tax law"], dimensions=8).embeddings
    assert [len(vector) for vector in vectors] == [8, 8] and len(
        client.embeddings("any", "A cat.").embedding
    ) == 384


def install(models_dir, folder, name):
    shutil.copytree(folder, place := models_dir / "downloads" / name.replace("/", "--"))
    return place


def test_a_request_gets_the_installed_model_that_it_names_and_cuts_off_no_other(
    connect, start, tiny_model, tmp_path
):
    install(tmp_path / "models", tiny_model(seed=1), "tiny/other")
    (install(tmp_path / "models", tiny_model(), "tiny/broken") / "model.safetensors").write_bytes(b"")
    engine = start(tiny_model(), bits=None)
    own = engine.info.model
    client = connect(engine, switches=True, options=lambda: ModelOptions(model=own, bits=None))
    assert {own, "tiny/other"} <= {model.model for model in client.list().models}
    stream = client.chat(own, HELLO, stream=True, options={"num_predict": 300} | LETTERS)
    next(stream)
    with ThreadPoolExecutor() as pool:
        other = pool.submit(client.chat, "Tiny/Other:latest", HELLO, options={"num_predict": 1})
        assert list(stream)[-1].eval_count == 300
        assert other.result().model == engine.in_memory.model == "tiny/other"
    with pytest.raises(ollama.ResponseError, match="damaged"):
        client.generate("tiny/broken")
    assert [client.generate(name).model for name in ("nobody/knows", own, "other")] == [
        "tiny/other",
        own,
        "tiny/other",
    ]


def test_the_window_keeps_its_model_and_agents_caches_only_when_told(
    qtbot, open_window, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("CUTAWAY_MODELS", str(tmp_path / "models"))
    monkeypatch.setattr("cutaway_engine.cache.prefix_cache.SAVE_AFTER_IDLE_SECONDS", 0)
    monkeypatch.setattr("cutaway_engine.jobs.scheduler.UPKEEP_SECONDS", 0.05)
    install(tmp_path / "models", tiny_model(seed=1), "tiny/other")
    session = open_window(bits=None).session
    session.preferences.api_port = 0
    session.preferences.api = True

    def ask(model):
        with (
            closing(openai.OpenAI(base_url=session.serving.server.url, api_key=api_key())) as client,
            ThreadPoolExecutor() as pool,
        ):
            asking = pool.submit(client.chat.completions.create, model=model, messages=HELLO, max_tokens=2)
            qtbot.waitUntil(asking.done, timeout=30_000)
            return asking.result()

    def saved():
        return list(paths.cache_dir().glob("*/*.guest/index.json"))

    with pytest.raises(openai.ConflictError, match="never unloads it"):
        ask("tiny/other")
    assert ask("gpt-5").model == session.model.options.model
    qtbot.wait(200)
    assert not saved()
    session.preferences.api_disk_cache = True
    ask("gpt-5")
    qtbot.waitUntil(lambda: bool(saved()))
    session.preferences.api_disk_cache = False
    qtbot.waitUntil(lambda: not saved())
