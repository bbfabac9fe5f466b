import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import loopback
import tiny
from cutaway.api.host import Host
from cutaway.api.server import ApiServer
from cutaway.backends.remote import Remote
from cutaway.errors import AppError
from cutaway.settings import RemoteServer
from cutaway.storage import network_log
from cutaway_engine import Message, NetworkError, Request, Sampling
from driving import configure, say, type_and_send, wait_for_reply
from support import request


@contextmanager
def mlx_server(model, ranks):
    port = loopback.free_port()
    command = [
        sys.executable,
        "-m",
        "mlx_lm",
        "server",
        "--model",
        str(model),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    if ranks > 1:
        launch = [str(Path(sys.executable).with_name("mlx.launch")), "--backend", "ring", "-n", str(ranks)]
        command = [*launch, "--starting-port", str(loopback.free_port()), "--", *command]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            loopback.wait_for_port(port, process)
            # as_dict gives None for a helper process that has just ended.
            children = [
                child.as_dict(["cmdline"]) for child in psutil.Process(process.pid).children(recursive=True)
            ]
            assert ranks == 1 or sum("server" in (child["cmdline"] or ()) for child in children) >= ranks
            yield f"http://127.0.0.1:{port}"
        finally:
            for each in (*psutil.Process(process.pid).children(recursive=True), process):
                with suppress(ProcessLookupError):
                    os.kill(each.pid, signal.SIGKILL)


def use_server(window, address, key=""):
    dialog = window.show_settings("Servers")
    sheet = dialog.servers.edit("")
    sheet.fields["Name"].setText("Studio")
    sheet.accept()
    assert "http://" in sheet.problem.text()
    sheet.fields["Address"].setText(address)
    sheet.fields["Key"].setText(key)
    sheet.accept()
    dialog.accept()
    configure(window, server="Studio")


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_chat_with_mlx_lms_server(qtbot, open_window, tiny_model, start, ranks):
    sampling = Sampling(
        temperature=0, logit_bias=dict.fromkeys(set(range(tiny.VOCABULARY)) - set(tiny.LETTERS), -100.0)
    )
    expected = (
        start(tiny_model(), bits=None).generate(request("Hello", sampling=sampling, max_tokens=3)).result().text
    )
    window = open_window("no/model", wait=False, chosen=False)
    with mlx_server(tiny_model(), ranks) as address:
        use_server(window, address)
        configure(window, sampling=sampling, max_tokens=40)
        assert window.header.place.text() == "Leaves this machine" and address[7:] in window.welcome.text.text()
        reply = say(qtbot, window, "Hello")
        assert (reply.status, reply.content[:3], len(reply.content)) == ("length", expected, 40)
        assert set(reply.info.to_json()["stats"]) == {"ttft_s", "decode_tps", "prompt_tokens", "completion_tokens"}
        assert reply.info.stats.completion_tokens == 40 and window.panel.local.isHidden()
        assert say(qtbot, window, "More").info.stats.prompt_tokens > reply.info.stats.prompt_tokens + 40
        configure(window, sampling=sampling, max_tokens=100_000)
        type_and_send(qtbot, window, "Go on")
        qtbot.waitUntil(lambda: bool(window.session.turn.reply.content), timeout=30_000)
        window.session.turns.stop()
        assert wait_for_reply(qtbot, window).status == "stopped"
        window.session.preferences.offline = True
        assert "offline" in say(qtbot, window, "Secret").info.error
    assert [entry.blocked for entry in network_log.entries()] == [False, False, False, True]
    assert window.session.model.phase == "absent"
    configure(window, collections=("HR",), web=True)
    window.session.open_chat.presets.save("Mine", window.session.chat.settings)
    window.session.open_chat.presets.set_default("Mine")
    window.session.open_chat.new()
    settings = window.session.chat.settings
    assert (settings.server, settings.collections, settings.web) == (
        "",
        (),
        False,
    ) and window.header.place.text() == "Offline"


def test_a_long_chat_is_kept_within_the_servers_window():
    messages = [
        Message("system", "Rules"),
        *(Message(("user", "assistant")[n % 2], f"m{n} " * 40, pinned=n == 2) for n in range(41)),
    ]
    with loopback.answering(b'data: {"choices": [{"finish_reason": "stop"}]}\n') as server:
        use, _ = Remote(RemoteServer(server.url, window=512)).generate(Request(messages=tuple(messages)))
    sent = [entry["content"] for entry in json.loads(server.body)["messages"]]
    assert sent == [message.content for message in (messages[0], *messages[3:5], *messages[use.first_kept :])]
    assert len("".join(sent)) < 512 * 3


def test_stop_hangs_up_on_a_silent_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        job = Remote(RemoteServer(f"http://127.0.0.1:{server.getsockname()[1]}")).generate(request("Hi"))
        threading.Thread(target=job.result, daemon=True).start()
        with server.accept()[0] as connection:
            connection.settimeout(20)
            received = connection.recv(9999)
            job.stop()
            while block := connection.recv(9999):
                received += block
    assert received.startswith(b"POST /chat/completions")


def test_tools_run_here_for_a_model_elsewhere(qtbot, open_window, start, tiny_model, script):
    engine = start(tiny_model(template="json calls"))
    script(
        engine,
        '<tool_call>{"name": "calculate", "arguments": {"expression": "6*7"}}</tool_call>',
        "<think>Hm</think>a\u2028b",
    )
    window = open_window("no/model", wait=False, chosen=False)
    with closing(ApiServer(0)) as server:
        server.start(Host(engine, str, str))
        use_server(window, server.url, server.key)
        configure(window, tools=True, max_tokens=200)
        reply = say(qtbot, window, "Six sevens?")
    assert ([node.content for node in window.session.chat.path()], reply.reasoning) == (
        ["Six sevens?", "", "42", "a\u2028b"],
        "Hm",
    )


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (401, json.dumps({"error": {"message": "Bad key"}}), "HTTP 401: Bad key"),
        (200, 'data: {"choices": [{"delta": {"content": "Hal"}}]}\n\n', "before it was finished"),
        (200, 'data: {"error": "Out of memory"}\n\n', "broke off: Out of memory"),
        (200, 'data: {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}\n', "keep to the schema"),
        (200, "data: <html>\n", "did not answer as"),
    ],
)
def test_a_servers_failure_is_named(status, body, cause):
    with loopback.answering(body.encode(), status) as server, pytest.raises(AppError, match=cause):
        Remote(RemoteServer(server.url)).generate(request("Hi", schema={"type": "object"})).result()
    with pytest.raises(NetworkError, match=r"Could not reach 127\.0\.0\.1"):
        Remote(RemoteServer(server.url)).generate(request("Hi")).result()


HELLO = b'data: {"error": null, "choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}\n'


def refusal(text):
    return 400, json.dumps({"error": {"message": text}}).encode()


def like_openai(body):
    if unknown := [name for name in ("top_k", "min_p") if name in body]:
        return refusal(f"Unknown parameter: '{unknown[0]}'.")
    if "max_tokens" in body:
        return refusal("Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    return 200, HELLO


def test_refused_settings_are_left_out_and_named(qtbot, open_window):
    window = open_window("no/model", wait=False, chosen=False)
    with loopback.answering(like_openai) as server:
        use_server(window, server.url)
        configure(window, sampling=Sampling(top_k=40, min_p=0.1))
        reply = say(qtbot, window, "Hello")
        asked = len(server.asked)
        assert say(qtbot, window, "Again").info.unapplied == reply.info.unapplied == ("top_k", "min_p")
    assert (reply.content, json.loads(server.body)["max_completion_tokens"]) == ("Hi", 16)
    assert len(server.asked) == asked + 1


@pytest.mark.parametrize("turns", [1, 41])
def test_a_server_with_a_smaller_window_still_answers(turns):
    def like_vllm(body):
        needed = sum(len(message["content"]) // 2 for message in body["messages"]) + body.get("max_tokens", 1)
        text = f"This model's maximum context length is 1024 tokens. However, you requested {needed} tokens."
        return refusal(text) if needed > 1024 else (200, HELLO)

    with loopback.answering(like_vllm) as server:
        job = Remote(RemoteServer(server.url)).generate(request(*["word " * 40] * turns, max_tokens=4096))
        *_, use, _, finished = job
    assert (finished.text, finished.unapplied, use.first_kept > 0) == ("Hi", (), turns > 1)


def test_each_servers_spelling_is_sent():
    with loopback.answering(HELLO) as server:
        asked = request("Hi", sampling=Sampling(repetition_penalty=1.2), thinking=False)
        Remote(RemoteServer(server.url)).generate(asked).result()
    body = json.loads(server.body)
    assert body["repeat_penalty"] == body["repetition_penalty"] == 1.2
    assert (body["chat_template_kwargs"], body["reasoning_effort"]) == ({"enable_thinking": False}, "none")


def test_calls_that_all_have_the_first_index_stay_apart():
    parts = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    chunk = {"choices": [{"delta": {"tool_calls": parts}, "finish_reason": "stop"}]}
    with loopback.answering(f"data: {json.dumps(chunk)}\n".encode()) as server:
        calls = Remote(RemoteServer(server.url)).generate(request("Hi")).result().tool_calls
    assert [call.name for call in calls] == ["a", "b"]


@pytest.mark.parametrize("scheme", ["socks5", "socks4"])
def test_a_socks_proxy_works_or_is_explained_and_loopback_goes_around_it(monkeypatch, scheme):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{loopback.free_port()}")
    with loopback.answering(HELLO) as server:
        assert Remote(RemoteServer(server.url)).generate(request("Hi")).result().text == "Hi"
    with pytest.raises(NetworkError, match="Could not reach" if scheme == "socks5" else "ALL_PROXY"):
        Remote(RemoteServer("http://server.invalid/v1")).generate(request("Hi")).result()
