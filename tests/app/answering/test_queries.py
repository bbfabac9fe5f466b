"""Questions about a spreadsheet, through the real window."""

import json
from pathlib import Path

import pytest
from PySide6.QtGui import QGuiApplication

from cutaway.answering import tables
from cutaway.chats.transfer import exporting
from cutaway.chats.transfer.importing import chat_from
from cutaway.documents import citations, indexing
from cutaway.ui.chat.delete_sheet import DeleteSheet
from driving import click, configure, files_holding, say
from support import resident

BY_ITEM = "SELECT Item, sum(Cost) AS paid FROM costs GROUP BY Item"


def writes(statement):
    return json.dumps({"sql": statement})


def result_of(node):
    return next((source.result for source in node.info.sources if source.result), None)


@pytest.fixture
def window(qtbot, open_window, tiny_model, tmp_path_factory):
    window = open_window(tiny_model(template="json calls"))
    window.session.preferences.read_ahead = False
    configure(window, max_tokens=200, tools=False)
    file = tmp_path_factory.mktemp("files") / "costs.csv"
    file.write_text("Item,Cost\n" + "Quince,1.25\nMedlar,2\n" * 401)
    window.session.documents.attach([file])
    qtbot.waitUntil(lambda: bool(window.session.documents.attached()) and not window.session.documents._running)
    return window


@pytest.fixture
def asked(monkeypatch):
    """The messages of each request for a query."""
    seen, write = [], tables.QueryWriter._write
    monkeypatch.setattr(tables.QueryWriter, "_write", lambda *given: seen.append(list(given[1])) or write(*given))
    return seen


def test_a_failed_query_goes_back_and_the_result_is_shown_copied_and_saved(qtbot, window, script, asked, tmp_path):
    script(window.session.engine, writes("SELECT sum(Price) FROM costs"), writes(BY_ITEM), "So much [2].")
    reply = say(qtbot, window, "What did each cost?")
    assert "Cost REAL" in asked[0][-1].content and "no such column: Price" in asked[1][-1].content
    prompt = resident(window.session.engine)[1]
    assert "Quince | 501.25" in prompt and prompt.count("Quince | 1.25") == 2  # its first rows, and no excerpt
    chat = window.session.chat
    assert citations.coverage(chat.given(reply), reply.info.unseen) == (
        "Saw the columns and first rows of costs.csv. Saw the result of a query."
    )
    assert result_of(reply).account == "Counted all 802 rows of costs."

    view = window.transcript
    click(qtbot, view, 1, "copy result")
    assert QGuiApplication.clipboard().text().split() == ["Item", "paid", "Medlar", "802", "Quince", "501.25"]
    window.transcript_actions.results.save(result_of(reply), tmp_path / "r.csv")
    assert (tmp_path / "r.csv").read_text("utf-8-sig") == "Item,paid\nMedlar,802\nQuince,501.25\n"
    for chart in ("as bars", "as line"):
        click(qtbot, view, 1, chart)
        assert not view.grab().isNull()
        assert "Quince: 501.25" in [spot.tip for _, _, box in view.rows.layout(1).boxes for spot in box.spots]

    assert result_of(chat_from(json.loads("".join(exporting.export(chat, "json")))).path()[-1]) == result_of(reply)
    assert all("501.25" in "".join(exporting.export(chat, form)) for form in ("md", "html"))

    script(window.session.engine, writes("SELECT max(Cost) FROM costs"), "Two.")
    later = say(qtbot, window, "And the most?")
    assert BY_ITEM in asked[-1][-2].content
    assert [source.location for source in later.info.sources] == ["a query"]  # the columns are still in the window


def test_a_query_that_never_works_is_said_and_one_that_is_not_needed_is_not_shown(qtbot, window, script):
    script(window.session.engine, *(writes(f"SELECT {name} FROM costs") for name in "abc"), "Unknown.")
    assert "no such column" in result_of(say(qtbot, window, "What is the total?")).error
    assert "do not guess" in resident(window.session.engine)[1]
    script(window.session.engine, writes("NONE"), "A poem.")
    assert result_of(say(qtbot, window, "Write a poem")) is None


def test_a_query_that_matches_nothing_is_tried_again(qtbot, window, script):
    tries = [writes(f"SELECT count(*) FROM costs WHERE Item = '{item}'") for item in ("Quinces", "Quince")]
    script(window.session.engine, *tries, "401.")
    assert result_of(say(qtbot, window, "How many quinces?")).rows == ((401,),)


def test_a_model_with_tools_may_query_further(qtbot, window, script):
    configure(window, max_tokens=200, tools=True, window=4096)
    call = json.dumps({"name": "query_tables", "arguments": {"sql": BY_ITEM}})
    script(window.session.engine, writes("SELECT count(*) FROM costs"), f"<tool_call>{call}</tool_call>", "Done.")
    say(qtbot, window, "What did each cost?")
    assert [len(result.rows) for result in map(result_of, window.session.chat.path()) if result] == [1, 2]
    click(qtbot, window.transcript, 2, "copy query")
    assert QGuiApplication.clipboard().text() == BY_ITEM


@pytest.mark.parametrize("keeps_the_file", [False, True])
def test_deleting_the_question_erases_its_query(qtbot, window, script, home, keeps_the_file):
    script(window.session.engine, writes(BY_ITEM), "So much.")
    reply = say(qtbot, window, "What did each cost?")
    qtbot.waitUntil(lambda: bool(files_holding(home, "501.25")))
    chat = window.session.chat
    sheet = DeleteSheet(window, window.session.messages, chat, chat.path()[0], whole_version=False)
    sheet.keep.click() if keeps_the_file else sheet.accept()
    qtbot.waitUntil(lambda: not files_holding(home, "501.25") and not files_holding(home, "AS paid"))
    assert result_of(reply) is None
    qtbot.waitUntil(lambda: bool(files_holding(home, "Quince")) == keeps_the_file)


def test_a_collections_table_is_queried_only_for_a_question_about_it(
    qtbot, open_window, tiny_model, tmp_path, asked, script
):
    window = open_window(tiny_model())
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/costs.csv").write_text("Item,Cost\nQuince,1\nMedlar,2")
    (tmp_path / "notes/lease.txt").write_text("The landlord repairs the boiler.")
    list(indexing.refresh(window.session.services.documents.add_roots("Home", [tmp_path / "notes"])))
    configure(window, collections=("Home",))
    script(window.session.engine, "He does.", writes(BY_ITEM), "One.")
    assert result_of(say(qtbot, window, "Who repairs the boiler?")) is None and not asked
    assert result_of(say(qtbot, window, "What does a quince come to?"))


def test_a_file_that_changed_and_was_attached_again_goes_with_its_message(qtbot, window, script, home):
    session = window.session
    file = Path(session.documents.attached()[0].path)
    script(session.engine, writes(BY_ITEM), "One.", writes(BY_ITEM), "Two.")
    say(qtbot, window, "What did each cost?")
    file.write_text(file.read_text() + "Numbat,5\n")
    session.documents.attach([file])
    qtbot.waitUntil(lambda: not session.documents._running)
    say(qtbot, window, "And what did each cost now?")
    question = session.chat.path()[2]
    assert question.info.attachments == (str(file),)
    assert files_holding(home, "Numbat")
    session.messages.delete(question, whole_version=False)
    qtbot.waitUntil(lambda: not session.deletions.is_erasing)
    assert not files_holding(home, "Numbat")


def test_a_reply_says_that_it_lacked_the_file_which_its_question_came_with(qtbot, window, script):
    session = window.session
    script(session.engine, writes(BY_ITEM), "One.", "Two.")
    reply = say(qtbot, window, "What did each cost?")
    session.services.documents.forget_chat(session.chat.id)  # as after an import
    session.replies.regenerate(reply)
    qtbot.waitUntil(lambda: session.turn is None, timeout=30_000)
    assert session.chat.path()[-1].info.unseen == ("costs.csv",)
