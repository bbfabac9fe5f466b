import threading
from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QLabel

import samples
from cutaway.answering import evidence
from cutaway.documents import originals
from cutaway.documents.citations import Source
from cutaway.documents.indexing import signature_of
from cutaway.ui.documents.sources import Sources
from cutaway.ui.state.player import Player
from cutaway.ui.state.worker import Follower
from cutaway.waiting import NEVER
from driving import chat_of, click, store_chats

PAGES = ["No dogs are allowed.", "Keys are not copied. The deposit is 950 pounds."]
ANSWER = "You paid a deposit of 950 pounds."


def source_of(file, text, location="line 1", number=1):
    signature = signature_of(file)
    return Source(
        path=str(file), location=location, text=text, signature=signature, part=number, parts=2, number=number
    )


@pytest.fixture
def lease(tmp_path):
    file = samples.pdf(tmp_path / "lease.pdf", [PAGES[0], f") Tj 0 -600 Td ({PAGES[1]}"])
    return [source_of(file, text, f"page {number}", number) for number, text in enumerate(PAGES, start=1)]


@pytest.fixture
def show(qtbot):
    panel = Sources(Player(None), print)
    qtbot.addWidget(panel)
    panel.resize(400, 520)
    panel.show()
    panel.activateWindow()
    qtbot.waitActive(panel)

    def show(*sources):
        panel.present(*evidence.quotations(sources, ANSWER))
        return panel

    yield show
    panel.clear()


def marked(panel):
    return [mark.cursor.selectedText() for mark in panel.text.extraSelections()]


def test_an_uncited_answer_opens_at_its_page_and_deleting_it_leaves_nothing(qtbot, open_window, lease):
    chat = chat_of("How much?", ANSWER)
    question, reply = chat.path()
    question.info = question.info.model_copy(update={"sources": tuple(lease)})
    reply.info = reply.info.model_copy(update={"given": (1, 2)})
    store_chats(chat)
    window = open_window()
    window.resize(1000, 560)
    window.session.open_chat.open(chat.id)
    window.transcript_actions.show_sources(window.session.chat.path()[1], 1)
    panel = window.sources
    assert (panel.title.text(), panel.reason.text()) == ("lease.pdf, page 1", "")
    click(qtbot, window.transcript, 1, "source")
    assert (panel.title.text(), panel.reason.text()) == ("lease.pdf, page 2", "Closest to the answer")
    paper = panel.page.paper
    qtbot.waitUntil(lambda: paper.image.width() == round(paper.width() * paper.devicePixelRatio()), timeout=30_000)
    area = paper.area_of(paper.closest[0]).toRect()
    assert panel.page.verticalScrollBar().value() and paper.visibleRegion().boundingRect().contains(area)
    assert paper.grab(area).toImage().pixelColor(area.width() // 2, 0).blue() < 200

    window.session.messages.delete(window.session.chat.path()[0], whole_version=False)
    assert window.dock.isHidden() and paper.image.isNull() and not panel.list.count()
    assert not (panel.text.toPlainText() or panel.text.accessibleDescription())
    assert not any("lease" in words.text() + words.toolTip() for words in panel.findChildren(QLabel))


def test_a_late_drawing_is_not_shown_for_another_source(qtbot, show, lease, tmp_path, monkeypatch):
    [page] = originals.page_of(lease[1], "", [], 50, NEVER)
    let_go = threading.Event()
    monkeypatch.setattr(originals, "page_of", lambda *_: (page for _ in [0] if let_go.wait(30)))
    panel = show(lease[1])
    qtbot.waitUntil(lambda: bool(panel.findChildren(Follower)))
    show(source_of(tmp_path / "a.txt", "Other"))
    let_go.set()
    qtbot.waitUntil(lambda: not panel.findChildren(Follower))
    assert panel.page.paper.image.isNull()


def test_a_scan_has_its_text_and_a_changed_or_lost_file_says_so(qtbot, show, lease, tmp_path):
    panel = show(replace(lease[1], location="page 2 (recognised text)"))
    qtbot.waitUntil(lambda: not panel.page.paper.image.isNull(), timeout=30_000)
    assert not panel.page.paper.passage and panel.text.isVisible() and "recognised" in panel.remark.text()
    file = samples.pdf(tmp_path / "lease.pdf", ["New"])
    show(*lease)
    assert panel.remark.text().startswith(originals.CHANGED) and panel.open.isVisible()
    assert panel.page.isHidden() and panel.text.toPlainText() == PAGES[1]
    file.unlink()
    panel.open.click()
    assert panel.remark.text().startswith(originals.GONE) and panel.open.isHidden() and panel.reveal.isHidden()


def test_text_stays_text_with_its_closest_sentence_in_view(qtbot, show, tmp_path):
    text = (
        '<img src="a.png"> 🙂\n\n'
        + "Nothing to see.\n\n" * 40
        + "Keys are never copied. The deposit\nis 950 pounds."
    )
    panel = show(source_of(tmp_path / "a.md", text))
    assert panel.text.toPlainText().startswith('<img src="a.png">')
    assert marked(panel) == ["The deposit is 950 pounds."]
    [mark] = panel.text.extraSelections()
    qtbot.waitUntil(lambda: panel.text.viewport().rect().contains(panel.text.cursorRect(mark.cursor)))
    panel.views.buttons["given"].click()
    assert panel.text.toPlainText() == text


def test_the_keyboard_reaches_everything_and_a_script_is_only_revealed(qtbot, show, lease, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url.toLocalFile()) or True)
    (script := tmp_path / "run.sh").write_text("true")
    panel = show(*lease, source_of(script, "true", number=3))
    names = []
    while not panel.open.hasFocus() and len(names) < 12:
        names.append(QApplication.focusWidget().accessibleName())
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
    assert all(names) and {"Enlarge the page", "Show: Page", "The page", "Passage", "Show in Folder"} < set(names)
    qtbot.keyClick(panel.open, Qt.Key.Key_Space)
    qtbot.keyClick(panel.list, Qt.Key.Key_Down)
    assert panel.open.isHidden()
    qtbot.keyClick(panel.reveal, Qt.Key.Key_Space)
    assert opened == [str(tmp_path.resolve() / "lease.pdf"), str(tmp_path.resolve())]
