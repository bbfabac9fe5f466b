import json
from contextlib import closing
from dataclasses import replace

import pytest

import habit
from cutaway.chats import editing
from cutaway.chats.ledger import Deletion
from cutaway.chats.project import Project
from cutaway.chats.reply_info import ReplyInfo
from cutaway.chats.store import Store
from cutaway.errors import AppError
from cutaway.storage import paths
from cutaway.teaching import adapters, examples
from cutaway_engine import Lesson, ModelOptions
from driving import chat_of, configure, say, store_chats


def logs():
    return [
        chat_of(*(message["content"] for message in habit.conversation(thing)), project=Project("Logs"))
        for thing in habit.THINGS[:12]
    ]


def test_examples_come_from_a_folder_or_from_good_replies_and_never_from_a_deleted_chat():
    long = chat_of(*"abcdefghijklmnopqrstuv", project=Project("Work"))
    long.path()[3].status = "stopped"
    gone = chat_of("secret", "answer", project=Project("Work"))
    for reply in (long.path()[9], gone.path()[-1]):
        reply.info = ReplyInfo(good=True)
    store_chats(long, gone, chat_of("elsewhere", "answer"))
    with closing(Store(paths.database_file())) as store:
        store.delete(Deletion("chat", gone.id))

        def texts(found):
            return ["".join(message.content for message in entry.request.messages) for entry in found]

        assert texts(examples.from_project(store, "Work"))[:4] == ["ab", "abcdef", "cdefgh", "efghij"]
        assert texts(examples.marked_good(store)) == ["efghij"]


def test_a_folder_whose_replies_were_all_cut_off_says_why():
    chats = logs()
    for number, chat in enumerate(chats):
        chat.path()[-1].status = "length" if number else "stopped"
    store_chats(*chats)
    reasons = r"give 0\..*11 cut off at the length limit.*1 stopped"
    with closing(Store(paths.database_file())) as store, pytest.raises(AppError, match=reasons):
        examples.from_project(store, "Logs")


@pytest.mark.parametrize(("originals", "turns"), [(6, 2), (2, 6)])
def test_no_reply_of_a_forked_chat_is_both_held_out_and_learnt(tmp_path, originals, turns):
    for folder in map(str, range(10)):
        chats = [
            chat_of(*(f"{folder} {n} {turn}" for turn in range(2 * turns)), project=Project(folder))
            for n in range(originals)
        ]
        forks = [editing.copy(chat, chat.path()[:-2], "fork") for chat in chats]
        for fork in forks:
            fork.settings = replace(fork.settings, system_prompt="Be brief.")
        store_chats(*chats, *forks)
        with closing(Store(paths.database_file())) as store:
            found = tuple(examples.from_project(store, folder))
        sides = Lesson(options=ModelOptions(model="any"), examples=found, output=tmp_path).split()
        trained, held_out = ({entry.request.messages[-1].content for entry in side} for side in sides)
        assert held_out and not trained & held_out


def test_the_command_trains_an_adapter_that_eval_can_score(cutaway, tiny_model, tmp_path):
    data = habit.write(tmp_path / "data.jsonl", 12)
    result = json.loads(
        cutaway("train", "--model", tiny_model(), data, "--output", tmp_path / "out", "--steps", 10, "--json")
    )
    assert result["loss_after"] < result["loss_before"]
    (cases := tmp_path / "cases.jsonl").write_text('{"input": "Hi", "contains": "log"}')
    assert cutaway("eval", "--model", tiny_model(), "--adapter", tmp_path / "out", "--max-tokens", 4, cases)


def test_a_lesson_in_the_window_from_forecast_to_chat(qtbot, open_window):
    store_chats(*(chats := logs()))
    window = open_window()
    session = window.session
    configure(window)
    say(qtbot, window, "Hello there")
    plain = session.chat
    window.show_teaching()
    page = window.teaching

    def reach(phase):
        qtbot.waitUntil(lambda: not page.state.is_busy, timeout=120_000)
        assert (page.state.phase, page.state.problem) == (phase, "")

    page.state.choose_project("Logs")
    reach("chosen")
    page.steps.setValue(10)
    page.estimate.click()
    reach("ready")
    assert "10 examples to learn from, and 2 held out" in page.status.text() and page.examples.count() == 12
    page.action.click()
    reach("done")
    assert (len(page.state.steps), page.comparisons.count(), page.plot.isVisible()) == (11, 2, True)
    page.action.click()
    configure(window)
    taught = say(qtbot, window, "Hello there")
    assert (session.model.taught, taught.info.stats.reused_tokens) == (adapters.folder_of("My adapter"), 0)
    assert taught.trace.steps[0].logprob != plain.path()[-1].trace.steps[0].logprob
    session.open_chat.open(plain.id)
    assert say(qtbot, window, "Again").status == "length" and session.model.taught is None
    session.deletions.delete(chats[0].id)
    assert "stays in the adapter “My adapter”" in window.banner.notice.text
