import io
import json
import math
import plistlib
import subprocess
import sys

import pytest

import tiny
from cutaway.cli import launcher
from cutaway.errors import AppError
from cutaway.text import textfile
from support import PROSE, SMOL, on_engine, plain_logprobs

QUESTION = {"messages": [{"role": "user", "content": "héllo"}], "max_tokens": 5, "logit_bias": tiny.LETTERS}


def test_ask_adds_piped_input_to_the_prompt(cutaway):
    piped = "The secret word is pineapple.".encode("utf-16")
    reply = cutaway(
        "ask", "--model", SMOL, "--temperature", 0, "--max-tokens", 24, "What is the secret word?", stdin=piped
    )
    assert "pineapple" in reply.lower()


def test_run_answers_each_line_and_goes_on_after_a_bad_one(cutaway, tiny_model):
    parts = [{"role": "developer", "content": [{"type": "text", "text": "Hi"}]}, *QUESTION["messages"]]
    good = [QUESTION | {"temperature": 0, "logprobs": True, "top_logprobs": 2}, QUESTION | {"messages": parts}]
    bad = {
        "not valid JSON": "{",
        "JSON object": "[]",
        "temperature": json.dumps(QUESTION | {"temperature": "hot"}),
        "role": json.dumps({"messages": [{"role": "robot", "content": "x"}]}),
        "at least one": json.dumps({"messages": []}),
        "max_tokens": json.dumps(QUESTION | {"max_tokens": 0}),
        "stop string": json.dumps(QUESTION | {"stop": [3]}),
        "larger window": json.dumps({"messages": [{"role": "user", "content": "x" * 999}]}),
    }
    lines = [json.dumps(good[0]), *bad.values(), "", json.dumps(good[1])]
    output = cutaway("run", "--model", tiny_model(), "--window", 128, stdin="\r\n".join(lines).encode("utf-8-sig"))
    first, *errors, last = map(json.loads, output.splitlines())
    assert [cause in error["error"]["message"] for cause, error in zip(bad, errors, strict=True)] == [True] * len(
        bad
    )
    for reply in (first, last):
        assert (reply["object"], reply["choices"][0]["finish_reason"]) == ("chat.completion", "length")
        assert len(reply["choices"][0]["message"]["content"]) == reply["usage"]["completion_tokens"] == 5
    assert len(first["choices"][0]["logprobs"]["content"][4]["top_logprobs"]) == 2
    assert first["stats"].keys() >= {
        "ttft_s", "prefill_tokens", "prefill_tps", "decode_passes", "decode_tps", "cache_tokens", "cache_bytes",
        "evicted_tokens", "weight_bytes", "drafted_tokens", "accepted_tokens", "shared_passes",
    }  # fmt: skip


def test_run_flushes_each_reply_and_keeps_its_cache_on_disk_if_asked(tiny_model):
    command = [sys.executable, "-m", "cutaway", "run", "--model", str(tiny_model()), "--disk-cache"]
    sources = []
    for _ in range(2):
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            print(json.dumps(QUESTION), file=process.stdin, flush=True)
            sources.append(json.loads(process.stdout.readline())["stats"]["reused_from"])
    assert sources == [None, "disk"]


def test_score_matches_a_plain_pass_and_rotates_past_the_window(cutaway, smol, tmp_path):
    (tmp_path / "text").write_text(PROSE)
    tokens = on_engine(smol, lambda loaded: loaded.model.vocabulary.encode_text(PROSE))
    expected = math.exp(-plain_logprobs(smol, tokens)[range(len(tokens) - 1), tokens[1:]].mean())
    assert smol.score(PROSE).result().perplexity == pytest.approx(expected, rel=1e-3)
    rotated = json.loads(cutaway("score", "--model", SMOL, "--window", 64, tmp_path / "text", "--json"))
    assert (rotated["tokens"], rotated["prefill_tokens"]) == (len(tokens), len(tokens) - 1)
    assert expected < rotated["perplexity"] < 1.4 * expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask"], "nothing to ask"),
        (["ask", "--model", "/no/such/folder", "hi"], "neither a model's folder"),
        (["ask", "--top-p", "3", "hi"], "top_p must be"),
        (["score", "/no/such/file"], "No such file"),
    ],
)
def test_a_failure_is_one_plain_line(cutaway, arguments, cause):
    [line] = cutaway(*arguments, fails=True).splitlines()
    assert cause in line


def test_doctor(cutaway, home):
    report = cutaway("doctor")
    assert "MLX" in report
    assert str(home) in report


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "mac_roman"]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_text_as_people_save_it(encoding, ending):
    text = "The café’s “naïve” menu, from Zürich, costs 5 €.\nIt is déjà vu for the señor.\n"
    assert textfile.read(io.BytesIO(text.replace("\n", ending).encode(encoding)), "file") == text


def test_a_binary_file_is_refused():
    with pytest.raises(AppError, match="not a text file"):
        textfile.read(io.BytesIO(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\0"), "file")


def test_the_mac_launcher_runs_this_cutaway(qapp, tmp_path):
    bundle = launcher.write_mac_app(tmp_path / "My Applications")
    facts = plistlib.loads((bundle / "Contents/Info.plist").read_bytes())
    executable = bundle / "Contents/MacOS" / facts["CFBundleExecutable"]
    assert not executable.read_bytes().startswith(b"#!")
    assert "NSLocalNetworkUsageDescription" in facts
    # As Finder starts it: no arguments, and a bare environment. This platform does not exist, which ends it in Qt.
    bare = {"QT_QPA_PLATFORM": "no-such-platform"}
    ran = subprocess.run([executable], capture_output=True, text=True, env=bare, cwd="/", stdin=subprocess.DEVNULL)
    assert "no-such-platform" in ran.stderr
    icon = (bundle / "Contents/Resources" / f"{facts['CFBundleIconFile']}.icns").read_bytes()
    assert (icon[:4], int.from_bytes(icon[4:8]), icon[17:20]) == (b"icns", len(icon), b"PNG")
    assert launcher.write_mac_app(bundle.parent) == bundle
    (bundle / "Contents/Info.plist").write_text("someone else's")
    with pytest.raises(AppError, match="left alone"):
        launcher.write_mac_app(bundle.parent)


def test_the_desktop_entry(tmp_path):
    entry = dict(line.split("=", 1) for line in launcher.write_desktop_entry(tmp_path).read_text().splitlines()[1:])
    assert entry["Exec"] == f'"{sys.executable}" -P -m cutaway'
    assert "<svg" in (tmp_path / entry["Icon"]).read_text()


def test_bench_reports_both_engines(cutaway, tiny_model):
    report = json.loads(
        cutaway("bench", "--model", tiny_model("gpt_oss"), "--rounds", 2, "--reply-tokens", 4, "--json")
    )
    for name in ("prefill_tps", "mlx_lm_prefill_tps", "decode_tps", "mlx_lm_decode_tps", "decode_ratio"):
        assert 0 < report[name]["low"] <= report[name]["median"] <= report[name]["high"]
    assert report["bandwidth_share"] > 0


@pytest.mark.slow
def test_the_self_test_prints_a_report_that_names_no_folder(cutaway, smol):
    report = cutaway("doctor", "--self-test", "--model", SMOL)
    verdicts = {
        line.split("Test", 1)[1].split(":")[0].strip(): line.split()[0] for line in report.splitlines()[-5:]
    }
    assert verdicts == dict.fromkeys(
        ("greedy text", "rotation", "quantised cache", "speculation", "tool call"), "ok"
    )
    assert " /" not in report


def test_a_share_of_experts(cutaway, tiny_model):
    options = (tiny_model("granite"), "--bits", "full", "--expert-share", 0.5)
    reply = json.loads(cutaway("run", "--model", *options, stdin=json.dumps(QUESTION).encode()))
    about = json.loads(cutaway("models", "fit", *options, "--json"))
    assert 0 < reply["stats"]["expert_hits"] < 1
    assert (about["expert_share"], about["weight_bytes"]) == (0.5, reply["stats"]["weight_bytes"])
