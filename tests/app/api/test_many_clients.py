"""Several programs on one loopback server. What one does, or suffers, reaches no other."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import openai
import pytest

import tiny
from crowd import serving
from cutaway.protocols.chat_completions import Chunks
from cutaway.text import wording
from cutaway_engine import Finished, Sampling, Token, Waiting
from support import ENCODER, on_engine, request

HELLO = [{"role": "user", "content": "Hello"}]
LETTERS = {"logit_bias": tiny.LETTERS, "temperature": 0}
ENDLESS = {"stream": True, "max_tokens": 10**6, "logit_bias": tiny.LETTERS, "extra_body": {"truncation": "auto"}}


@pytest.fixture
def engine(start, tiny_model):
    return start(tiny_model(), bits=None)


@pytest.fixture
def client(engine):
    with serving(engine) as client:
        yield client


def ask(client, program, text="Hello", **options):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.create(
        model="any", messages=messages, extra_headers={"User-Agent": program}, **options
    )


def read(stream, count):
    """Waits for that much more text. A stream that ends or fails first fails the test."""
    texts = (chunk.choices[0].delta.content for chunk in stream)
    assert len(list(islice(filter(None, texts), count))) == count


def states(client, program):
    return [served.state for served in client.notes if served.program == program]


@contextmanager
def at_its_limit(engine, program):
    """The program has as many replies under way as one may, so its next request waits."""
    endless = request(
        "Go", sampling=Sampling(logit_bias=tiny.LETTERS), max_tokens=10**6, guest=True, client=program
    )
    jobs = [engine.generate(endless) for _ in range(16)]
    yield
    for job in jobs:
        job.stop()


def test_replies_that_share_passes_are_each_what_it_is_alone(client):
    def reply(number):
        return ask(
            client,
            f"program {number % 3}",
            f"Question {number * 37}",
            max_tokens=20,
            seed=number,
            logit_bias=tiny.LETTERS,
        )

    alone = [reply(number).choices[0].message.content for number in range(6)]
    with ask(client, "busy", **ENDLESS) as stream, ThreadPoolExecutor(6) as pool:
        read(stream, 1)
        together = list(pool.map(reply, range(6)))
    assert [each.choices[0].message.content for each in together] == alone and len(set(alone)) == 6
    assert all(each.stats["shared_passes"] for each in together)
    accounts = [" ".join(wording.account(served.stats)) for served in client.notes if served.stats]
    assert ["with other replies" in account for account in accounts] == [False] * 6 + [True] * 6


def test_each_request_names_its_program(client, engine):
    ask(client, "editor", max_tokens=1)
    assert [(holder.owner, holder.client) for holder in engine.memory().result().holders] == [("guest", "editor")]


def test_an_embedding_names_its_program_and_does_not_wait_for_a_long_reply(client, engine, encoder, monkeypatch):
    folder = encoder.prepare_encoder(ENCODER).result().folder
    named = []
    embed = engine.embed
    monkeypatch.setattr(
        engine, "embed", lambda *given, **more: named.append(more["client"]) or embed(*given, **more)
    )
    with ask(client, "busy", **ENDLESS) as stream:
        read(stream, 1)
        reply = client.embeddings.create(model=folder, input="A cat.", extra_headers={"User-Agent": "notes"})
    assert len(reply.data[0].embedding) == 384 and named == ["notes"]


def test_a_hang_up_and_an_error_end_only_their_own_replies(qtbot, client, monkeypatch):
    write = Chunks.of

    def faulty(self, event):
        if isinstance(event, Token) and event.logprob:
            raise ValueError
        return write(self, event)

    monkeypatch.setattr(Chunks, "of", faulty)
    with ask(client, "stays", **ENDLESS) as staying:
        with ask(client, "leaves", **ENDLESS) as leaving:
            read(leaving, 1)
        with pytest.raises(openai.APIError, match="ValueError"):
            list(ask(client, "fails", logprobs=True, **ENDLESS))
        qtbot.waitUntil(lambda: states(client, "leaves")[-1] == "The client left")
        assert states(client, "fails")[-1] == "Refused (500)"
        assert states(client, "stays") == ["Waiting", "Answering"]
        qtbot.waitUntil(lambda: client.events.count(None) == 2)
        read(staying, sum(isinstance(event, Token) for event in client.events) + 1)
    # Nobody is left, so a reply that shares a pass has met one that should have been stopped.
    qtbot.waitUntil(lambda: client.events.count(None) == 3)
    assert ask(client, "last", max_tokens=10, logit_bias=tiny.LETTERS).stats["shared_passes"] == 0


@pytest.mark.parametrize(
    ("route", "opening", "ping", "end"),
    [
        ("chat/completions", '"role": "assistant"', ": ping", '"finish_reason": "length"'),
        ("completions", "text_completion", ": ping", '"finish_reason": "length"'),
        ("messages", "event: message_start", "event: ping", "event: message_stop"),
        ("responses", "event: response.created", "event: response.in_progress", "event: response.incomplete"),
    ],
)
def test_a_waiting_stream_has_its_headers_and_pings(client, engine, monkeypatch, route, opening, ping, end):
    monkeypatch.setattr("cutaway.api.job_bridge.SILENCE_SECONDS", 0.05)
    asked = {
        "completions": {"prompt": "Go", "max_tokens": 2},
        "responses": {"input": "Go", "max_output_tokens": 2},
    }.get(route, {"messages": HELLO, "max_tokens": 2})
    body = json.dumps(asked | LETTERS | {"stream": True})
    head = f"Host: localhost\r\nUser-Agent: busy\r\nx-api-key: {client.api_key}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", client.server.port), timeout=30) as connection:
        lines = connection.makefile()
        with at_its_limit(engine, "busy"):
            connection.sendall(f"POST /v1/{route} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
            for expected in ("200 OK", opening, ping, ping, ping):
                assert any(expected in line for line in lines)
            assert states(client, "busy") == ["Waiting"]
        assert any(end in line for line in lines)
    assert states(client, "busy") == ["Waiting", "Answering", "Answered"]


def test_a_stream_that_would_wait_is_refused_with_a_status_and_holds_up_no_other_program(client, engine):
    schema = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "array", "uniqueItems": True}}}
    with at_its_limit(engine, "busy"):
        with pytest.raises(openai.BadRequestError, match="uniqueItems"):
            ask(client, "busy", stream=True, response_format=schema)
        with pytest.raises(openai.BadRequestError, match="too long"):
            ask(client, "busy", "word " * 3000, stream=True)
        assert ask(client, "other", max_tokens=2, **LETTERS).usage.completion_tokens == 2
    engine.unload().result()
    with pytest.raises(openai.InternalServerError) as refusal:
        ask(client, "busy", stream=True)
    assert refusal.value.status_code == 503


def test_a_reply_that_gives_up_its_memory_waits_and_goes_on(qtbot, client, engine):
    def with_room_for_one(resident):
        resident.admission.budget_bytes = resident.admission.limit_bytes = engine.info.cache_size.at(400)

    on_engine(engine, with_room_for_one)
    with ask(client, "agent", **ENDLESS | {"extra_body": {"window": 200}}) as stream:
        read(stream, 1)
        endless = Sampling(logit_bias=tiny.LETTERS)
        persons = engine.generate(request("Me first", sampling=endless, max_tokens=10**6, window=256, chat="mine"))
        qtbot.waitUntil(lambda: any(isinstance(event, Waiting) for event in client.events))
        written = sum(isinstance(event, Token) for event in client.events)
        engine.forget("mine")
        persons.stop()
        read(stream, written + 5)
        assert states(client, "agent") == ["Waiting", "Answering", "Waiting", "Answering"]
        assert not any(isinstance(event, Finished) for event in client.events)
