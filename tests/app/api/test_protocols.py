"""Each protocol, through its official client."""

import json
import threading

import anthropic
import httpx2
import numpy as np
import openai
import pydantic
import pytest
from PySide6.QtGui import QGuiApplication

import loopback
import seeing
import tiny
from crowd import KEY, served, serving
from cutaway.api.server import ApiServer, api_key
from cutaway.errors import AppError
from cutaway_engine import Message, Request
from support import resident

HELLO = [{"role": "user", "content": "Save a note."}]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
NOTE = {"text": "Buy milk, eggs and a large loaf of brown bread."}
CALL = f'<tool_call>{{"name": "save", "arguments": {json.dumps(NOTE)}}}</tool_call>'
LETTERS = {"logit_bias": tiny.LETTERS, "temperature": 0}
LONG = [*HELLO, {"role": "assistant", "content": "word " * 500}, *HELLO]


@pytest.fixture
def engine(start, tiny_model):
    return start(tiny_model(template="agent"), bits=None)


@pytest.fixture
def client(engine):
    with serving(engine, ["http://localhost:3000"]) as client:
        yield client


def test_a_tool_round_trip_with_anthropics_client(client, engine, script):
    script(engine, f"<think>A note.</think>Saving. {CALL}\n{CALL}", "Done.")
    tools = [{"name": "save", "input_schema": SCHEMA}, {"type": "web_search_20250305", "name": "web_search"}]

    def ask(messages, billed):
        system = [
            {"type": "text", "text": f"x-anthropic-billing-header: cch={billed};"},
            {"type": "text", "text": "Be brief."},
        ]
        return {
            "model": "any",
            "messages": messages,
            "system": system,
            "tools": tools,
            "thinking": {"type": "adaptive"},
        }

    with client.anthropic.messages.stream(**ask(HELLO, 1), max_tokens=500) as stream:
        deltas = [event.partial_json for event in stream if event.type == "input_json"]
        first = stream.get_final_message()
    assert [block.type for block in first.content] == ["thinking", "text", "tool_use", "tool_use"]
    assert (first.content[0].thinking, first.content[2].input, first.stop_reason) == ("A note.", NOTE, "tool_use")
    assert len(deltas) > 20
    assert client.anthropic.messages.count_tokens(**ask(HELLO, 2)).input_tokens == first.usage.input_tokens
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": "saved"}]}
        for call in first.content[2:]
    ]
    history = [*HELLO, {"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
    second = client.anthropic.messages.create(**ask(history, 3), max_tokens=500)
    anthropic.types.Message.model_validate(second.to_dict())
    assert (second.content[0].text, second.stop_reason) == ("Done.", "end_turn")
    assert second.usage.cache_read_input_tokens > first.usage.input_tokens
    prompt = resident(engine)[1]
    assert prompt.count("<result>saved") == 2 and "billing" not in prompt and "cannot search the web" in prompt


def test_stop_sequences_and_going_on_from_a_final_message(client, engine, script):
    script(engine, " two three", " two three", " four")
    messages = [*HELLO, {"role": "assistant", "content": "one"}]
    stopped = client.anthropic.messages.create(
        model="any", messages=messages, max_tokens=50, stop_sequences=["x", " th"]
    )
    assert (stopped.content[0].text, stopped.stop_reason, stopped.stop_sequence) == (" two", "stop_sequence", " th")
    assert (
        client.anthropic.messages.create(model="any", messages=messages, max_tokens=2).stop_reason == "max_tokens"
    )
    reply = client.chat.completions.create(
        model="any", messages=messages, extra_body={"continue_final_message": True}
    )
    assert reply.choices[0].message.content == " four" and "assistant\none four" in resident(engine)[1]


def test_a_tool_round_trip_with_the_responses_client(client, engine, script):
    patch = '<tool_call>{"name": "patch", "arguments": {"input": "+ a"}}</tool_call>'
    script(engine, f"<think>A note.</think>Saving.{CALL}{patch}", "Done.")
    tools = [
        {"type": "function", "name": "save", "parameters": SCHEMA},
        {"type": "custom", "name": "patch"},
        {"type": "web_search"},
    ]
    with client.responses.stream(model="any", input=HELLO, instructions="Be brief.", tools=tools) as stream:
        events = list(stream)
        first = stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    deltas = [event for event in events if event.type == "response.function_call_arguments.delta"]
    assert len(deltas) > 10 and json.loads(deltas[-1].snapshot) == NOTE
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call", "custom_tool_call"]
    assert (first.output_text, first.output[0].content[0].text, first.output[3].input) == (
        "Saving.",
        "A note.",
        "+ a",
    )
    outputs = [
        {"type": f"{call.type}_output", "call_id": call.call_id, "output": "saved"} for call in first.output[2:]
    ]
    history = [*HELLO, *(item.model_dump(exclude_none=True) for item in first.output), *outputs]
    second = client.responses.create(
        model="any", input=history, instructions="Be brief.", tools=tools[1:] + tools[:1]
    )
    assert (second.output_text, second.status) == ("Done.", "completed")
    assert resident(engine)[1].count("<result>saved") == 2


def test_responses_keep_to_a_schema_and_say_when_they_are_cut(client):
    class Answer(pydantic.BaseModel):
        ripe: bool

    assert isinstance(client.responses.parse(model="any", input="Ripe?", text_format=Answer).output_parsed, Answer)
    cut = client.responses.create(model="any", input="Go", max_output_tokens=3, extra_body=LETTERS)
    openai.types.responses.Response.model_validate(cut.to_dict())
    assert (cut.status, cut.incomplete_details.reason, cut.usage.output_tokens) == (
        "incomplete",
        "max_output_tokens",
        3,
    )


def test_completions_add_no_template_and_fill_gaps_where_the_model_can(client, engine, start, tiny_model):
    ask = {"model": "any", "prompt": "a<|open|>b", "max_tokens": 5, "logprobs": 2, **LETTERS}
    whole = client.completions.create(**ask)
    assert whole.usage.prompt_tokens == 3 and len(whole.choices[0].logprobs.top_logprobs[4]) == 2
    assert (
        "".join(chunk.choices[0].text for chunk in client.completions.create(**ask, stream=True))
        == whole.choices[0].text
    )
    with pytest.raises(openai.BadRequestError, match="cannot fill in the middle"):
        client.completions.create(**ask, suffix="z")
    with serving(coder := start(tiny_model(template="fills gaps"))) as other:
        other.completions.create(model="any", prompt="a", suffix="z", max_tokens=1)
        assert resident(coder)[1] == "<|fim_prefix|>a<|fim_suffix|>z<|fim_middle|>"


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_over_the_window_gets_each_protocols_error(client, stream):
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > \d+ maximum") as refusal:
        client.anthropic.messages.create(model="any", messages=LONG, max_tokens=5, stream=stream)
    assert refusal.value.body["error"]["type"] == "invalid_request_error"
    for create, ask in (
        (client.chat.completions.create, {"messages": LONG}),
        (
            client.chat.completions.create,
            {"messages": LONG, "extra_body": {"truncation": "disabled", "window": 512}},
        ),
        (client.responses.create, {"input": LONG}),
        (client.completions.create, {"prompt": "a" * 3000}),
    ):
        with pytest.raises(openai.BadRequestError) as refusal:
            create(model="any", stream=stream, **ask)
        assert refusal.value.code == "context_length_exceeded"
        assert "prompt is too long" in refusal.value.message


@pytest.mark.parametrize(
    "asks",
    [
        {"truncation": "auto"},
        {"window": 512},
        {"recall": True},
        {"messages": [HELLO[0] | {"pinned": True}, {"role": "assistant", "content": "Saved."}, *LONG]},
    ],
    ids=["truncation", "window", "recall", "pin"],
)
def test_a_chat_completion_rotates_when_it_asks_to(client, asks):
    ask = {"model": "any", "messages": LONG, "max_tokens": 1, "extra_body": asks}
    *_, last = client.chat.completions.create(**ask, stream=True, stream_options={"include_usage": True})
    assert client.chat.completions.create(**ask).stats["evicted_tokens"] == last.stats["evicted_tokens"] > 2500


def test_serve_can_rotate_for_every_request_and_run_always_does(cutaway, tiny_model):
    with served("--model", tiny_model(), "--rotate") as (url, _):
        client = openai.OpenAI(base_url=url, api_key=KEY)
        assert (
            client.chat.completions.create(model="any", messages=LONG, max_tokens=1).stats["evicted_tokens"] > 2500
        )
        assert client.responses.create(model="any", input=LONG, max_output_tokens=1).truncation == "auto"
        for truncation, complaint in (("disabled", "prompt is too long"), ("oldest", "must be auto or disabled")):
            with pytest.raises(openai.BadRequestError, match=complaint):
                client.chat.completions.create(model="any", messages=LONG, extra_body={"truncation": truncation})
    reply = cutaway("run", "--model", tiny_model(), stdin=json.dumps({"messages": LONG, "max_tokens": 1}).encode())
    assert json.loads(reply)["stats"]["evicted_tokens"] > 2500


def test_a_client_cannot_tell_how_far_it_has_guessed_the_persons_chat(client, engine):
    engine.generate(Request(messages=(Message("user", HELLO[0]["content"]),), max_tokens=1, chat="mine")).result()
    reply = client.chat.completions.create(model="any", messages=HELLO, max_tokens=1)
    assert (reply.usage.prompt_tokens_details.cached_tokens, reply.stats["reused_from"]) == (0, None)


def test_codex_is_told_inside_its_stream_and_a_reply_ends_with_the_window(client):
    *_, last = client.responses.create(
        model="any", input=LONG, stream=True, extra_headers={"originator": "codex_cli_rs"}
    )
    assert (last.type, last.response.error.code) == ("response.failed", "context_length_exceeded")
    full = client.anthropic.messages.create(
        model="any", messages=[{"role": "user", "content": "a" * 1980}], max_tokens=500, extra_body=LETTERS
    )
    assert (full.stop_reason, full.usage.input_tokens + full.usage.output_tokens) == (
        "model_context_window_exceeded",
        2048,
    )


def test_chat_completions_as_other_servers_clients_send_them(start, tiny_model, script):
    engine = start(tiny_model(template="opens thinking"))
    script(engine, *["Hi."] * 2)
    with serving(engine) as client:
        for switch in ({"reasoning_effort": "none"}, {"chat_template_kwargs": {"enable_thinking": False}}):
            reply = client.chat.completions.create(
                model="any", messages=HELLO, max_tokens=-1, stop="", extra_body={"top_k": -1} | switch
            )
            assert reply.choices[0].message.content == "Hi."


@pytest.mark.parametrize(
    "argument",
    [
        {"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "maxItems": 2},
        {"type": "string", "pattern": "(?<=a)b", "maxLength": 2},
        {
            "type": "object",
            "properties": {f"p{number}": {"type": "boolean"} for number in range(500)},
            "additionalProperties": False,
        },
    ],
)
def test_a_required_call_comes_whatever_its_schema(start, tiny_model, argument):
    parameters = {"type": "object", "properties": {"a": argument}, "required": ["a"]}
    with serving(start(tiny_model(template="json calls"))) as client:
        tools = [{"type": "function", "function": {"name": "save", "parameters": parameters}}]
        closers = {"92": 100, "60": 100}  # } and ]
        reply = client.chat.completions.create(
            model="any", messages=HELLO, tools=tools, tool_choice="required", logit_bias=closers, max_tokens=80
        )
    assert reply.choices[0].message.tool_calls[0].function.name == "save"


def test_shorter_embeddings_have_unit_norm_and_token_ids_are_explained(encoder):
    with serving(encoder) as client:
        [entry] = client.embeddings.create(model="any", input="A cat.", dimensions=64).data
        assert (len(entry.embedding), np.linalg.norm(entry.embedding)) == (64, pytest.approx(1))
        with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length"):
            client.embeddings.create(model="any", input=[[1, 2]])


def test_pictures_come_by_every_route_and_no_address_is_fetched(start, tmp_path):
    picture = seeing.noise()
    engine = start(seeing.build(tmp_path / "sees", "qwen3_5"), bits=None)
    source = {"type": "base64", "media_type": "image/png", "data": picture.data_url.partition(",")[2]}
    with serving(engine) as client, loopback.answering(picture.data) as site:

        def by_anthropic(source):
            content = [{"type": "image", "source": source}]
            return client.anthropic.messages.create(
                model="any", messages=[{"role": "user", "content": content}], max_tokens=1
            )

        def by_responses(url):
            content = [{"type": "input_image", "image_url": url}]
            return client.responses.create(
                model="any", input=[{"role": "user", "content": content}], max_output_tokens=1
            )

        def by_chat(url):
            content = [{"type": "image_url", "image_url": {"url": url}}]
            return client.chat.completions.create(
                model="any", messages=[{"role": "user", "content": content}], max_tokens=1
            )

        tokens = by_anthropic(source).usage.input_tokens
        assert (
            tokens
            == by_responses(picture.data_url).usage.input_tokens
            == by_chat(picture.data_url).usage.prompt_tokens
            > 60
        )
        for ask, address in (
            (by_anthropic, {"type": "url", "url": site.url}),
            (by_responses, site.url),
            (by_chat, site.url),
        ):
            with pytest.raises((anthropic.BadRequestError, openai.BadRequestError), match="fetches no address"):
                ask(address)
        assert not site.asked


def test_agents_that_take_turns_each_read_only_what_is_new(start, tiny_model):
    tools = [{"name": "save", "input_schema": SCHEMA}]
    histories = [list(HELLO) for _ in range(3)]  # helpers that begin alike
    with serving(start(tiny_model("qwen3_5", "agent"), bits=None)) as client:
        for step in range(4):
            for number, history in enumerate(histories):
                call = {"type": "tool_use", "id": f"t{step}", "name": "save", "input": {"text": str(number)}}
                result = {"type": "tool_result", "tool_use_id": f"t{step}", "content": "ok"}
                history += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
                usage = client.anthropic.messages.create(
                    model="any", system="rule " * 100, messages=history, tools=tools, max_tokens=2
                ).usage
                assert usage.input_tokens < 110 or (step, number) == (0, 0)


def test_an_allowed_origin_still_needs_the_key_and_the_host(client):
    page = {"Origin": "http://localhost:3000"}
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
    key = {"x-api-key": client.api_key}
    with httpx2.Client(base_url=client.server.url, trust_env=False) as http:
        for reply, status in (
            (http.options("messages", headers=page | asking), 200),
            (http.get("models", headers=page | key), 200),
            (unkeyed := http.post("messages", headers=page), 401),
        ):
            assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, page["Origin"])
        assert unkeyed.json()["error"]["type"] == "authentication_error" and unkeyed.json()["type"] == "error"
        for stranger in ({"Origin": "http://localhost:3001"}, page | {"Host": "example.invalid"}):
            assert http.get("models", headers=stranger | key).status_code == 403
    with pytest.raises(AppError, match="wildcard"):
        ApiServer(0, ["*"])


def test_settings_has_each_programs_command_and_lists_requests_without_their_text(qtbot, open_window):
    window = open_window()
    window.session.preferences.api_port = loopback.free_port()
    window.session.preferences.api = True
    page = window.show_settings("API").api
    url = window.session.serving.server.url
    for name, button in page.program.buttons.items():
        button.click()
        page.copy.click()
        assert (
            url.removesuffix("/v1") in page.recipe.toPlainText() and api_key() not in page.recipe.toPlainText()
        ), name
        assert api_key() in QGuiApplication.clipboard().text()

    def latest_row(count):
        client = openai.OpenAI(base_url=url, api_key=api_key())
        threading.Thread(
            target=lambda: client.responses.create(model="any", input="Secret", max_output_tokens=1)
        ).start()
        rows = page.requests
        qtbot.waitUntil(
            lambda: rows.topLevelItemCount() == count and rows.topLevelItem(0).text(6) == "Answered", timeout=30_000
        )
        return [rows.topLevelItem(0).text(column) for column in (1, 2, 3, 4, 7)]

    assert latest_row(1) == ["OpenAI/Python", "responses", "0", "25", ""]
    page.text.click()
    assert latest_row(2) == ["OpenAI/Python", "responses", "24", "1", "Secret"]


def test_a_file_reaches_the_prompt_and_an_address_is_refused(client):
    def counted(source):
        messages = [{"role": "user", "content": [{"type": "document", "source": source}]}]
        return client.anthropic.messages.count_tokens(model="any", messages=messages).input_tokens

    read = '<file name="The document.txt">\n[line 1]\nHello\n</file>'
    as_file = counted({"type": "base64", "media_type": "text/plain", "data": "SGVsbG8="})
    assert as_file == counted({"type": "text", "media_type": "text/plain", "data": read})
    with pytest.raises(anthropic.BadRequestError, match="fetches no address"):
        counted({"type": "url", "url": "https://example.invalid/a.pdf"})
