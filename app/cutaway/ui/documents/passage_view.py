"""A passage's text, with its closest sentences marked."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QFontMetricsF, QResizeEvent, QTextBlockFormat, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QSizePolicy, QTextEdit

from ...answering.evidence import Quotation
from ..widgets.theme import BODY, colour, font, theme

_LINE_HEIGHT = 1.5  # of the type's size
_DEEPEST_HANG = 16  # spaces


def _units(text: str) -> int:
    """Qt counts in UTF-16."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


class PassageView(QTextEdit):
    """Text only ever goes in through a cursor, as plain text, so nothing in it can load a file."""

    def __init__(self) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True, undoRedoEnabled=False)
        self.setAccessibleName("Passage")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(110)
        self.document().setDocumentMargin(11)
        self._quotation: Quotation | None = None
        self._settle = QTimer(self, singleShot=True)  # places are known only once it is laid out
        self._settle.timeout.connect(self._reveal)
        theme.changed.connect(self._set)

    def present(self, quotation: Quotation | None) -> None:
        self._quotation = quotation
        self._set()

    def _set(self) -> None:
        self.setExtraSelections([])
        self.clear()
        self.setAccessibleDescription("")
        if not (quotation := self._quotation):
            return
        cursor = QTextCursor(self.document())
        for place, (text, is_fixed) in enumerate(quotation.paragraphs):
            size = theme.px(12 if is_fixed else BODY)
            is_tight = not place or (is_fixed and quotation.paragraphs[place - 1].is_fixed)
            block = QTextBlockFormat()
            block.setLineHeight(size * _LINE_HEIGHT, QTextBlockFormat.LineHeightTypes.MinimumHeight.value)
            block.setTopMargin(0 if is_tight else theme.px(10))
            letters = QTextCharFormat()
            letters.setFont(font(size, mono=is_fixed))
            if is_fixed:  # what wraps hangs in, so that each line's start can be seen
                indent = min(len(text) - len(text.lstrip(" ")), _DEEPEST_HANG) + 2
                hang = QFontMetricsF(letters.font()).horizontalAdvance(" " * indent)
                block.setLeftMargin(hang)
                block.setTextIndent(-hang)
            if place:
                cursor.insertBlock()
            cursor.setBlockFormat(block)
            cursor.setBlockCharFormat(letters)
            cursor.insertText(text, letters)
        self.setTabStopDistance(theme.px(28))
        self._mark(quotation)
        self._settle.start()

    def _mark(self, quotation: Quotation) -> None:
        text = quotation.text
        marks = []
        for start, end in quotation.closest:
            cursor = QTextCursor(self.document())
            cursor.setPosition(_units(text[:start]))
            cursor.setPosition(_units(text[:end]), QTextCursor.MoveMode.KeepAnchor)
            mark = QTextEdit.ExtraSelection()
            mark.cursor = cursor
            mark.format.setBackground(colour("tint_medium"))
            marks.append(mark)
        self.setExtraSelections(marks)
        if marks:
            self.setAccessibleDescription(
                "Marked: " + " ".join(text[start:end] for start, end in quotation.closest)
            )

    def _reveal(self) -> None:
        top = 0
        if marks := self.extraSelections():
            cursor = QTextCursor(self.document())
            cursor.setPosition(marks[0].cursor.selectionStart())
            lines_before = self.viewport().height() // 4 // round(theme.px(BODY) * _LINE_HEIGHT)
            if cursor.movePosition(QTextCursor.MoveOperation.Up, n=lines_before):  # or it is near the top
                top = self.verticalScrollBar().value() + self.cursorRect(cursor).top() - 2
        self.verticalScrollBar().setValue(top)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._settle.start()
