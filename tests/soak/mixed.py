"""Run by scripts/soak."""

from contextlib import suppress
from dataclasses import replace

import pytest
from PySide6.QtCore import QTimer

from cutaway.answering import prompt
from cutaway.errors import StorageError
from cutaway.ui.state.activity import Activity
from cutaway.ui.state.deletions import Deletions
from cutaway.ui.state.gauges import Gauges
from mixing.running import mix


@pytest.mark.parametrize("first_seed", [1000, 2000, 3000, 4000, 5000])
def test_five_thousand_steps_break_no_rule(qtbot, monkeypatch, tmp_path, tiny_model, first_seed):
    counts = mix(qtbot, monkeypatch, tmp_path, tiny_model(), 1000, first_seed)
    print(f"\n{counts.total():,} steps: {dict(counts.most_common())}")


def test_nor_do_five_hundred_with_the_lock_on(qtbot, monkeypatch, tmp_path, tiny_model):
    counts = mix(qtbot, monkeypatch, tmp_path, tiny_model(), 500, 6000, is_locked=True)
    print(f"\n{counts.total():,} steps: {dict(counts.most_common())}")


def count_passages_that_no_question_holds(monkeypatch):
    """Then a file passes for given once its question has been deleted."""
    parts_of = prompt._parts

    def with_orphans(part, path):
        replies = [path[place] for place in part.places if not (place and path[place - 1].asks)]
        return replace(
            part, sources=part.sources + tuple(source for node in replies for source in node.info.sources)
        )

    monkeypatch.setattr(
        prompt, "_parts", lambda path, *rest: [with_orphans(part, path) for part in parts_of(path, *rest)]
    )


def save_the_chat_once_its_message_is_erased(monkeypatch):
    """From the background, and whether or not the chat has been deleted meanwhile."""
    delete_from = Deletions.delete_from

    def deleting(deletions, chat, *what):
        def save():
            with suppress(StorageError):
                deletions._chats.store_of(chat).restore(chat.id)
                deletions._chats.store_of(chat).save(chat)

        delete_from(deletions, chat, *what)
        if not deletions._chats.store_of(chat).ledger.pending("message", "version"):
            QTimer.singleShot(0, deletions, save)

    monkeypatch.setattr(Deletions, "delete_from", deleting)


def show_whichever_reply_is_running(monkeypatch):
    monkeypatch.setattr(
        Gauges, "readings", property(lambda gauges: next(iter(gauges._live.values()), gauges._resting))
    )


def stop_every_chat(monkeypatch):
    monkeypatch.setattr(Activity, "stop", lambda activity: [turn.cancel.stop() for turn in activity._turns.all])


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        (count_passages_that_no_question_holds, "claims a file|lacks it"),
        (save_the_chat_once_its_message_is_erased, "a deleted chat came back"),
        (show_whichever_reply_is_running, "gauge is not that of the shown chat"),
        (stop_every_chat, "another chat's reply was stopped"),
    ],
)
def test_it_finds_a_fault_that_is_put_in(qtbot, monkeypatch, tmp_path, tiny_model, fault, finding):
    fault(monkeypatch)
    with pytest.raises(AssertionError, match=finding) as found:
        mix(qtbot, monkeypatch, tmp_path, tiny_model(), 5000)
    print(f"\n{found.value.__notes__[-1]}")
