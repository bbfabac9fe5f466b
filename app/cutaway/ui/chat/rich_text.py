"""Markdown's blocks written into a Qt document, for reading apart from the transcript. No HTML, so nothing is loaded."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import (
    QColor,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextLength,
    QTextOption,
    QTextTableFormat,
)

from ...text.markup.blocks import Block, Run, pieces_from, runs_right_to_left
from ...text.markup.highlight import highlight
from ...text.markup.parser import is_safe_link
from ..widgets.theme import font, is_colour

_HEADINGS = {1: 1.4, 2: 1.22, 3: 1.08}
_INDENT = 24
_ALIGNMENTS = {"right": Qt.AlignmentFlag.AlignRight, "center": Qt.AlignmentFlag.AlignHCenter}


def _direction(right_to_left: bool) -> Qt.LayoutDirection:
    return Qt.LayoutDirection.RightToLeft if right_to_left else Qt.LayoutDirection.LeftToRight


class RichText:
    """Writes at the end of a document. A formula or a diagram is written as its source, unless a subclass draws it."""

    def __init__(self, document: QTextDocument, size: int, colour: Callable[[str], QColor]) -> None:
        self.document = document
        self.size = size
        self.colour = colour
        self.cursor = QTextCursor(document)
        self._is_fresh = True  # the cursor is in an empty paragraph, which the next one can use
        document.setDefaultFont(font(size))
        document.setUndoRedoEnabled(False)
        option = QTextOption()
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        option.setTabStopDistance(_INDENT)
        document.setDefaultTextOption(option)

    def style(
        self, tone: str = "text", scale: float = 1, weight: int = 400, *, mono: bool = False
    ) -> QTextCharFormat:
        style = QTextCharFormat()
        style.setFont(font(round(self.size * scale) - mono, weight, mono=mono))
        style.setForeground(self.colour(tone))
        return style

    def begin(self, gap: float = 8, *, right_to_left: bool = False) -> QTextBlockFormat:
        """A new paragraph. Its format is returned, to be changed and set again."""
        form = QTextBlockFormat()
        form.setTopMargin(gap)
        form.setLayoutDirection(_direction(right_to_left))
        form.setLineHeight(self.size * 0.25, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value)
        if self._is_fresh:
            self.cursor.setBlockFormat(form)
        else:
            self.cursor.insertBlock(form)
        self._is_fresh = False
        return form

    def line(self, text: str, style: QTextCharFormat, gap: float = 8) -> None:
        self.begin(gap, right_to_left=runs_right_to_left([Run(text, 0)]))
        self.cursor.insertText(text.replace("\n", "\u2028"), style)

    def formula(self, cursor: QTextCursor, run: Run) -> bool:
        """Whether it was drawn."""
        return False

    def diagram(self, language: str, source: str) -> bool:
        """Whether it was drawn."""
        return False

    def _runs(
        self, cursor: QTextCursor, runs: Sequence[Run], tone: str, scale: float = 1, weight: int = 400
    ) -> None:
        for run in runs:
            if "math" in run.styles and self.formula(cursor, run):
                continue
            is_mono = bool(run.styles & {"code", "math"})
            style = self.style(
                "accent" if run.link else tone, scale, 600 if "bold" in run.styles else weight, mono=is_mono
            )
            style.setFontItalic("italic" in run.styles)
            style.setFontStrikeOut("struck" in run.styles)
            if run.link and is_safe_link(run.link):
                style.setAnchor(True)
                style.setAnchorHref(run.link)
            cursor.insertText(run.text.replace("\n", "\u2028"), style)

    def _prose(self, pieces: Sequence[Block]) -> None:
        head = pieces[0]
        runs = [run for piece in pieces for run in piece.runs]
        right_to_left = runs_right_to_left(runs)
        form = self.begin(14 if head.heading else 4 if head.marker else 8, right_to_left=right_to_left)
        form.setLeftMargin(head.indent * _INDENT + head.quotes * 16)
        form.setTextIndent(-_INDENT * bool(head.marker))
        if head.kind == "math":
            form.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.cursor.setBlockFormat(form)
        if head.marker or head.kind == "rule":
            self.cursor.insertText(f"{head.marker}\t" if head.marker else "———", self.style("dim"))
        tone = "secondary" if head.quotes else "text"
        self._runs(self.cursor, runs, tone, _HEADINGS.get(head.heading, 1), 600 if head.heading else 400)

    def _grid(self, head: Block, padding: int) -> QTextTableFormat:
        form = QTextTableFormat()
        form.setWidth(QTextLength(QTextLength.Type.PercentageLength, 100))
        form.setTopMargin(8)
        form.setBottomMargin(8)
        form.setLeftMargin(head.indent * _INDENT)
        form.setCellPadding(padding)
        form.setCellSpacing(0)
        form.setBorderCollapse(True)
        form.setBorder(1)
        form.setBorderStyle(QTextTableFormat.BorderStyle.BorderStyle_Solid)
        form.setBorderBrush(self.colour("track"))
        return form

    def _leave_table(self) -> None:
        self.cursor.movePosition(QTextCursor.MoveOperation.End)
        self._is_fresh = True

    def _code(self, pieces: Sequence[Block]) -> None:
        head = pieces[0]
        lines = [run for piece in pieces for run in piece.runs]
        if self.diagram(head.language, "".join(line.text for line in lines)):
            return
        cell = self.cursor.insertTable(1, 1, self._grid(head, 8)).cellAt(0, 0)
        shade = cell.format()
        shade.setBackground(self.colour("code"))
        cell.setFormat(shade)
        cursor = cell.firstCursorPosition()
        for run in highlight(lines, head.language):
            cursor.insertText(
                run.text, self.style(next(filter(is_colour, run.styles - {"code"}), "text"), mono=True)
            )
        if cursor.atBlockStart():
            cursor.deletePreviousChar()
        self._leave_table()

    def _table(self, pieces: Sequence[Block]) -> None:
        head = pieces[0]
        rows = [row for piece in pieces for row in piece.rows]
        columns = max(map(len, rows))
        is_mirrored = runs_right_to_left(*rows[0])
        form = self._grid(head, 5)
        form.setHeaderRowCount(1)  # so that it is repeated on each page
        table = self.cursor.insertTable(len(rows), columns, form)
        for number, row in enumerate(rows):
            for place, cell in enumerate(row):
                cursor = table.cellAt(number, columns - 1 - place if is_mirrored else place).firstCursorPosition()
                paragraph = QTextBlockFormat()
                paragraph.setLayoutDirection(_direction(is_mirrored))
                if alignment := _ALIGNMENTS.get("".join(head.alignments[place : place + 1])):
                    paragraph.setAlignment(alignment)
                cursor.setBlockFormat(paragraph)
                self._runs(cursor, cell, "text", weight=400 if number else 600)
        self._leave_table()

    def blocks(self, blocks: Sequence[Block]) -> None:
        index = 0
        while index < len(blocks):
            pieces = pieces_from(blocks, index)
            {"code": self._code, "table": self._table}.get(pieces[0].kind, self._prose)(pieces)
            index += len(pieces)
