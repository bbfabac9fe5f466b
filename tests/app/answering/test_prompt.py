"""What a reply says it was given is what its prompt held. The tiny model has one token a byte."""

import pytest

import samples
from cutaway.documents import citations
from driving import chat_of, configure, say, store_chats, wait_for_reply
from support import PROSE, resident

FIRST = "word0"


@pytest.fixture
def window(open_window):
    window = open_window(window=1400)
    window.session.preferences.read_ahead = False
    configure(window)
    return window


def line_under(window, reply):
    return citations.coverage(window.transcript.rows.given(reply), reply.info.unseen)


def prompt(window):
    return resident(window.session.engine)[1]


def ask(qtbot, window, text):
    window.session.open_chat.set_draft(text)
    window.session.outbox.send()
    return wait_for_reply(qtbot, window)


@pytest.fixture
def asked(qtbot, window, tmp_path):
    window.session.documents.attach([samples.write(tmp_path / "notes", lease="Rent is due on the 5th.")])
    return say(qtbot, window, "When is rent due?")


def test_a_file_is_given_again_once_its_question_is_deleted(qtbot, window, asked):
    window.session.messages.delete(window.session.chat.path()[0], whole_version=False, keeps_files=True)
    reply = say(qtbot, window, "When is rent due?")
    assert prompt(window).count("on the 5th") == 1 and line_under(window, reply) == "Saw the whole of lease.txt."


def test_a_chat_goes_on_without_its_first_question_where_turns_must_alternate(qtbot, open_window, tiny_model):
    window = open_window(tiny_model(template="alternates"))
    configure(window)
    say(qtbot, window, "One")
    window.session.messages.delete(window.session.chat.path()[0], whole_version=False)
    assert say(qtbot, window, "Two").status == "length"


def test_a_later_reply_keeps_its_line_when_the_one_that_brought_the_file_is_deleted(qtbot, window, asked):
    later = say(qtbot, window, "Sure?")
    window.session.messages.delete(asked, whole_version=False)
    last = say(qtbot, window, "Really?")
    assert prompt(window).count("on the 5th") == 1
    assert line_under(window, later) == line_under(window, last) == "Saw the whole of lease.txt."


def test_a_pinned_file_counts_as_given_and_is_not_given_twice(qtbot, window, asked):
    window.session.pins.toggle(asked)
    for _ in range(4):
        reply = ask(qtbot, window, "x " * 150)
        assert prompt(window).count("on the 5th") == 1
        assert line_under(window, reply) == "Saw the whole of lease.txt."
    assert window.transcript.rows.remembered_from > 2


def test_a_recalled_message_is_given_again_once_its_question_is_deleted(qtbot, window):
    store_chats(chat := chat_of("My locker code is 7391.", "Noted.", *PROSE.split(". ") * 4))
    window.session.open_chat.open(chat.id)
    configure(window)
    for _ in range(2):
        reply = say(qtbot, window, "What is my locker code?")
        assert "7391" in prompt(window) and "7391" in reply.info.recalled[0].text
        window.session.messages.delete(window.session.chat.nodes[reply.parent], whole_version=False)
        assert not window.session.gauges.held.recalled


def test_read_it_all_reads_every_file_of_a_collection(qtbot, window, tmp_path):
    folder = samples.write(tmp_path / "notes", short="Its name is Quimby.", long=PROSE * 3)
    window.session.documents.add("Notes", [folder])
    qtbot.waitUntil(lambda: not window.session.documents._running, timeout=60_000)
    configure(window, collections=("Notes",))
    window.session.replies.read_it_all(say(qtbot, window, "Who tends the lighthouse?"))
    reply = wait_for_reply(qtbot, window)
    assert "Its name is Quimby." in prompt(window)
    assert line_under(window, reply) == (
        "Saw the whole of short.txt. Read all of long.txt in parts, and answered from its notes on them."
    )


def test_a_reply_that_never_began_claims_nothing(qtbot, window, tmp_path):
    window.session.documents.attach([samples.write(tmp_path / "notes", lease="Rent is due on the 5th.")])
    window.session.turns.started.connect(lambda turn: turn.set_paused(True))
    window.session.open_chat.set_draft("When?")
    window.session.outbox.send()
    qtbot.waitUntil(lambda: bool(window.session.turn.reply.info.sources))
    window.session.turns.stop()
    assert line_under(window, wait_for_reply(qtbot, window)) == ""


def test_the_inspector_shows_what_a_reply_had_and_says_when_it_cannot(qtbot, window):
    replies = [ask(qtbot, window, f"word{number} " * 50) for number in range(7)]

    def shown(reply, heading):
        inspector = window.show_inspector("Prompt", reply)
        qtbot.waitUntil(lambda: heading in inspector.prompt.summary.text())
        return inspector.prompt.text.toPlainText()

    assert FIRST not in shown(replies[-1], "earlier messages had left")
    window.inspector.prompt.show_pieces((), "")
    assert FIRST in shown(replies[1], "This is what the model was given.")
    window.session.messages.delete(replies[0], whole_version=False)
    assert shown(replies[1], "have changed since").count("<|open|>") == 2
