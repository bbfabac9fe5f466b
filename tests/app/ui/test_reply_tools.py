"""Quoting, comparing, printing and hearing what is in the transcript."""

import pypdfium2
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible
from PySide6.QtWidgets import QMenu

from cutaway.chats.tree import Node
from cutaway.ui.chat.versions import VersionsSheet, differences
from driving import chat_of, click, contents, store_chats

FIRST = "The **rent** is 🏠 due on Monday, see [the lease](https://example.org).\n\n```sh\npay\n```"
SECOND = FIRST.replace("Monday", "every Friday")


@pytest.fixture
def window(open_window):
    chat = chat_of("When?", FIRST)
    chat.add(Node("assistant", SECOND, chat.path()[0].id))
    store_chats(chat)
    window = open_window("nobody/nothing", wait=False, chosen=False)
    window.session.open_chat.open(chat.id)
    return window


def test_a_selection_is_quoted_after_the_draft_and_up_edits_only_from_an_empty_box(qtbot, window):
    editor = window.composer.editor
    qtbot.keyClicks(editor, "Why")
    window.transcript.selected = ((0, 0), (1, SECOND.index(" is")))
    window.transcript_actions.quote()
    assert window.session.chat.draft == "Why\n\n> When?\n>\n> The rent\n\n"
    qtbot.keyClick(editor, Qt.Key.Key_Up)
    assert window.transcript_actions.editor is None
    editor.clear()
    qtbot.keyClick(editor, Qt.Key.Key_Up, Qt.KeyboardModifier.KeypadModifier)
    assert window.transcript_actions.editor.editor.text() == "When?"


def test_versions_are_compared_and_one_is_kept(qtbot, window):
    click(qtbot, window.transcript, 1, "compare")
    sheet = window.findChild(VersionsSheet)

    def marked(side):
        block = side.text.document().firstBlock()
        letters = block.text().encode("utf-16-le")
        spans = [span for span in block.textFormats() if span.format.fontUnderline()]
        return [letters[2 * span.start : 2 * (span.start + span.length)].decode("utf-16-le") for span in spans]

    assert list(map(marked, sheet.sides)) == [["Monday"], ["every Friday"]]
    sheet.sides[0].keep.click()
    assert contents(window) == ["When?", FIRST] and len(window.session.chat.nodes) == 3
    assert differences("我想去北京", "我想去南京") == ([(3, 4)], [(3, 4)])


def test_no_menu_of_a_message_has_more_than_nine_items(window):
    window.transcript.selectAll()
    for node in window.session.chat.path():
        menu = window.transcript_actions.menu_for(node)
        for part in (menu, *menu.findChildren(QMenu)):
            shown = [entry for entry in part.actions() if entry.isVisible() and not entry.isSeparator()]
            assert len(shown) <= 9 and (shown or not part.menuAction().isVisible())
    assert {"Quote", "Compare Versions…", "In This Message"} < {entry.text() for entry in menu.actions()}


def test_a_screen_reader_finds_each_message_where_it_is(window):
    view = window.transcript
    whole = QAccessible.queryAccessibleInterface(window.pages.parentWidget())
    [messages] = [
        child for child in map(whole.child, range(whole.childCount())) if child.role() == QAccessible.Role.List
    ]
    assert not messages.state().invisible
    assert [messages.child(row).text(QAccessible.Text.Name) for row in range(messages.childCount())] == [
        "You: When?",
        "Assistant: The rent is 🏠 due on every Friday, see the lease.\npay",
    ]
    assert messages.child(1).rect().topLeft() == view.viewport().mapToGlobal(view.corner_of(1).toPoint())
    window.session.open_chat.new()
    assert messages.state().invisible and messages.childCount() == 0


def test_a_chat_as_pdf_has_every_line_and_loads_no_file(qtbot, window, tmp_path):
    window.grab().save(str(picture := tmp_path / "private.png"))
    code = "".join(f"line_{number} = {'x' * 90} + end_{number}\n" for number in range(70))
    answer = (
        f'![a]({picture}) <img src="{picture}">\n\n| Day | Rent |\n|--|--:|\n| Mon | 950 |\n\n```python\n{code}```'
    )
    store_chats(chat := chat_of("Tell me <b>all</b>", answer, "And?", "So $x^2$."))
    window.transfer.export([chat.id], "pdf", file := tmp_path / "chat.pdf")
    qtbot.waitUntil(lambda: "Exported" in window.banner.text.text(), timeout=60_000)
    pages = list(pypdfium2.PdfDocument(file))
    text = "".join(page.get_textpage().get_text_range() for page in pages)
    assert len(pages) > 1 and "Tell me <b>all</b>" in text and "Mon 950" in text
    assert all(f"line_{number} " in text and f"end_{number}" in text for number in range(70))
    images = [found for page in pages for found in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])]
    assert len(images) == 1  # the formula
