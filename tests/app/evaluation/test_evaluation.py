import json
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

import tiny
from cutaway.errors import AppError
from cutaway.evaluation import calibration, cases, compare, runs
from cutaway.evaluation.decisions import Decision
from cutaway.ui.chat.case_sheet import CaseSheet
from cutaway.waiting import AT_ONCE, in_order
from cutaway_engine import Loaded, ModelOptions, Sampling, Scored, device
from driving import answer_sheet, configure, say
from support import PROSE, SMOL, request


def write(file, *records):
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


def test_the_statistics():
    assert calibration.interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert calibration.interval(0, 5) == pytest.approx((0, 0.4345), abs=1e-4)
    assert calibration.calibration_error([0.95, 0.95, 0.6, 0.6], [True, False, True, True]) == pytest.approx(0.425)


def test_a_calibration_undoes_overconfidence_and_a_leaning():
    chance = np.random.default_rng(0)
    truth = chance.dirichlet([1, 1, 1], 3000)
    labels = [chance.choice(3, p=row) for row in truth]
    scores = 3 * np.log(truth) + [2, 0, 0]
    logs = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    fitted = calibration.Calibration.fit(logs.tolist(), labels)
    assert np.abs([fitted.apply(row) for row in logs] - truth).mean() < 0.02
    before, after = (
        calibration.quality(np.exp(logs).tolist(), labels),
        calibration.quality(calibration.held_out(logs.tolist(), labels), labels),
    )
    assert after[0] > before[0] and after[1] < 0.03 < 0.2 < before[1]
    assert (
        max(calibration.Calibration.fit([[-0.1, -2.4], [-2.4, -0.1]] * 5, [0, 1] * 5).apply([-0.1, -2.4])) < 0.9999
    )


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        ({"exact": 0}, " 0\n", "0."),
        ({"contains": "CAFÉ"}, "Un cafe\u0301.", "tea"),
        ({"pattern": r"^\d{4}$"}, "1066", "in 1066"),
        ({"pattern": "(a|aa)+$"}, "aa", "a" * 60 + "!"),
        ({"schema": {"required": ["a"]}}, '{"a": 1}', "{}"),
        ({"kind": "Schema", "expected": '{"type": "integer"}'}, "3", "three"),
        ({"choice": "TRUE", "choices": [True, False]}, "true", "false"),
    ],
)
def test_each_kind_of_case(tmp_path, check, passing, failing):
    [case] = cases.read(write(tmp_path / "cases.jsonl", {"input": "?"} | check))
    assert case.fault(passing) is None and case.fault(failing)


def test_cases_as_people_save_them(tmp_path):
    clean = [
        {"input": "Café?", "contains": "1,5"},
        {"input": "Good", "choice": "yes"},
        {"input": "Bad", "choice": "no"},
    ]
    expected = [case.identity for case in cases.read(write(tmp_path / "clean.jsonl", *clean))]
    table = "My cases;;\r\n\r\nInput ;Contains;Choice\r\nCafé?;1,5;\r\nGood;;yes\r\nBad;;no\r\n;;\r\n"
    forms = {
        "a.csv": table.encode("cp1252"),
        "b.txt": table.replace(";", "\t").encode("utf-16"),
        "c.json": json.dumps(clean, indent=2).encode("utf-8-sig"),
    }
    for name, data in forms.items():
        (tmp_path / name).write_bytes(data)
        assert [case.identity for case in cases.read(tmp_path / name)] == expected


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"input": "x"}, "exactly one of"),
        ({"input": "x", "contains": ["a"]}, "one piece of text"),
        ({"input": "x", "kind": "regex", "expected": "a"}, "“regex” is not"),
        ({"exact": "x"}, "no “input”"),
        ({"input": "x", "pattern": "("}, "missing"),
        ({"input": "x", "schema": {"type": "text"}}, "schema is not valid"),
        ({"input": "x", "choice": "c", "choices": "a|b"}, "not one of the choices"),
        (7, "must be an object"),
    ],
)
def test_a_bad_case_is_named_by_its_line(tmp_path, record, cause):
    with pytest.raises(AppError, match=f"cases.jsonl, line 2.*{cause}"):
        cases.read(write(tmp_path / "cases.jsonl", {"input": "x", "exact": "y"}, record))


@pytest.mark.slow
def test_decide_with_the_real_model(cutaway, tmp_path):
    countries = {"Paris": "France", "Lyon": "France", "Nice": "France", "Marseille": "France", "Bordeaux": "France"}
    countries |= dict.fromkeys(("Auckland", "Wellington", "Christchurch", "Dunedin", "Queenstown"), "New Zealand")
    labelled = write(
        tmp_path / "cases.jsonl", *({"input": city, "choice": country} for city, country in countries.items())
    )
    (tmp_path / "inputs.txt").write_text("Paris\n\nAuckland\n")
    ask = [
        "decide",
        "--model",
        SMOL,
        "--json",
        "--choice",
        "France",
        "--choice",
        "New Zealand",
        "--choice",
        "New Zealand or Fiji",
    ]
    ask += ["--question", "Which country is this city in?", "--calibration", tmp_path / "fit.json"]
    lines = cutaway(*ask, "--calibrate", labelled, "--file", tmp_path / "inputs.txt").splitlines()
    paris, auckland = map(json.loads, lines)
    assert (paris["choice"], auckland["choice"]) == ("France", "New Zealand") and auckland["prefill_tokens"] < 15
    assert sum(paris["probabilities"].values()) == pytest.approx(1)
    again = json.loads(cutaway(*ask, "--abstain-below", 1, stdin=b"Paris\n"))
    assert again["choice"] is None and again["probabilities"] == pytest.approx(paris["probabilities"], abs=1e-3)
    assert "fitted with choices" in cutaway(*ask, "--choice", "Peru", "Lima", fails=True)
    assert auckland["from"] == "line 3"
    assert "overwritten" in cutaway(*ask, "--calibrate", labelled, "--calibration", labelled, fails=True)
    assert "at least 10" in cutaway(
        *ask, "--calibrate", write(labelled, {"input": "x", "choice": "France"}), fails=True
    )


def test_inputs_that_are_decided_together_read_the_question_once_and_are_what_each_is_alone(start, tiny_model):
    engine = start(tiny_model(), bits=None)
    decision = Decision("Which of these two is it?", ("left", "right"))
    texts = [str(number * 37) for number in range(AT_ONCE)]
    all_begun = threading.Barrier(AT_ONCE)

    def weigh(text, cancel):
        all_begun.wait(10)
        return decision.weigh(engine, engine.info, text, cancel)

    together = list(in_order(weigh, texts))
    *others, first = sorted(weighed.prefill_tokens for _, weighed in together)
    assert max(others) < first - len(decision.question)
    for text, (logs, _) in zip(texts, together, strict=True):
        assert logs == pytest.approx(decision.weigh(engine, engine.info, text)[0], abs=1e-4)


def test_eval_compares_side_by_side_and_resumes(cutaway, tiny_model, tmp_path, home):
    listed = [
        {"input": "a", "schema": {"type": "boolean"}},
        {"input": "b", "choice": "x", "choices": ["x", "y"]},
        {"input": "c" * 3000, "exact": "?"},
    ]
    listed += [{"input": f"Case {number}", "pattern": ".?"} for number in range(12)]
    command = [
        "eval",
        write(tmp_path / "cases.jsonl", *listed),
        "--model",
        tiny_model(),
        "--model",
        tiny_model("qwen3"),
        "--max-tokens",
        30,
    ]
    command = [*map(str, command), "--setting", "bits=full", "--setting", "bits=full constrain=on temperature=0.5"]

    def journal():
        return b"".join(file.read_bytes() for file in home.glob("evaluations/*"))

    with subprocess.Popen([sys.executable, "-m", "cutaway", *command]) as process:
        while journal().count(b"\n") < 4 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    [file] = home.glob("evaluations/*")
    file.write_bytes(journal().replace(b'"fault": "not JSON', b'"fault": "from before', 1) + b'\n["cut')
    results = json.loads(cutaway(*command, "--json"))
    assert [result["failures"][0]["fault"][:11] for result in results[::2]] == ["from before", "not JSON (c"]
    for result in results[1::2]:
        assert "line 1" not in [failure["case"] for failure in result["failures"]]
        assert result["interval"][0] < result["accuracy"] == result["passed"] / 15 < result["interval"][1]
        assert "3,0" in result["failures"][-1]["fault"] and result["calibration_error"] > 0
        assert result["memory_bytes"] > 0 and result["decode_tps"] > 0
    assert journal() == b""
    table = cutaway(*command[:4], "--max-tokens", 2)
    assert "95 % interval" in table and "line 1: not JSON" in table
    assert "is not a setting" in cutaway(*command, "--setting", "heat=1", fails=True)


def test_cases_run_together_and_only_those_that_ran_alone_are_timed(start, tiny_model, tmp_path, monkeypatch):
    engine = start(tiny_model(), bits=None)
    file = write(
        tmp_path / "cases.jsonl", *({"input": f"Case {number * 37}", "exact": "?"} for number in range(12))
    )
    listed = cases.read(file)
    setup = runs.Setup("tiny", ModelOptions(model="tiny"), Sampling(logit_bias=tiny.LETTERS, seed=0), 30)
    alone = [
        engine.generate(request(case.messages[0].content, sampling=setup.sampling, max_tokens=30)).result().text
        for case in listed
    ]
    jobs = {}
    generate = engine.generate
    monkeypatch.setattr(engine, "generate", lambda asked: jobs.setdefault(asked.messages, generate(asked)))
    journal = runs.Journal(file)
    began = time.perf_counter()
    list(runs.run(engine, engine.info, setup, listed, journal))
    took = time.perf_counter() - began
    outcomes = [runs.Journal(file).outcomes[journal.key(setup, case)] for case in listed]
    shared = [jobs[case.messages].result().stats.shared_passes for case in listed]
    timed = [place for place, outcome in enumerate(outcomes) if outcome.decode_tps or outcome.ttft_s]
    assert [outcome.answer for outcome in outcomes] == alone and len(set(alone)) > 1
    assert timed == [0, 6, 11] and any(shared) and not any(shared[place] for place in timed)
    assert 0 < runs.summarise(setup, listed, outcomes)["seconds_per_case"] * 12 <= took


def test_a_case_that_is_cut_off_is_not_in_the_journal(start, tiny_model, tmp_path, monkeypatch):
    engine = start(tiny_model(), bits=None)
    file = write(tmp_path / "cases.jsonl", {"input": "Go on", "exact": "?"})
    setup = runs.Setup("tiny", ModelOptions(model="tiny"), Sampling(logit_bias=tiny.LETTERS), 10**6)
    generate = engine.generate
    monkeypatch.setattr(engine, "generate", lambda asked: [generate(asked), engine.close()][0])
    with pytest.raises(InterruptedError):
        list(runs.run(engine, engine.info, setup, cases.read(file), runs.Journal(file)))
    assert not runs.Journal(file).outcomes


def test_compare_gives_no_speed_that_was_shared_with_another_reply(start, tiny_model):
    engine = start(tiny_model(), bits=None)
    versions = [ModelOptions(model=str(tiny_model()), bits=None)] * 2
    comparison = compare.VersionComparison(engine, versions, "Some text to score.")
    for event in comparison.events():
        if isinstance(event, Scored) and comparison.stage == "Version 2 of 2":
            engine.generate(request("Go", sampling=Sampling(logit_bias=tiny.LETTERS), max_tokens=10**6, guest=True))
    assert comparison.results[0].decode_tps > 0
    assert compare.table(comparison.results)[3][2] == "Not timed: the model was busy"


def compared(engine, *versions):
    comparison = compare.VersionComparison(
        engine, [ModelOptions(model=str(model), bits=bits) for model, bits in versions], PROSE
    )
    loads = [event.bits for event in comparison.events() if isinstance(event, Loaded)]
    return comparison.results, compare.table(comparison.results), loads


def test_compare_measures_each_version_against_its_full_weights_which_it_reads_once(start, tiny_model):
    engine = start(tiny_model(), bits=None)
    full = engine.score(PROSE).result().perplexity
    (four, eight), table, loads = compared(engine, (tiny_model(), 4), (tiny_model(), 8))
    assert loads == [4, 8, None]
    assert four.perplexity_ratio == pytest.approx(four.perplexity / full)
    assert 0.3 < four.agreement < eight.agreement <= 1
    assert table[6][1] == f"On {100 * four.agreement:.1f} % of tokens"
    assert compare.table([replace(four, perplexity_ratio=1.094)])[5][1] == "Perplexity 9.4 % higher"


def test_compare_says_why_it_has_no_cost(start, tiny_model, monkeypatch):
    engine = start(tiny_model())
    versions = (engine.info.folder, 4), (tiny_model(), 4)
    about = engine.describe(ModelOptions(model=str(tiny_model()))).result()
    machine = replace(device.detect_device(), memory_bytes=about.total_bytes(2048))
    monkeypatch.setattr(device, "detect_device", lambda: machine)
    _, table, _ = compared(engine, *versions)
    assert table[5][1:] == ["They are not on disk", "They do not fit in memory"]


def test_a_comparison_that_is_stopped_gives_no_result(start, tiny_model):
    comparison = compare.VersionComparison(start(tiny_model()), [ModelOptions(model=str(tiny_model()))] * 2, PROSE)
    for _ in comparison.events():
        if comparison.stage == "The full weights":
            comparison.stop()
    assert (comparison.stage, comparison.results) == ("The full weights", [])


def test_the_window_keeps_to_a_schema_and_saves_a_reply_as_a_case(qtbot, open_window, tmp_path):
    window = open_window()
    configure(window, system_prompt="Be exact.")
    window.composer.tools.edit_schema("")
    answer_sheet(window, '{"type": "array", "uniqueItems": true}')
    qtbot.waitUntil(lambda: window.banner.notice is not None)
    assert "uniqueItems" in window.banner.notice.text and not window.session.chat.settings.schema
    window.banner.button.click()
    answer_sheet(window, '{"enum": ["left", "right"]}')
    qtbot.waitUntil(lambda: window.composer.tools.text() == "JSON")
    reply = say(qtbot, window, "Which way?")
    assert json.loads(reply.content) in ("left", "right")
    (tmp_path / "other.txt").write_text("Not cases")
    for kind in ("exact", "schema"):
        sheet = CaseSheet(window, window.session.open_chat, window.session.notices, reply)
        sheet.kind.buttons[kind].click()
        sheet.save(tmp_path / "other.txt")
        assert "not a JSON Lines file" in sheet.problem.text()
        sheet.save(tmp_path / "cases.jsonl")
    saved = cases.read(tmp_path / "cases.jsonl")
    assert [(case.kind, case.fault(reply.content)) for case in saved] == [("exact", None), ("schema", None)]
    assert [message.content for message in saved[0].messages] == ["Be exact.", "Which way?"]
