"""Whatever a request holds reaches the model, is obeyed, or is refused by name."""

import json
from contextlib import closing

import anthropic
import httpx2
import openai
import pytest

import tiny
from crowd import serving
from cutaway.api.host import Host
from cutaway.api.server import ApiServer
from cutaway.protocols import chat_completions, messages, ollama, responses
from cutaway.protocols.responses import memory
from cutaway_engine import RequestError
from driving import files_holding
from support import resident

HELLO = [{"role": "user", "content": "Save a note."}]
SCHEMA = {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"], "additionalProperties": False}
SAVE = {"type": "function", "name": "save", "parameters": SCHEMA}
LETTERS = {"logit_bias": tiny.LETTERS, "temperature": 0}
READ = {
    "chat": lambda body: chat_completions.read({"messages": HELLO} | body),
    "messages": lambda body: messages.read({"messages": HELLO} | body),
    "responses": lambda body: responses.read(responses.ResponseMemory(), {"input": HELLO} | body),
    "ollama": lambda body: ollama.read_chat({"messages": HELLO} | body),
}


def call(n):
    return f'<tool_call>{{"name": "save", "arguments": {{"n": {n}}}}}</tool_call>'


@pytest.fixture
def engine(start, tiny_model):
    return start(tiny_model(template="agent"), bits=None)


@pytest.fixture
def client(engine):
    with serving(engine) as client:
        yield client


@pytest.mark.parametrize(
    ("protocol", "body", "named"),
    [
        ("chat", {"web_search_options": {}}, "web_search_options"),
        ("chat", {"max_tokens": 3, "max_output_tokens": 1}, "max_output_tokens"),
        ("responses", {"prompt": {"id": "p"}}, "prompt"),
        ("chat", {"modalities": ["text", "audio"]}, "modalities"),
        ("chat", {"temprature": 0}, "Did you mean temperature"),
        ("chat", {"mirostat": 2}, "mirostat"),
        ("chat", {"chat_template_kwargs": {"persona": "x"}}, "persona"),
        ("chat", {"tools": [{"type": "custom", "custom": {"name": "x"}}]}, "custom"),
        ("responses", {"max_tokens": 5}, "max_tokens"),
        ("responses", {"background": True}, "background"),
        ("responses", {"tools": [SAVE, {"type": "shell"}]}, "shell"),
        ("responses", {"tools": [{"type": "apply_patch"}]}, "apply_patch"),
        ("responses", {"tools": [{"type": "web_search"}]}, "web_search"),
        ("responses", {"input": [*HELLO, {"type": "compaction", "encrypted_content": "x"}]}, "compaction"),
        ("responses", {"input": [{"role": "user", "content": [{"type": "input_video"}]}]}, "input_video"),
        ("messages", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "bash_20250124"),
        ("messages", {"mcp_servers": [{"url": "x"}]}, "mcp_servers"),
        ("messages", {"context_management": {"edits": [{"type": "compact_20260112"}]}}, "compact_20260112"),
        (
            "messages",
            {"messages": [{"role": "user", "content": [{"type": "container_upload"}]}]},
            "container_upload",
        ),
        ("ollama", {"options": {"typical_p": 0.5}}, "typical_p"),
        ("ollama", {"template": "{{ .Prompt }}"}, "template"),
    ],
)
def test_it_is_refused_by_name(protocol, body, named):
    with pytest.raises(RequestError, match=named):
        READ[protocol](body).request()


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        (
            "chat",
            {
                "user": "a",
                "store": True,
                "prompt_cache_key": "b",
                "modalities": ["text"],
                "mirostat": 0,
                "top_a": 0,
            },
        ),
        (
            "responses",
            {"background": False, "include": ["reasoning.encrypted_content"], "client_metadata": {"a": 1}},
        ),
        (
            "messages",
            {"metadata": {"a": 1}, "context_management": {"edits": [{"type": "clear_thinking_20251015"}]}},
        ),
        ("chat", {"max_tokens": 4096, "n_predict": 4096}),
        ("ollama", {"keep_alive": "5m", "tools": [], "options": {"num_gpu": 3, "mirostat_tau": 5, "seed": -1}}),
    ],
)
def test_what_cannot_change_the_answer_changes_nothing(protocol, body):
    plain, given = (READ[protocol](fields).request() for fields in ({}, body))
    assert (given.messages, given.sampling, given.tools) == (plain.messages, plain.sampling, ())


def test_it_reaches_the_model(client, engine):
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
    given = [
        {"type": "additional_tools", "role": "developer", "tools": [SAVE]},
        {
            "type": "agent_message",
            "author": "/root",
            "content": [{"type": "input_text", "text": "Find the numbat."}],
        },
    ]
    tools = [{"type": "custom", "name": "patch", "format": grammar}, {"type": "web_search"}]
    client.responses.create(model="any", input=given, tools=tools, text={"verbosity": "low"}, max_output_tokens=1)
    prompt = resident(engine)[1]
    assert all(text in prompt for text in ("save", "/root", "numbat", "start: PATCH", "web_search is not", "short"))


def test_responses_are_remembered_within_a_bound_unless_told_not_to_be(
    client, engine, script, monkeypatch, tmp_path
):
    script(engine, "Quokka.", "Two.", "Three.", "Four.", "Five.")
    create = client.responses.create
    first = create(model="any", input="Numbat?", instructions="Be brief.")
    second = list(create(model="any", input="And?", previous_response_id=first.id, stream=True))[-1].response
    assert "Numbat?" in (prompt := resident(engine)[1]) and "Quokka." in prompt and "Be brief." not in prompt
    assert client.responses.retrieve(second.id).output_text == "Two." and second.previous_response_id == first.id
    assert [item.role for item in client.responses.input_items.list(second.id, limit=2)] == [
        "user",
        "assistant",
        "user",
    ]
    client.responses.delete(first.id)
    third = create(
        model="any", input=[*HELLO, {"type": "item_reference", "id": second.output[0].id}, *HELLO], store=False
    )
    assert "Two." in resident(engine)[1] and files_holding(tmp_path, "Numbat") == []
    monkeypatch.setattr(memory, "MOST_RESPONSES", 1)
    create(model="any", input="Four?")
    for gone in (first, second, third):
        with pytest.raises(openai.BadRequestError, match="whole conversation"):
            create(model="any", input="And?", previous_response_id=gone.id)


def test_one_call_at_a_time(client, engine, script):
    listed = (
        '<tool_call>[{"name": "save", "arguments": {"n": 1}}, {"name": "save", "arguments": {"n": 2}}]</tool_call>'
    )
    script(engine, call(1) + call(2), listed, call(1) + call(2))
    tools = [{"type": "function", "function": SAVE}]
    choice = client.chat.completions.create(
        model="any", messages=HELLO, tools=tools, parallel_tool_calls=False
    ).choices[0]
    assert (len(choice.message.tool_calls), choice.finish_reason) == (1, "tool_calls")
    assert (
        len(client.responses.create(model="any", input=HELLO, tools=[SAVE], parallel_tool_calls=False).output) == 1
    )
    reply = client.anthropic.messages.create(
        model="any",
        messages=HELLO,
        max_tokens=500,
        tools=[{"name": "save", "input_schema": SCHEMA}],
        tool_choice={"type": "auto", "disable_parallel_tool_use": True},
    )
    assert [block.input for block in reply.content] == [{"n": 1}]


def test_a_strict_call_that_does_not_fit_is_written_again_and_never_sent(client, engine, script):
    script(engine, call(1) + call(7), '{"name": "save", "arguments": {"n": 2}}')
    events = list(client.responses.create(model="any", input=HELLO, tools=[SAVE | {"strict": True}], stream=True))
    sent = [event.delta for event in events if event.type == "response.function_call_arguments.delta"]
    assert sent == [item.arguments for item in events[-1].response.output] == ['{"n": 1}', '{"n": 2}']


def test_summaries_and_probabilities_are_filled(client, engine, script):
    script(engine, "<think>Hm.</think>Yé")
    events = list(
        client.responses.create(
            model="any", input=HELLO, reasoning={"summary": "auto"}, top_logprobs=2, stream=True
        )
    )
    thought, answer = type(events[-1]).model_validate(events[-1].to_dict()).response.output
    summary = "".join(event.delta for event in events if event.type == "response.reasoning_summary_text.delta")
    assert summary == thought.summary[0].text == "Hm."
    streamed = [entry for event in events if event.type == "response.output_text.delta" for entry in event.logprobs]
    assert [len(entry.top_logprobs) for entry in answer.content[0].logprobs] == [2] * len(streamed) == [2] * 3


@pytest.mark.filterwarnings("ignore:deprecated")
def test_requests_that_were_refused_for_no_reason(client, engine):
    chat = client.chat.completions.create
    assert (
        chat(model="any", messages=[{"role": "system", "content": "Hi"}], max_tokens=2, extra_body=LETTERS)
        .choices[0]
        .message.content
    )
    names = {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": False}
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": names}}
    assert chat(model="any", messages=HELLO, response_format=form).choices[0].message.content == "{}"
    tools = [SAVE | {"name": "other"}, SAVE]
    allowed = {"mode": "required", "tools": [{"type": "function", "function": {"name": "save"}}]}
    wrapped = [{"type": "function", "function": tool} for tool in tools]
    reply = chat(
        model="any", messages=HELLO, tools=wrapped, tool_choice={"type": "allowed_tools", "allowed_tools": allowed}
    )
    choice = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "save"}]}
    response = client.responses.create(model="any", input=HELLO, tools=tools, tool_choice=choice)
    assert reply.choices[0].message.tool_calls[0].function.name == response.output[0].name == "save"
    assert response.tool_choice.to_dict() == choice

    warmed = anthropic.types.Message.model_validate(
        client.anthropic.messages.create(model="any", messages=HELLO, max_tokens=0).to_dict()
    )
    assert (warmed.content, warmed.stop_reason, warmed.usage.output_tokens) == ([], "max_tokens", 0)
    both = client.completions.create(
        model="any", prompt=["one", "three"], n=2, max_tokens=2, echo=True, extra_body=LETTERS
    )
    assert [(choice.index, choice.text[:-2]) for choice in both.choices] == list(
        enumerate(["one", "one", "three", "three"])
    )
    assert both.usage.completion_tokens == 8
    assert (
        client.anthropic.models.list().data[0].max_input_tokens
        == client.models.list().data[0].context_length
        == engine.info.window
    )


def test_deep_json_is_refused_without_a_log(client, caplog):
    deep = '{"a": ' * 900 + "1" + "}" * 900
    called = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "a", "arguments": deep}}]}
    tools = f'"tools": [{{"type": "function", "function": {{"name": "a", "parameters": {deep}}}}}]'
    for body in (
        f'{{"messages": {json.dumps(HELLO)}, {tools}}}',
        json.dumps({"messages": [*HELLO, called, *HELLO]}),
    ):
        refusal = httpx2.post(
            f"{client.server.url}/chat/completions", content=body, headers=client.auth_headers, trust_env=False
        )
        assert refusal.status_code == 400 and "nested too deeply" in refusal.text
    assert not [record for record in caplog.records if record.name == "cutaway"]


def test_no_key_lets_in_programs_and_no_web_page(engine):
    with closing(ApiServer(0, ["http://localhost:3000"], hosts=["Box.internal"], needs_key=False)) as server:
        server.start(Host(engine, lambda: engine.info.model, str))
        for status, headers in [
            (200, {}),
            (200, {"Host": f"box.internal:{server.port}", "Authorization": "Bearer anything"}),
            (403, {"Host": "other.internal"}),
            (403, {"Origin": "http://other.example"}),
            (401, {"Origin": "http://localhost:3000"}),
            (401, {"Sec-Fetch-Site": "cross-site"}),
        ]:
            assert httpx2.get(f"{server.url}/models", headers=headers, trust_env=False).status_code == status
