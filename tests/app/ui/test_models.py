import json
import re
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog

import tiny
from crowd import served
from cutaway import catalogue
from cutaway.evaluation import compare
from cutaway.ui.models.compare import CompareDialog
from cutaway_engine import ModelOptions, Sampling
from driving import answer_sheet, configure, say
from support import PROSE, write_adapter, write_older_copy


def shown_ids(page):
    return list(
        filter(None, (page.models.item(row).data(Qt.ItemDataRole.UserRole) for row in range(page.models.count())))
    )


def wait_for_button(qtbot, page, text):
    qtbot.waitUntil(lambda: page.detail.main.text().startswith(text), timeout=60_000)


def facts(page):
    return {name.text(): value.text() for name, value in page.detail.facts}


def search_for_tiny(qtbot, window):
    window.show_library()
    page = window.library
    qtbot.keyClicks(page.search, "tiny-m")
    qtbot.keyClick(page.search, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: shown_ids(page) == ["org/Tiny-MLX"])
    page.models.setCurrentRow(1)
    wait_for_button(qtbot, page, "Download")
    return page


def test_search_forecast_download_use_and_delete(qtbot, open_window, hub, tiny_model):
    hub.publish("org/Tiny-MLX", tiny_model("gpt_oss"))["README.md"] = b"---\nlicense: apache-2.0\n---\n"
    window = open_window()
    page = search_for_tiny(qtbot, window)
    assert (facts(page)["Licence"], "active" in facts(page)["Parameters"]) == ("apache-2.0", True)
    assert facts(page)["Speed"].endswith("estimated")
    forecasts = [page.detail.forecast.accessibleName()]
    page.detail.window_size.number.setValue(1024)
    forecasts.append(page.detail.forecast.accessibleName())
    page.detail.cache_bits.buttons[8].click()
    assert len({*forecasts, page.detail.forecast.accessibleName()}) == 3
    page.detail.main.click()
    wait_for_button(qtbot, page, "Use")
    page.detail.bits.buttons[6].click()
    wait_for_button(qtbot, page, "Quantise to 6")
    page.detail.main.click()
    wait_for_button(qtbot, page, "Use")
    page.detail.main.click()
    qtbot.waitUntil(lambda: window.session.model.phase == "ready", timeout=60_000)
    assert (window.session.model.info.bits, window.session.model.info.window, window.composer.isVisible()) == (
        6,
        1024,
        True,
    )
    configure(window, sampling=Sampling(logit_bias=tiny.LETTERS, temperature=9), max_tokens=60)
    say(qtbot, window, "hello")

    window.show_library()
    qtbot.waitUntil(lambda: facts(page)["Speed"].endswith("measured here"))
    page.detail.delete.click()
    next(dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()).accept()
    assert (window.session.model.phase, window.session.model.is_downloaded("org/Tiny-MLX")) == ("absent", False)


def test_a_download_of_unknown_size_shows_what_has_arrived(qtbot, open_window, hub, tiny_model):
    hub.publish("org/tiny", tiny_model())
    hub.gives_sizes = False
    hub.share, hub.stall = 0.6, True
    model = open_window("org/tiny", wait=False).session.model
    qtbot.waitUntil(lambda: model.status[:1].isdigit(), timeout=60_000)
    assert (" of " in model.status, "left" in model.status, model.fraction) == (False, False, 0)
    assert model.phase == "downloading"


def test_the_library_gives_no_size_that_the_server_did_not(qtbot, open_window, hub, tiny_model):
    hub.publish("org/Tiny-MLX", tiny_model())
    hub.gives_sizes = False
    window = open_window()
    page = search_for_tiny(qtbot, window)
    assert (page.detail.main.text(), facts(page)["Download"]) == ("Download", "Not stated")


def test_a_gguf_model_offers_a_search_for_its_mlx_version(qtbot, open_window, hub, tmp_path):
    (tmp_path / ".lmstudio/models/pub/Some-7B-GGUF").mkdir(parents=True)
    (tmp_path / ".lmstudio/models/pub/Some-7B-GGUF/q4.gguf").write_text("x")
    hub.repos["mlx-community/Some-7B-4bit"] = {}
    window = open_window()
    window.show_library()
    window.library.models.setCurrentRow(1)
    window.library.detail.main.click()
    qtbot.waitUntil(lambda: "mlx-community/Some-7B-4bit" in shown_ids(window.library))


def test_an_adapter_changes_the_reply_and_compare_gives_the_model_back(qtbot, open_window, hub, tmp_path):
    window = open_window()
    configure(window, sampling=Sampling(temperature=0, logit_bias=tiny.LETTERS), max_tokens=40)
    plain = say(qtbot, window, "hello").content
    window.show_library()
    page = window.library
    wait_for_button(qtbot, page, "Use")
    page.detail.compare.click()
    dialog = window.findChild(CompareDialog)
    dialog.open()
    dialog.text.setPlainText(PROSE)
    dialog.button.click()
    qtbot.waitUntil(lambda: dialog.status.text().startswith("Measured"), timeout=60_000)
    assert [cell.text().rpartition(", ")[2] for cell in dialog.cells[0][1:]] == ["4-bit", "full"]
    assert re.fullmatch(r"Measured on \d+ tokens\.", dialog.status.text())
    assert dialog.cells[4][1].text() != dialog.cells[4][2].text()
    assert dialog.cells[5][2].text() == "These are the full weights" and "% of tokens" in dialog.cells[6][1].text()
    dialog.reject()
    qtbot.waitUntil(lambda: window.session.model.phase == "ready")
    assert window.session.model.info.bits == 4

    page.detail.set_adapter(write_adapter(tmp_path / "lora"))
    page.detail.main.click()
    settings = window.session.chat.settings
    window.session.open_chat.new()
    window.session.open_chat.set_settings(replace(settings))
    assert say(qtbot, window, "hello").content != plain


def test_an_idle_model_is_unloaded_and_the_next_message_loads_it(qtbot, open_window):
    window = open_window()
    assert window.session.idle.timer.interval() == 30 * 60_000
    window.session.idle.timer.start(0)
    qtbot.waitUntil(lambda: window.session.model.phase == "absent")
    configure(window)
    assert say(qtbot, window, "hello").status == "length"


def test_compare_says_when_its_figures_mean_little():
    one, other = (compare.Result(name, 4, 1, 1, 1.0, 9.0, tokens=38) for name in "ab")
    assert "That is few" in compare.caveats([one, one]) and "tokenizer" not in compare.caveats([one, one])
    assert "share a tokenizer" in compare.caveats([one, other])


def test_the_catalogue_is_ranked_for_the_machine(monkeypatch):
    monkeypatch.setattr(catalogue, "expects_gpu", lambda: True)
    monkeypatch.setattr(catalogue, "installed_memory", lambda: 24 * 2**30)
    monkeypatch.setattr(catalogue, "expected_bandwidth", lambda: 273e9)
    ranked = catalogue.ranked()
    assert [entry.name for entry in ranked[:3]] == ["gpt-oss 20B", "Qwen3 4B", "Qwen3.5 9B"]
    assert catalogue.standing(ranked[-1]) == "Needs 32 GB of memory"  # to run from disk


def test_the_commands(cutaway, hub, tiny_model, tmp_path):
    hub.publish("org/tiny", tiny_model(bf16=True))
    assert json.loads(cutaway("models", "search", "tin", "--json")) == [{"id": "org/tiny"}]
    fit = json.loads(cutaway("models", "fit", "org/tiny", "--window", 1000, "--packed", "--json"))
    assert (fit["cache_bytes"], fit["fits"], hub.weight_bytes_sent) == (1000 * 2 * 2 * 2 * 64 * 2, True, 0)
    assert not json.loads(cutaway("models", "fit", tiny_model(), "--window", 10**10, "--json"))["fits"]
    cutaway("models", "get", "https://huggingface.co/org/tiny")
    assert [model["id"] for model in json.loads(cutaway("models", "list", "--json"))] == ["org/tiny"]
    (tmp_path / "text").write_text(PROSE)
    small, large = json.loads(cutaway("models", "compare", "org/tiny", "org/tiny@8", tmp_path / "text", "--json"))
    assert small["disk_bytes"] < large["disk_bytes"]
    assert "Freed" in cutaway("models", "remove", "org/tiny")
    assert "not on this machine" in cutaway("models", "remove", "org/tiny", fails=True)


def test_a_gated_model_asks_for_a_token(qtbot, open_window, hub, tiny_model):
    hub.publish("org/gated", tiny_model())
    hub.gated.add("org/gated")
    window = open_window("org/gated", wait=False)
    qtbot.waitUntil(lambda: window.welcome.button.text() == "Enter Token…", timeout=30_000)
    window.welcome.button.click()
    answer_sheet(window, " hf_good\n")
    qtbot.waitUntil(lambda: window.session.model.phase == "ready", timeout=30_000)


def test_a_model_with_a_prediction_head_offers_it(open_window):
    window = open_window()
    window.show_library()
    state = window.library.state
    assert state.head == ""
    entry = next(entry for entry in catalogue.entries() if entry.head)
    state.options = ModelOptions(model=entry.id)
    window.library.detail.head.click()
    assert state.options.draft_model == entry.head


def test_the_window_makes_an_older_copy_again_while_that_answers(qtbot, open_window, hub, tiny_model, tmp_path):
    older, newer = write_older_copy(tmp_path / "models", tiny_model())
    window = open_window()
    assert window.session.model.info.folder == str(older)
    qtbot.waitUntil(lambda: newer.exists() and not window.session.library.fetches, timeout=60_000)
    configure(window)
    assert say(qtbot, window, "hello").status == "length"
    window.quit_now()
    assert not older.exists()


def test_serve_makes_an_older_copy_again(qtbot, hub, tiny_model, tmp_path):
    older, newer = write_older_copy(tmp_path / "models", tiny_model())
    with served("--model", tiny_model()):
        qtbot.waitUntil(newer.exists, timeout=60_000)
        assert older.exists()
    assert not older.exists()


def test_a_mixture_that_runs_from_disk_says_so(qtbot, open_window, tiny_model):
    window = open_window(tiny_model("granite"), bits=None, expert_share=0.5)
    gauge = window.panel.memory
    assert gauge.accessibleName().endswith("Holds 50% of experts")
    configure(window)
    hits = say(qtbot, window, "Hello").info.stats.expert_hits
    assert 0 < hits < 1
    qtbot.waitUntil(
        lambda: re.search(r"experts, with [1-9]\d% of those needed", gauge.accessibleName()) is not None
    )
    window.show_library()
    qtbot.waitUntil(lambda: window.library.detail.verdict.text().startswith("Runs from disk, in"), timeout=60_000)
    assert facts(window.library)["Speed"].endswith("estimated cautiously")
    window.session.model.choose(str(tiny_model("gpt_oss")))
    qtbot.waitUntil(lambda: window.session.model.phase == "ready", timeout=60_000)
    assert "experts" not in gauge.accessibleName()
