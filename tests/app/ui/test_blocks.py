import csv
import io
from urllib.request import ProxyHandler, build_opener

import lxml.html
import psutil
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QDesktopServices, QGuiApplication, QWheelEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QMenu

from cutaway.previews import drawing
from cutaway.ui.widgets.theme import theme
from driving import chat_of, click, point_at, spot, store_chats

DIAGRAM = "```mermaid\ngraph TD\n" + "".join(f"N{number} --> End\n" for number in range(12)) + "```\n"


@pytest.fixture
def show(open_window):
    def show(reply):
        store_chats(chat := chat_of("question", reply))
        window = open_window(wait=False)
        window.resize(720, 900)
        window.session.open_chat.open(chat.id)
        QApplication.processEvents()
        return window, window.transcript, window.transcript.rows.nodes[1]

    return show


def shown_text(view):
    view.grab()
    return "".join(text._layout.text() for _, text in view.rows.layout(1).texts())


def save_to(window, file):
    [dialog] = [dialog for dialog in window.findChildren(QFileDialog) if dialog.isVisible()]
    dialog.filesSelected.emit([str(file)])
    suffix = dialog.defaultSuffix()
    dialog.close()
    return suffix


def test_a_diagram_is_drawn_once_it_is_whole_and_can_be_switched_found_and_saved(
    qtbot, show, monkeypatch, tmp_path
):
    asked, draw = [], drawing.draw
    monkeypatch.setattr(drawing, "draw", lambda *given: asked.append(given[2]) or draw(*given))
    window, view, reply = show("")
    reply.status = "writing"
    text = DIAGRAM + "\nAnd more words."
    for end in range(0, len(text) + 5, 5):
        reply.content = text[:end]
        view.show_growth()
    qtbot.waitUntil(lambda: "graph TD" not in shown_text(view), timeout=30_000)
    assert shown_text(view) == "And more words."
    click(qtbot, view, 1, "as source")
    assert "N11 --> End" in shown_text(view)
    [(_, entries)] = window.transcript_actions.blocks.listed(reply)
    entries["Show Diagram"]()
    assert "N11" not in shown_text(view)
    for name in ("a.png", "a.svg"):
        entries["Save Diagram As…"]()
        save_to(window, tmp_path / name)
    assert Image.open(tmp_path / "a.png").width > 200 and ">N11<" in (tmp_path / "a.svg").read_text()
    view.reveal(1, text.index("N11"))
    assert "N11" in shown_text(view)
    assert asked == [theme.scheme]


def test_leaving_a_chat_ends_its_drawing(qtbot, show, monkeypatch):
    def drawings():
        return [child for child in psutil.Process().children() if "cutaway.previews.isolated" in child.cmdline()]

    monkeypatch.setattr(drawing, "MAX_SECONDS", 60)
    slow = '<filter id="f"><feTurbulence baseFrequency=".1" numOctaves="99999999"/></filter><rect width="99" height="99" filter="url(#f)"/>'
    window, view, _ = show(f"```svg\n<svg>{slow}</svg>\n```")
    qtbot.waitUntil(lambda: bool(drawings()), timeout=20_000)
    [process] = drawings()
    window.session.open_chat.new()
    qtbot.waitUntil(lambda: not process.is_running(), timeout=20_000)
    assert not view.rows.diagrams


def test_the_keyboard_copies_a_long_table_saves_code_and_opens_a_page(qtbot, show, monkeypatch, tmp_path):
    rows = "| =1+1 | -5 |\n| **a**<br>b | <i> |\n| @x | -2+A1 |\n" + "| r | 1 |\n" * 40
    window, view, _ = show(f"| A | B |\n|-|-|\n{rows}\n```html\n<p>Hi</p>\n```")
    qtbot.keyClick(view, Qt.Key.Key_End)
    qtbot.keyClick(view, Qt.Key.Key_Return)
    entries = {entry.text(): entry for menu in view.findChildren(QMenu) for entry in menu.actions()}
    entries["Copy Table"].trigger()
    data = QGuiApplication.clipboard().mimeData()
    cells = [["A", "B"], ["'=1+1", "-5"], ["a\nb", "<i>"], ["'@x", "'-2+A1"], *[["r", "1"]] * 40]
    assert list(csv.reader(io.StringIO(data.text()), delimiter="\t")) == cells
    pasted = [["\n".join(cell.itertext()) for cell in row] for row in lxml.html.fromstring(data.html()).iter("tr")]
    assert pasted == cells and "<b>a</b>" in data.html()
    entries["Save Code As…"].trigger()
    assert save_to(window, tmp_path / "a.html") == "html"
    assert (tmp_path / "a.html").read_text() == "<p>Hi</p>\n"
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url.toString()) or True)
    entries["Open in Browser"].trigger()
    assert b"&lt;p&gt;Hi" in build_opener(ProxyHandler({})).open(opened[0]).read()


@pytest.mark.parametrize(
    "reply",
    [
        "```\nfirst " + "word " * 40 + "last\n" + "x\n" * 12 + "```",
        "| first |"
        + " a |" * 8
        + " b |\n"
        + "|-" * 10
        + "|\n"
        + "| x |\n" * 13
        + "| x |"
        + " Algorithmically |" * 8
        + " last |",
    ],
    ids=["code", "table"],
)
def test_what_is_too_wide_scrolls_sideways(qtbot, show, reply):
    _, view, _ = show(reply)
    view.grab()
    assert all(
        text._layout.lineCount() == text._layout.text().count("\u2028") + 1
        for _, text in view.rows.layout(1).texts()
    )

    def x_of(word):
        return point_at(view, 1, reply.index(word)).x()

    start = x_of("first")
    assert x_of("last") > view.width()
    place = QPointF(point_at(view, 1, reply.index("first")))
    still = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(view.viewport(), QWheelEvent(place, place, QPoint(-30, 2), QPoint(-60, 4), *still))
    assert x_of("first") == start - 30
    view.focused_row = 1
    qtbot.keyClick(view, Qt.Key.Key_Left, Qt.KeyboardModifier.ShiftModifier)
    assert x_of("first") == start
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=spot(view, 1, "slide"))
    assert x_of("first") < start
    view.reveal(1, reply.index("last"))
    assert 0 < x_of("last") < view.width()
    inside = view.locate(QPointF(point_at(view, 1, reply.index("last"))))[1]
    assert view.rows.layout(1).offset_at(inside) == reply.index("last")


def test_an_arabic_table_starts_at_the_right_and_copy_has_one_meaning(qtbot, show):
    reply = "| الاسم | العمر |\n|-|-|\n| Sam | 4 |\n\nA **bold** end"
    window, view, node = show(reply)
    assert point_at(view, 1, reply.index("Sam")).x() > point_at(view, 1, reply.index("4")).x() > view.width() / 2
    clipboard = QGuiApplication.clipboard()
    click(qtbot, view, 1, "copy")
    by_button = (clipboard.text(), clipboard.mimeData().html())
    clipboard.clear()
    next(entry for entry in window.transcript_actions.menu_for(node).actions() if entry.text() == "Copy").trigger()
    assert by_button == (clipboard.text(), clipboard.mimeData().html()) and by_button[0].endswith("A bold end")
