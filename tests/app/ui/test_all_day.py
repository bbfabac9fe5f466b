import time
from dataclasses import replace

import pytest
from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QScrollArea

import samples
from cutaway.chats.project import Project
from cutaway.preferences import Preferences
from cutaway.settings import ChatSettings
from cutaway.storage import paths
from cutaway.ui.chat.transcript.formulas import typeset
from cutaway.ui.state.notices import Notice
from driving import (
    chat_of,
    click,
    configure,
    contents,
    files_holding,
    say,
    store_chats,
    type_and_send,
    wait_for_reply,
)


def row_of(window, name):
    rows = window.sidebar.rows
    return next(rows.index(place) for place in range(rows.rowCount()) if rows.index(place).data() == name)


def names(window):
    rows = window.sidebar.rows
    return [rows.index(place).data() for place in range(rows.rowCount())]


def click_row(qtbot, window, name, modifier=Qt.KeyboardModifier.NoModifier):
    view = window.sidebar.view
    view.setFocus()
    qtbot.mouseClick(
        view.viewport(), Qt.MouseButton.LeftButton, modifier, view.visualRect(row_of(window, name)).center()
    )
    qtbot.wait(10)


def type_anywhere(qtbot, text):
    for letter in text:
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Backspace if letter == "\b" else letter)


def accept_sheet(window):
    [sheet] = [dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()]
    sheet.accept()


@pytest.fixture
def window(open_window):
    old = chat_of("Old", "Yes.", updated=time.time() - 21 * 86400)
    store_chats(chat_of("Tea", "Green.", "More?", "Black."), chat_of("Rent", "Due.", project=Project("Home")), old)
    return open_window()


def test_typing_always_lands_in_the_message_box(qtbot, window):
    click_row(qtbot, window, "Tea")
    type_anywhere(qtbot, "ab\b")
    for widget in (window.transcript, window.sidebar.view):
        widget.setFocus()
        type_anywhere(qtbot, "cd\b")
    assert window.session.chat.draft == "acc" and "Tea" in names(window)
    window.search_chats()
    window.session.open_chat.new()
    type_anywhere(qtbot, "x")
    assert window.session.chat.draft == "x"


def test_delete_on_a_project_asks_and_touches_only_its_chats(qtbot, window):
    click_row(qtbot, window, "Tea")
    click_row(qtbot, window, "Home")
    qtbot.keyClick(window.sidebar.view, Qt.Key.Key_Delete)
    assert "Home" in names(window)
    accept_sheet(window)
    assert names(window) == ["Today", "Tea", "Previous 30 days", "Old"]


def test_many_chats_are_moved_and_deleted_with_one_undo(qtbot, window):
    before = names(window)
    for act in (lambda: window.sidebar.view.dropped.emit("Home"), window.sidebar.view.delete_pressed.emit):
        click_row(qtbot, window, "Tea")
        click_row(qtbot, window, "Old", Qt.KeyboardModifier.ControlModifier)
        act()
        assert "Today" not in names(window) and "Previous 30 days" not in names(window)
        window.banner.button.click()
        assert names(window) == before


def test_neither_a_right_click_nor_a_projects_caret_opens_anything(qtbot, window):
    click_row(qtbot, window, "Tea")
    view = window.sidebar.view
    qtbot.mouseClick(
        view.viewport(), Qt.MouseButton.RightButton, pos=view.visualRect(row_of(window, "Old")).center()
    )
    caret = view.visualRect(row_of(window, "Home")).topLeft() + QPoint(12, 12)
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=caret)
    qtbot.wait(10)
    assert window.session.chat.title == "Tea" and "Rent" not in names(window)


def test_search_ranks_and_shows_the_words_around_the_match(window):
    store_chats(
        chat_of("Notes", "Much later on we had some green tea."), chat_of("Paint", "Tea or coffee? Green walls.")
    )
    hits = window.session.chats.saved.search("green tea", 10)
    assert [hit.title for hit in hits] == ["Notes", "Paint"] and hits[0].snippet.endswith("some green tea.")


def test_a_system_prompt_outlasts_a_preset_and_a_look_at_another_chat(qtbot, window):
    open_chat = window.session.open_chat
    open_chat.presets.save("Mine", ChatSettings("Theirs", max_tokens=99))
    configure(window, system_prompt="Be brief.")
    open_chat.set_settings(open_chat.presets.applied_to(open_chat.chat.settings)["Mine"])
    click_row(qtbot, window, "Tea")
    click_row(qtbot, window, "New chat")
    assert (open_chat.chat.settings.system_prompt, open_chat.chat.settings.max_tokens) == ("Be brief.", 99)


def test_a_prompt_inside_a_stored_preset_goes_to_the_library(open_window):
    Preferences(presets={"Mine": ChatSettings("Be brief.")}, default_preset="Mine").save()
    session = open_window().session
    assert (
        session.preferences.prompts == {"Mine": "Be brief."} and session.chat.settings.system_prompt == "Be brief."
    )


def test_a_notice_stays_with_its_chat(qtbot, window):
    window.session.notices.tell(Notice("About this chat"))
    click_row(qtbot, window, "Tea")
    assert window.banner.isHidden()


def test_each_queued_message_can_be_edited_or_removed(qtbot, window):
    configure(window, max_tokens=4000)
    for text in ("go", "one", "two", "three"):
        type_and_send(qtbot, window, text)
    assert len(window.queue.items) == 3
    window.queue.items[1].findChildren(QAbstractButton)[-1].click()
    window.queue.items[0].findChildren(QAbstractButton)[0].click()
    assert (window.session.chat.queued, window.composer.editor.text()) == (["three"], "one")


def test_a_message_is_edited_in_place_and_an_edit_is_never_dropped(qtbot, window):
    click_row(qtbot, window, "Tea")
    chat = window.session.chat
    window.transcript_actions.edit(chat.path()[1])
    type_anywhere(qtbot, "!")
    qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Return)
    assert contents(window) == ["Tea", "Green.!"]
    window.transcript_actions.edit(chat.path()[0])
    type_anywhere(qtbot, "?")
    click_row(qtbot, window, "Old")
    assert chat.draft == "Tea?"


def test_deleting_a_message_or_a_version_erases_just_that(qtbot, window, home):
    click_row(qtbot, window, "Tea")
    session = window.session
    session.messages.delete(session.chat.path()[1], whole_version=False)
    assert contents(window) == ["Tea", "More?", "Black."]
    qtbot.waitUntil(lambda: not files_holding(home, "Green."))
    session.replies.edit(session.chat.path()[-1], "Oolong.")
    session.messages.delete(session.chat.path()[-1], whole_version=True)
    qtbot.waitUntil(lambda: not files_holding(home, "Oolong."))
    assert [node.content for node in session.chats.saved.load(session.chat.id).path()] == ["Tea", "More?", "Black."]


def test_a_fork_has_the_branch_so_far_and_its_files(qtbot, window, tmp_path):
    click_row(qtbot, window, "Tea")
    session = window.session
    first = session.chat
    configure(window)
    window.session.documents.attach([samples.pdf(tmp_path / "lease.pdf", ["Terms", "Rent is due"])])
    say(qtbot, window, "When?")
    assert first.path()[-2].info.attachments == (str(tmp_path / "lease.pdf"),)
    click(qtbot, window.transcript, 5, "source")
    qtbot.waitUntil(lambda: not window.sources.page.paper.image.isNull())
    assert window.transcript.isVisible() and window.dock.isVisible()
    session.messages.fork(first.path()[1])
    assert contents(window) == ["Tea", "Green."] and not window.session.documents.attached()
    session.open_chat.open(first.id)
    session.messages.fork(first.path()[4])
    assert window.session.documents.attached()[0].name == "lease.pdf"
    session.messages.duplicate(first.id)
    assert len(contents(window)) == len(first.path()) == 6 and session.chat.nodes.keys().isdisjoint(first.nodes)


def test_each_chat_keeps_its_place(qtbot, window):
    store_chats(long := chat_of(*(f"Line {number}" for number in range(80))))
    window.session.open_chat.open(long.id)
    view = window.transcript
    view.reveal(20)
    top = view.corner_of(20)
    window.sidebar.step(1)
    assert window.session.chat.id != long.id
    window.session.open_chat.open(long.id)
    assert view.corner_of(20) == top and view.latest.isVisible()
    view.latest.click()
    assert view.corner_of(79).y() < view.height() and view.latest.isHidden()


@pytest.mark.parametrize("zoom", [0, 10])
@pytest.mark.parametrize("width", [520, 720])
def test_no_control_is_cut_off_or_covered(qtbot, window, width, zoom):
    click_row(qtbot, window, "Tea")
    window.resize(width, 700)
    window.zoom(zoom)
    pages = (
        window.toggle_sidebar,
        window.toggle_panel,
        lambda: window.show_inspector("Prompt"),
        window.show_library,
    )
    for show in (bool, *pages, window.show_documents):
        show()
        qtbot.wait(30)
        buttons = [
            button for button in window.findChildren(QAbstractButton) if not button.visibleRegion().isEmpty()
        ]
        places = [
            button.visibleRegion().boundingRect().translated(button.mapTo(window, QPoint())) for button in buttons
        ]
        for button, place in zip(buttons, places, strict=True):
            assert place.width() == button.width() and QRect(0, 0, width, 2000).contains(place), (
                button.accessibleName()
            )
            assert sum(place.intersects(other) for other in places) == 1, button.accessibleName()
        assert not any(
            area.horizontalScrollBar().maximum() for area in window.findChildren(QScrollArea) if area.isVisible()
        )


def test_zoom_reaches_the_sidebar_and_the_panel(window):
    def sizes():
        return [window.sidebar.width(), window.sidebar.new_chat.font().pixelSize(), window.panel.cache.height()]

    usual = sizes()
    window.zoom(2)
    assert sizes() == [round(size * 1.2) for size in usual]
    window.zoom(0)
    assert sizes() == usual


def test_a_vast_line_is_cut_only_for_the_eye(window):
    editor = window.composer.editor
    editor.set_text(text := "x" * 100_000)
    editor.selectAll()
    editor.copy()
    assert editor.document().blockCount() > 50 and editor.text() == QApplication.clipboard().text() == text


def test_formulas_are_whole_or_shown_as_typed():
    def draw(latex):
        return typeset(latex, False, 16, "#000000")

    assert draw(r"a \not= b").svg == draw(r"a \neq b").svg
    assert draw(r"\ce{H2O}").svg == draw(r"\mathrm{H}_{2}\mathrm{O}").svg
    assert [letter for letter, _ in draw(r"\frac{\text{速度 v}}{2}").letters] == ["速", "度"]
    assert draw(r"\frac{1}{" * 30 + "x" + "}" * 30) is None


def test_each_tool_has_a_switch_and_stop_strings_reach_the_engine(qtbot, window):
    open_chat = window.session.open_chat
    settings = replace(open_chat.chat.settings, tools=True, tools_off=("calculate",))
    assert [tool.name for tool in open_chat.tools(settings)] == ["date_and_time", "search_documents"]
    configure(window, stop=tuple("abcdefghijklmnopqrstuvwxyz"))
    type_and_send(qtbot, window, "Hi")
    assert wait_for_reply(qtbot, window).status == "done"


def test_a_collection_lists_its_files_and_is_renamed_with_its_chats(qtbot, window, tmp_path):
    (papers := tmp_path / "papers").mkdir()
    (papers / "lease.txt").write_text("The rent is due on Friday.")
    (papers / "bad.pdf").write_text("Not one")
    click_row(qtbot, window, "Tea")
    configure(window, collections=("Flat",))
    window.session.documents.add("Flat", [papers])
    window.show_documents()
    page = window.documents_page
    qtbot.waitUntil(lambda: page.files.topLevelItemCount() == 2)
    assert [page.files.topLevelItem(place).text(1)[:8] for place in range(2)] == ["Not read", "Read, in"]
    page.search.setText("friday")
    qtbot.waitUntil(lambda: page.files.topLevelItemCount() == 1)
    window.session.documents.rename("Flat", "Home")
    assert window.session.documents.library.names() == ["Home"] and window.session.chat.settings.collections == (
        "Home",
    )


def test_models_can_be_kept_elsewhere(window, monkeypatch, tmp_path):
    monkeypatch.delenv("CUTAWAY_MODELS")
    window.show_settings("Models").models.keep_in(tmp_path)
    assert paths.models_dir() == tmp_path


def test_a_first_run_offers_a_model_that_is_on_disk(open_window, smol):
    model = open_window("nobody/nothing", chosen=False, wait=False).session.model
    assert model.is_downloaded(model.options.model) and model.phase == "absent"
