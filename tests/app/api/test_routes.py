import json
import socket
import threading
from contextlib import closing

import httpx2
import numpy as np
import openai
import pydantic
import pytest
from PySide6.QtWidgets import QCheckBox

import loopback
import tiny
from crowd import KEY, crowd, served, serving
from cutaway.api import bodies
from cutaway.api.server import ApiServer, api_key
from cutaway.errors import AppError
from cutaway.protocols import chat_completions
from cutaway_engine import Finished, RequestError, Token
from driving import configure, say
from support import ENCODER, SMOL

HELLO = [{"role": "user", "content": "Name a fruit."}]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "add",
            "parameters": {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"]},
        },
    }
]
ENDLESS = {"max_tokens": 10**6, "logit_bias": tiny.LETTERS}


@pytest.fixture
def client(smol, encoder):
    with serving(smol) as client:
        yield client


def test_models_and_embeddings(client, encoder):
    assert [model.id for model in client.models.list()] == [SMOL, ENCODER]
    assert client.models.retrieve(SMOL).id == SMOL
    expected = encoder.embed(ENCODER, ["A cat.", "Tax law"]).result()
    for form in (openai.omit, "float"):
        reply = client.embeddings.create(
            model="text-embedding-3-small", input=["A cat.", "Tax law"], encoding_format=form
        )
        assert np.allclose(
            [entry.embedding for entry in reply.data], [expected.whole(0), expected.whole(1)], atol=1e-5
        )
        assert reply.usage.total_tokens == expected.tokens
    with pytest.raises(openai.NotFoundError, match="not on this machine"):
        client.embeddings.create(model="some/other", input="x")
    for wrong in ({"input": [[1, 2]]}, {"input": "x", "dimensions": 385}):
        with pytest.raises(openai.BadRequestError):
            client.embeddings.create(model="any", **wrong)


def test_a_stream_says_what_a_whole_reply_does(client):
    parts = [{"type": "text", "text": "Name"}, {"type": "text", "text": "ten fruits."}]
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    ask = {
        "model": "any",
        "messages": messages,
        "temperature": 0,
        "max_completion_tokens": 4,
        "logprobs": True,
        "top_logprobs": 2,
    }
    whole = client.chat.completions.create(**ask)
    *chunks, last = client.chat.completions.create(**ask, stream=True, stream_options={"include_usage": True})
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content != ""
    )
    streamed = [
        entry for chunk in chunks if chunk.choices[0].logprobs for entry in chunk.choices[0].logprobs.content
    ]
    assert [entry.token for entry in streamed] == [entry.token for entry in whole.choices[0].logprobs.content]
    assert len(streamed[0].top_logprobs) == 2 and chunks[0].choices[0].delta.role == "assistant"
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason == "length"
    assert (last.choices, last.usage.completion_tokens) == ([], 4)
    assert last.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens - 1


def test_structured_output_and_a_required_call(client):
    class Answer(pydantic.BaseModel):
        ripe: bool

    assert isinstance(
        client.chat.completions.parse(model="any", messages=HELLO, response_format=Answer)
        .choices[0]
        .message.parsed,
        Answer,
    )
    with pytest.raises(openai.BadRequestError, match="uniqueItems"):
        form = {
            "type": "json_schema",
            "json_schema": {"name": "x", "schema": {"type": "array", "uniqueItems": True}},
        }
        client.chat.completions.create(model="any", messages=HELLO, response_format=form, stream=True)
    choice = client.chat.completions.create(
        model="any", messages=HELLO, tools=TOOLS, tool_choice={"type": "function", "function": {"name": "add"}}
    ).choices[0]
    assert choice.finish_reason == "tool_calls" and json.loads(choice.message.tool_calls[0].function.arguments)[
        "a"
    ] in (1, 2)


def test_streamed_tool_calls_and_their_results(start, tiny_model, script):
    engine = start(tiny_model(template="json calls"))
    calls = "".join(f'<tool_call>{{"name": "add", "arguments": {{"a": {a}}}}}</tool_call>' for a in (1, 2))
    script(engine, calls, "Three.", "<tool_call>{oops</tool_call>")
    with serving(engine) as client:
        with client.chat.completions.stream(model="any", messages=HELLO, tools=TOOLS) as stream:
            deltas = [
                call
                for event in stream
                if event.type == "chunk"
                for call in event.chunk.choices[0].delta.tool_calls or ()
            ]
            choice = stream.get_final_completion().choices[0]
        assert [(call.index, call.function.arguments) for call in deltas] == [(0, '{"a": 1}'), (1, '{"a": 2}')]
        assert choice.finish_reason == "tool_calls" and all(call.id for call in deltas)
        results = [{"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in deltas]
        answer = client.chat.completions.create(
            model="any", messages=[*HELLO, choice.message, *results], tools=TOOLS
        )
        assert (
            answer.choices[0].message.content == "Three." and answer.usage.prompt_tokens_details.cached_tokens > 100
        )
        malformed = client.chat.completions.create(model="any", messages=HELLO, tools=TOOLS).choices[0]
        assert (malformed.finish_reason, malformed.message.content, malformed.message.tool_calls) == (
            "stop",
            "{oops",
            None,
        )


@pytest.mark.parametrize("stream", [True, False])
def test_generation_stops_when_the_client_hangs_up(qtbot, start, tiny_model, stream):
    with serving(start(tiny_model())) as client:
        body = json.dumps({"messages": HELLO, "stream": stream} | ENDLESS)
        head = f"Host: localhost\r\nAuthorization: Bearer {client.api_key}\r\nContent-Length: {len(body)}"
        with socket.create_connection(("127.0.0.1", client.server.port)) as connection:
            connection.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
            qtbot.waitUntil(lambda: any(isinstance(event, Token) for event in client.events), timeout=30_000)
        qtbot.waitUntil(lambda: client.events[-1] is None)
        assert isinstance(client.events[-2], Finished) and client.events[-2].reason == "cancelled"


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"headers": {"Authorization": ""}}, 401),
        ({"headers": {"Authorization": "Bearer wrong"}}, 401),
        ({"headers": {"Origin": "https://example.invalid"}}, 403),
        ({"headers": {"Origin": "null"}}, 403),
        ({"headers": {"Host": "localhost.example.invalid"}}, 403),
        ({"url": "/v1/other"}, 404),
        ({"method": "PUT"}, 405),
        ({"content": b"{"}, 400),
        ({"content": b"[]"}, 400),
        ({"content": json.dumps({"messages": HELLO, "temperature": "\ud800"})}, 400),
        ({"content": json.dumps({"messages": HELLO, "tools": [1], "tool_choice": {}})}, 400),
        ({"content": json.dumps({"messages": [{"role": "user", "content": "word " * 9000}], "stream": True})}, 400),
        ({"content": bytes(bodies.MAX_BODY_BYTES + 1)}, 413),
        ({"content": iter([bytes(10**6)] * 33)}, 413),
    ],
)
def test_refusals_have_openais_shape(client, change, status):
    headers = {"Authorization": f"Bearer {client.api_key}"} | change.get("headers", {})
    options = {"method": "POST", "url": "/v1/chat/completions", "content": json.dumps({"messages": HELLO})} | change
    with httpx2.Client(base_url=client.server.url.removesuffix("/v1"), trust_env=False) as http:
        reply = http.request(**options | {"headers": headers})
    assert reply.status_code == status and set(reply.json()["error"]) == {"message", "type", "param", "code"}
    assert not any(client.events)


def test_a_wrong_address_is_told_only_of_routes_that_work(client):
    with pytest.raises(openai.NotFoundError, match=r"/v1/responses,.*/api/chat") as refusal:
        client.get("/other", cast_to=object)
    assert "compact" not in refusal.value.message and "pull" not in refusal.value.message


def test_the_key_is_kept_privately_and_a_busy_port_is_named(home):
    assert api_key() == api_key() != api_key(renew=True)
    assert (home / "api-key").stat().st_mode & 0o077 == 0
    with closing(ApiServer(0)) as first, pytest.raises(AppError, match=f"Port {first.port} is in use"):
        ApiServer(first.port)


def test_the_serve_command_under_a_crowd(tiny_model):
    with served("--model", tiny_model(), "--bits", "full") as (url, _):
        outcomes = crowd(url, 4, logit_bias=tiny.LETTERS)
        assert openai.OpenAI(base_url=url, api_key=KEY).models.list().data[0].id == str(tiny_model())
    assert set(outcomes) == {"answered", "hung up"}


def test_the_window_serves_shows_the_work_and_goes_first(qtbot, open_window, home):
    window = open_window()
    assert window.session.serving.server is None
    configure(window)
    say(qtbot, window, "Warm this chat")
    window.session.preferences.api_port = loopback.free_port()
    dialog = window.show_settings("API")
    next(box for box in dialog.api.findChildren(QCheckBox) if box.text() == "Local API").click()
    assert window.session.serving.server.url in dialog.api.status.text()
    dialog.accept()
    client, ended = openai.OpenAI(base_url=window.session.serving.server.url, api_key=api_key(), max_retries=0), []

    def use_api():
        for number in range(10):
            client.chat.completions.create(
                model="any", messages=[{"role": "user", "content": str(number)}], max_tokens=1
            )
        try:
            client.chat.completions.create(model="any", messages=HELLO, **ENDLESS)
        except openai.APIStatusError as error:
            ended.append(error.status_code)

    threading.Thread(target=use_api, daemon=True).start()
    qtbot.waitUntil(
        lambda: "1 API request at" in window.panel.elsewhere.text(),
        timeout=60_000,
    )
    reply = say(qtbot, window, "Me first")
    assert (reply.status, reply.info.stats.reused_from, reply.info.stats.reread_tokens, ended) == (
        "length",
        "memory",
        0,
        [],
    )
    window.session.model.unload()
    qtbot.waitUntil(lambda: ended == [503] and not window.session.serving.live)
    threading.Thread(
        target=lambda: ended.append(client.chat.completions.create(model="any", messages=HELLO, max_tokens=1)),
        daemon=True,
    ).start()
    qtbot.waitUntil(lambda: len(ended) == 2 and window.session.model.phase == "ready", timeout=60_000)
    window.close()
    assert len(list(home.glob("caches/*/*/index.json"))) == 1  # the chat's, and none of the API's


def test_a_request_of_a_hundred_thousand_turns_is_refused_before_any_work():
    turns = [{"role": "user", "content": ""}, {"role": "assistant"}] * 100_000
    with pytest.raises(RequestError, match="50,000 messages"):
        chat_completions.read({"messages": turns})
