import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QImage

from cutaway.ui.chat.transcript.view import Transcript
from cutaway.ui.widgets.theme import theme
from driving import chat_of, click, point_at

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def show(qtbot):
    def show(*texts):
        theme.apply("light")
        view = Transcript()
        qtbot.addWidget(view)
        view.resize(800, 500)
        view.show()
        view.show_chat(chat_of(*texts), to_end=True)
        return view

    return show


def drag(qtbot, view, start, end):
    qtbot.mousePress(view.viewport(), LEFT, pos=point_at(view, *start))
    qtbot.mouseMove(view.viewport(), point_at(view, *end))
    qtbot.mouseRelease(view.viewport(), LEFT, pos=point_at(view, *end))


def grow(view, text):
    reply = view.rows.nodes[-1]
    reply.status, reply.content = "writing", reply.content + text
    view.show_growth()


def test_a_selection_spans_messages_survives_streaming_and_copies_both_ways(qtbot, show):
    view = show("😀 first question", "A **bold** answer that goes on")
    drag(qtbot, view, (0, 8), (1, 17))
    grow(view, "\n\nand on")
    view.resize(600, 500)
    view.copy()
    clipboard = QGuiApplication.clipboard()
    assert clipboard.text() == "question\n\nA bold answer"
    assert "<strong>bold</strong>" in clipboard.mimeData().html()
    view.copy(as_markdown=True)
    assert clipboard.text() == "question\n\nA **bold** answer"
    clipboard.clear()


def test_only_the_messages_in_sight_are_built(show):
    view = show(*[f"Message {number}\n\nwith two paragraphs" for number in range(2000)])
    view.grab()
    assert len(view.rows.built) < 12
    view.verticalScrollBar().setValue(0)
    view.grab()
    assert view.rows.nodes[0].id in view.rows.built
    assert len(view.rows.built) < 24


def test_scrolling_up_moves_the_text_by_exactly_the_scroll(show):
    view = show(*[f"# Message {number}\n\n- a\n- b" for number in range(200)])
    bar = view.verticalScrollBar()
    for _ in range(30):
        index = view.rows.index_at(bar.value()) + 1
        before = view.corner_of(index).y()
        bar.setValue(bar.value() - 90)
        assert view.corner_of(index).y() == before + 90


def test_it_follows_the_reply_only_from_the_bottom(show):
    view = show("question", "line\n\n" * 60)
    bar = view.verticalScrollBar()
    grow(view, "more\n\n" * 5)
    assert bar.value() == bar.maximum() > 0
    bar.setValue(100)
    grow(view, "more\n\n" * 5)
    assert bar.value() == 100


def test_streaming_lays_out_only_the_last_block(show):
    view = show("question", "")
    grow(view, "one\n\ntwo\n\nthree")
    before = [text for _, text in view.rows.layout(1).texts()]
    grow(view, " and more")
    after = [text for _, text in view.rows.layout(1).texts()]
    assert [old is new for old, new in zip(before, after, strict=True)] == [True, True, False]


def test_each_paragraph_has_its_own_direction_and_code_stays_left_to_right(show):
    view = show("question", "مرحبا بالعالم\n\nHello world\n\n```\nمرحبا = 1\n```")
    assert [text.right_to_left for _, text in view.rows.layout(1).texts()] == [True, False, False]
    assert point_at(view, 1, 0).x() > 600 > 100 > point_at(view, 1, 15).x()


def test_math_is_typeset_and_bad_math_is_shown_as_typed(qtbot, show):
    view = show("question", r"A $\frac{a}{b}$ and $\frac{$ end" + "\n\n$$\\sum_i x_i$$")

    def texts():
        return [text for _, text in view.rows.layout(1).texts()]

    qtbot.waitUntil(lambda: not any(text.waiting for text in texts()), timeout=20_000)
    assert [len(text._formulas) for text in texts()] == [1, 1]
    assert r"\frac{" in texts()[0]._layout.text()
    corner, formula = list(view.rows.layout(1).texts())[1]
    picture = view.viewport().grab(formula.rect.translated(corner + view.corner_of(1)).toRect()).toImage()
    assert any(picture.pixelColor(x, picture.height() // 2).lightness() < 128 for x in range(picture.width()))


def test_clicks_reach_links_and_buttons(qtbot, show):
    view = show("question", "See [this](https://example.invalid/a).\n\n```\ncode\n```")
    spots = []
    view.activated.connect(lambda spot, *_: spots.append((spot.action, spot.tip)))
    qtbot.mouseMove(view.viewport(), point_at(view, 1, 6))
    qtbot.mouseClick(view.viewport(), LEFT, pos=point_at(view, 1, 1))
    assert spots == []
    qtbot.mouseClick(view.viewport(), LEFT, pos=point_at(view, 1, 6))
    click(qtbot, view, 1, "copy code")
    assert spots == [("link", "https://example.invalid/a"), ("copy code", "Copy this code")]


def test_the_keyboard_reaches_each_message(qtbot, show):
    view = show("question", "answer")
    for key in (Qt.Key.Key_Up, Qt.Key.Key_Up):
        qtbot.keyClick(view, key)
    assert view.rows.nodes[view.focused_row].content == "question"
    with qtbot.waitSignal(view.activated) as signal:
        qtbot.keyClick(view, Qt.Key.Key_Return)
    assert (signal.args[0].action, signal.args[1].content) == ("menu", "question")


def test_the_text_zooms(show):
    view = show("question", "answer")
    height = view.rows.layout(1).height
    theme.set_zoom(5)
    assert view.rows.layout(1).height > 1.3 * height
    theme.set_zoom(0)


def test_painting_only_what_changed_gives_the_same_picture(qtbot, show):
    view = show("question", "")
    text = (
        "Some **words** that go on and on.\n\n- a\n- b\n\n```\n" + "code\n" * 25 + "```\n\n| a |\n|-|\n| wider |\n"
    )
    for start in range(0, len(text), 9):
        grow(view, text[start : start + 9])
        qtbot.wait(1)
    qtbot.wait(100)
    on_screen = view.screen().grabWindow(view.winId()).toImage().convertToFormat(QImage.Format.Format_RGB32)
    assert on_screen == view.grab().toImage().convertToFormat(QImage.Format.Format_RGB32)
