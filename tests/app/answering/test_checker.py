import json
import re
import time
from contextlib import closing
from dataclasses import replace

import pytest
from PySide6.QtWidgets import QLabel

from cutaway.answering.checking.checker import Checker
from cutaway.answering.checking.meaning import EMBEDDER
from cutaway.answering.checking.remarks import headline, remarks_on
from cutaway.answering.prompt import Prompt
from cutaway.chats.recalled import Recalled
from cutaway.chats.reply_info import ReplyInfo
from cutaway.chats.store import Store
from cutaway.documents.citations import Source
from cutaway.preferences import Preferences
from cutaway.storage import paths
from cutaway_engine import Engine
from driving import chat_of, click, configure, say
from support import SMOL, resident

pytestmark = pytest.mark.usefixtures("with_default_embedder")


@pytest.fixture
def fetches(monkeypatch):
    """The embedding model counts as missing until it is asked for. These are the requests."""
    asked = []
    is_downloaded = Engine.is_downloaded
    prepare = Engine.prepare_encoder
    monkeypatch.setattr(
        Engine,
        "is_downloaded",
        lambda self, model: model in asked if model == EMBEDDER else is_downloaded(self, model),
    )
    monkeypatch.setattr(Engine, "prepare_encoder", lambda self, model: asked.append(model) or prepare(self, model))
    return asked


def checked(engine, answer, texts=(), recalled=()):
    """The chat, its reply and the reply's check."""
    chat = chat_of("What do you know?", answer)
    chat.settings = replace(chat.settings, max_tokens=4)
    question, reply = chat.path()
    sources = tuple(
        Source(path=f"{number}.txt", location="line 1", text=text, parts=1, number=number)
        for number, text in enumerate(texts, 1)
    )
    reply.info = ReplyInfo(sources=sources, given=tuple(source.number for source in sources), recalled=recalled)
    checker = Checker(engine, reply, Prompt.of(chat, [question], chat.settings, reply=reply), samples=2)
    list(checker.steps())
    return chat, reply, checker.result


def remarks_after_check(engine, answer, texts, recalled=()):
    chat, reply, check = checked(engine, answer, texts, recalled)
    return [remarks_on(chat, reply, check, sentence) for sentence in check.sentences]


def test_each_sentence_rests_on_its_passage_or_on_none(smol):
    remarks = remarks_after_check(
        smol,
        "The ferry is the Marigold. The code is 7391. Bees sleep at night. My cat is Quimby.",
        ["The locker code is 7391.", "Rent is due monthly.", "The ferry is called the Marigold."],
        recalled=(Recalled(message=9, role="user", text="My cat is Quimby."),),
    )
    assert [re.split(" Most other| Supported by", remark)[0].removeprefix("Rests on ") for remark in remarks] == [
        "[3] 3.txt, line 1.",
        "[1] 1.txt, line 1.",
        "no passage.",
        "the recalled message “My cat is Quimby.”.",
    ]


def test_what_two_passages_say_rests_on_several_and_most_on_one_of_them(smol):
    texts = ["Rent is due monthly.", "The locker code is 7391.", "The locker code is 7391, as before."]
    [remark] = remarks_after_check(smol, "The locker code is 7391.", texts)
    assert re.search(r"Rests on several passages, and most on \[[23]\]", remark)


def test_a_check_is_shown_and_kept_and_leaves_the_chat_and_its_cache_alone(qtbot, open_window, script):
    window = open_window()
    session = window.session
    session.preferences.read_ahead = False
    configure(window)
    script(session.engine, "In 1972.", *["1972."] * 5, "In 1980.")
    reply = say(qtbot, window, "When?")
    before = resident(session.engine)
    click(qtbot, window.transcript, 1, "check")
    qtbot.waitUntil(lambda: session.checks.running is None, timeout=30_000)
    assert (resident(session.engine), len(session.chat.nodes), window.banner.notice) == (before, 2, None)
    click(qtbot, window.transcript, 1, "checked")
    shown = [label.text() for label in window.check_view.findChildren(QLabel)]
    assert shown[0] == "5 of 6 answers agree" and shown.index("In 1980.") < shown.index("1972.")
    with closing(Store(paths.database_file())) as store:
        assert store.load(session.chat.id).path()[-1].info.check == reply.info.check


def test_only_an_answer_that_was_cut_short_ends_in_an_ellipsis(smol, script):
    script(smol, "In June", "It was in the spring of that year")
    *_, check = checked(smol, "In May.")
    assert [sample.text for sample in check.samples] == ["In June", "It was in the…"]


def test_a_check_can_be_stopped(qtbot, open_window):
    window = open_window()
    configure(window)
    reply = say(qtbot, window, "When?")
    configure(window, max_tokens=100_000)
    reply.info |= ReplyInfo(stats=replace(reply.info.stats, completion_tokens=50_000))
    window.session.checks.check(reply)
    qtbot.waitUntil(lambda: window.banner.notice is not None and window.banner.notice.progress > 0, timeout=30_000)
    window.banner.button.click()
    qtbot.waitUntil(lambda: window.session.checks.running is None)
    assert (reply.info.check, window.banner.notice) == (None, None)


@pytest.mark.slow
def test_the_command_answers_each_line(cutaway):
    questions = b"What is the capital of France?\nName a random six-digit number.\n"
    lines = cutaway(
        "check", "--model", SMOL, "--json", "--max-tokens", 14, "--seed", 1, "--samples", 4, stdin=questions
    )
    known, invented = map(json.loads, lines.splitlines())
    assert "Paris" in known["answer"] and len(known["samples"]) == 4
    assert known["consistency"] > 0.4 > invented["consistency"]


def test_an_answer_copied_from_a_file_has_its_passage_first_and_no_warning(smol, script):
    script(smol, "No idea", "It is 12")
    chat, reply, check = checked(smol, "The locker code is 7391.", ["Rent is due.", "The locker code is 7391."])
    assert (check.agreeing, check.outcome) == (0, "sourced")
    assert headline(check, chat.given(reply)) == "Rests on [2] 2.txt, line 1 · The passage says so"


def test_a_sentence_that_a_passage_states_rests_on_it_though_the_model_would_write_it_anyway(smol, monkeypatch):
    monkeypatch.setattr("cutaway.answering.checking.basis._LEAST_LOSS", 1000)
    *_, check = checked(
        smol, "He comes on Tuesdays. Bees sleep at night.", ["Rent is due.", "He comes on Tuesdays."]
    )
    assert [(found.source, found.basis) for found in check.sentences] == [(2, "passage"), (0, "none")]


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_check_is_not_kept_if_its_question_is_deleted_meanwhile(qtbot, open_window, has_ended):
    window = open_window()
    session = window.session
    configure(window)
    say(qtbot, window, "Why?")
    reply = say(qtbot, window, "When?")
    session.checks.check(reply)
    while has_ended and session.checks.running.result is None:  # the window has yet to hear of it
        time.sleep(0.01)
    session.messages.delete(session.chat.path()[0], whole_version=False)
    qtbot.waitUntil(lambda: session.checks.running is None, timeout=60_000)
    assert reply.info.check is None


def test_the_window_asks_once_before_it_fetches_the_embedder(qtbot, open_window, script, fetches):
    window = open_window()
    checks = window.session.checks
    configure(window)
    script(window.session.engine, "In 1972.", *["1972."] * 18)
    reply = say(qtbot, window, "When?")

    def finish(start):
        start()
        qtbot.waitUntil(lambda: checks.running is None, timeout=60_000)
        return window.banner.notice

    offer = finish(lambda: checks.check(reply))
    assert (reply.info.check.by_spelling, offer.action[0]) == (True, "Download · 480 MB")
    assert (finish(lambda: checks.check(reply)), fetches) == (None, [])
    assert (finish(offer.action[1]), fetches, reply.info.check.outcome) == (None, [EMBEDDER], "consistent")


def test_the_command_asks_the_hub_for_a_missing_embedder(cutaway, tiny_model, hub, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    cutaway("check", "--model", tiny_model(), "--max-tokens", 4, "When?")
    assert any(EMBEDDER in str(request) for request in hub.requests)


def test_the_command_works_offline_with_only_the_chat_model(cutaway, tiny_model, monkeypatch, tmp_path):
    monkeypatch.setenv("CUTAWAY_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    preferences = Preferences.load()
    preferences.offline = True
    preferences.save()
    assert "compared by spelling" in cutaway("check", "--model", tiny_model(), "--max-tokens", 4, "When?")
