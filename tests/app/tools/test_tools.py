import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loopback
from cutaway.errors import AppError
from cutaway.storage import network_log
from cutaway.text import schemas
from cutaway.tools import mcp_config, mcp_servers
from cutaway.tools.calculator import calculate
from cutaway.tools.mcp_servers import McpServer
from cutaway.tools.shell_path import shell_path
from cutaway.tools.tool import Tool, resolve
from cutaway.tools.toolbox import CLOCK
from cutaway.tools.web import web_search
from cutaway.waiting import NEVER
from cutaway_engine import ToolCall
from mcp_using import offered, text_of, toolbox_with

SERVER = str(Path(__file__).parents[2] / "mcp_server.py")


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("17.5% of 2,340", "409.5"),
        ("0.1 + 0.2", "0.3"),
        ("2^100", str(2**100)),
        ("1/3", "1/3, about 0.333333333333333"),
        ("$1,200 × 3 − 100 =", "3500"),
        ("200 + 10%", "220"),
        ("10% + 5%", "0.15"),
        ("100% - 20% - 30%", "0.5"),
        ("-5% + 10%", "0.05"),
        ("200 + 10% + 10%", "242"),
        ("17 % 5", "2"),
        ("-2**2", "-4"),
        ("sqrt(2.25) + round(2.5) + max(1, 007)", "11.5"),
        ("sqrt(2)", "about 1.4142135623731"),
        ("1e3 x 2", "2000"),
    ],
)
def test_the_calculator_is_exact(expression, answer):
    assert calculate(expression) == answer


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        *(
            (text, "too large")
            for text in ("9**9**9", "1e999999999", "factorial(10^9)", "0.5^99999999", "exp(9999)")
        ),
        *(
            (text, "not arithmetic")
            for text in ('__import__("os")', "open(1)", "pi.real", "[1]*9", "1,5", "", "0x10", "True")
        ),
        ("0,125 * 8", "not arithmetic"),
        ("1/0", "zero"),
        ("(-8)^0.5", "real numbers"),
        ("max(1,234)", "thousands"),
        ("1+" * 300, "500 characters"),
    ],
)
def test_the_calculator_refuses(expression, cause):
    with pytest.raises(AppError, match=cause):
        calculate(expression)


@given(st.decimals(-(10**9), 10**9, places=4), st.decimals(-(10**9), 10**9, places=4))
def test_the_calculator_agrees_with_fractions(one, other):
    assert Fraction(calculate(f"{one:,f} * {other:,f} - {one:f}")) == Fraction(one) * (Fraction(other) - 1)


def test_the_clock_knows_zones():
    assert CLOCK.run({"timezone": "Asia/Tokyo"}, NEVER).endswith("+09:00)")
    with pytest.raises(AppError, match="no time zone"):
        CLOCK.run({"timezone": "../etc"}, NEVER)


def test_a_schema_is_never_fetched():
    with loopback.answering(b"{}") as server, pytest.raises(AppError, match="schema is not valid"):
        schemas.problem(1, {"$ref": server.url})
    assert server.asked == []


def test_a_server_that_hangs_or_dies_costs_one_call(monkeypatch):
    monkeypatch.setattr(mcp_servers, "CALL_SECONDS", 1)
    monkeypatch.setattr(mcp_servers, "LIST_SECONDS", 1)
    servers = {"notes": {"command": sys.executable, "args": [SERVER]}, "typo": {"command": "no-such-program"}}
    with toolbox_with(**servers, off={"command": "x", "disabled": True}) as toolbox:
        [problem] = toolbox.start()
        assert "“typo” did not start: no-such-program" in problem
        tools = offered(toolbox)
        assert tools["calculate"].question is None and tools["notes_calculate"].permission == "notes/calculate"
        processes = [int(text_of(tools["process"].run({}, NEVER)))]
        for name in ("hang", "die"):
            with pytest.raises(AppError, match="“notes” failed"):
                text_of(tools[name].run({}, NEVER))
            processes.append(int(text_of(tools["process"].run({}, NEVER))))
        with pytest.raises(AppError, match="delete"):  # its own error, which needs no restart
            text_of(tools["delete"].run({"name": "x"}, NEVER))
        assert int(text_of(tools["process"].run({}, NEVER))) == processes[-1]
    assert len(set(processes)) == 3 and not any(map(psutil.pid_exists, processes))


def test_a_server_that_was_slow_to_start_is_tried_again(qtbot, monkeypatch):
    monkeypatch.setattr(mcp_servers, "START_SECONDS", 0)
    with toolbox_with(notes={"command": sys.executable, "args": [SERVER]}) as toolbox:
        assert "did not start" in toolbox.start()[0]
        assert toolbox.start() == []
        qtbot.waitUntil(lambda: "delete" in offered(toolbox), timeout=60_000)


def test_a_schema_that_only_its_server_can_read_does_not_block_a_call():
    tool = Tool("a", "", {"properties": {"name": {"pattern": r"^\p{L}+$"}}}, print)
    assert resolve(ToolCall("1", "a", '{"name": "é"}'), [tool]) == (tool, {"name": "é"})


def test_a_server_at_an_address_obeys_the_offline_switch():
    port, offline = loopback.free_port(), [False]
    network_log.start(lambda: offline[0])
    with subprocess.Popen([sys.executable, SERVER, str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            loopback.wait_for_port(port, process)
            with toolbox_with(far={"url": f"http://127.0.0.1:{port}/mcp"}) as toolbox:
                assert toolbox.start() == []
                assert int(text_of(offered(toolbox)["process"].run({}, NEVER))) == process.pid
                offline[0] = True
                for _ in range(2):
                    with pytest.raises(AppError) as refusal:
                        text_of(offered(toolbox)["process"].run({}, NEVER))
                assert "offline" in str(refusal.value)
        finally:
            process.kill()


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"mcpServers": {"a": 1}}', '{"mcpServers": {"a": {"command": "x", "args": "y"}}}']
)
def test_a_bad_configuration_says_so(text):
    configs, [problem] = mcp_config.parse(text)
    assert not configs and "MCP" in problem


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [(403, b"", "settings.yml"), (200, b"<html>", "as SearXNG does"), (302, b"", "HTTP 302")],
)
def test_a_failed_search_says_why(status, body, cause):
    with loopback.answering(body, status) as server, pytest.raises(AppError, match=cause):
        web_search(server.url).run({"query": "x"}, NEVER)


def test_engines_that_failed_are_not_taken_for_no_results():
    answer = json.dumps({"results": [], "unresponsive_engines": [["google", "CAPTCHA"]]}).encode()
    with loopback.answering(answer) as server, pytest.raises(AppError, match=r"google \(CAPTCHA\)"):
        web_search(server.url).run({"query": "a"}, NEVER)


def test_a_server_starts_from_finder_changes_its_tools_and_shows_its_stderr(monkeypatch, tmp_path):
    program = tmp_path / "notes-server"
    program.write_text(f"#!/bin/sh\nexec {sys.executable} {Path(__file__).parents[2] / 'mcp_server.py'}\n")
    program.chmod(0o755)
    (tmp_path / ".bash_profile").write_text(f"echo Welcome; PATH={tmp_path}:$PATH")
    for name, value in {"HOME": tmp_path, "SHELL": "/bin/bash", "PATH": "/usr/bin:/bin"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("TERM", raising=False)
    shell_path.cache_clear()
    server = McpServer("notes", mcp_config.ServerConfig(command="notes-server"))
    try:
        text_of(server.call("learn", {}, NEVER))
        assert "learnt" in [tool.name for tool in server.tools]
        with pytest.raises(AppError, match="The disk is gone"):
            text_of(server.call("die", {}, NEVER))
    finally:
        server.end()
        server.join()
        shell_path.cache_clear()
