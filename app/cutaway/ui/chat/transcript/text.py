"""One laid-out paragraph, which maps between points on screen and offsets in the source."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QPainter,
    QPen,
    QTextCharFormat,
    QTextLayout,
    QTextLine,
    QTextOption,
)

from ....text.markup.blocks import Run, runs_right_to_left
from ...widgets.theme import colour, font, is_colour
from .background import background
from .formulas import Formula, typeset

_ALIGNMENTS = {
    "left": Qt.AlignmentFlag.AlignLeft,
    "right": Qt.AlignmentFlag.AlignRight,
    "center": Qt.AlignmentFlag.AlignHCenter,
}


class Mark(NamedTuple):
    """A span of the source to highlight."""

    start: int
    end: int
    shade: QColor
    line: Qt.PenStyle | None = None  # a token's tint has one. Those are many, short, and painted more cheaply


@dataclass(frozen=True, slots=True)
class Look:
    """The font, colour and alignment of a paragraph."""

    size: int
    tone: str = "text"
    weight: int = 400
    mono: bool = False
    align: str = ""
    base: int = 0  # added to every offset, so that reasoning comes before the answer


def line_height(look: Look) -> int:
    return round(look.size * (1.55 if look.mono else 1.45))


def _units(text: str) -> int:
    """Qt counts in UTF-16."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


class Text:
    """Owns a paragraph's lines."""

    def __init__(self, runs: Sequence[Run], look: Look, width: float) -> None:
        self.look = look
        self.origin = QPointF()
        self.waiting = False
        self.right_to_left = not look.mono and runs_right_to_left(runs)
        self._font = font(look.size, look.weight, mono=look.mono)
        self._spans: list[tuple[int, int, Run]] = []  # in Qt's units
        self._formulas: list[tuple[int, Formula, float]] = []
        parts = []
        formats = []
        position = 0
        for run in runs:
            text, style = (
                self._formula(run, position, width) if "math" in run.styles else (run.text, self._format(run))
            )
            self._spans.append((position, end := position + _units(text), run))
            if style:
                formats.append(_range(position, end, style))
            parts.append(text)
            position = end
        self._layout = QTextLayout("".join(parts).replace("\n", "\u2028"), self._font)
        align = _ALIGNMENTS[look.align or ("right" if self.right_to_left else "left")]
        option = QTextOption(align | Qt.AlignmentFlag.AlignAbsolute)
        option.setTextDirection(
            Qt.LayoutDirection.RightToLeft if self.right_to_left else Qt.LayoutDirection.LeftToRight
        )
        wrap = QTextOption.WrapMode
        option.setWrapMode(wrap.WrapAnywhere if look.mono else wrap.WrapAtWordBoundaryOrAnywhere)
        option.setTabStopDistance(look.size * 2.4)
        self._layout.setTextOption(option)
        self._layout.setFormats(formats)
        self._layout.setCacheEnabled(True)
        self.width = width
        self._break_lines()

    def _format(self, run: Run) -> QTextCharFormat | None:
        if not (run.styles or run.link):
            return None
        style = QTextCharFormat()
        if "code" in run.styles:
            style.setFont(font(self.look.size - 1, mono=True))
        if "bold" in run.styles:
            style.setFontWeight(600)
        if run.styles & {"italic", "struck"}:
            style.setFontItalic("italic" in run.styles)
            style.setFontStrikeOut("struck" in run.styles)
        if tone := "accent" if run.link else next(filter(is_colour, run.styles - {"code"}), None):
            style.setForeground(colour(tone))
            style.setFontUnderline(bool(run.link))
        return style

    def _formula(self, run: Run, position: int, width: float) -> tuple[str, QTextCharFormat]:
        """An invisible character as wide as the formula, or the LaTeX itself while there is none."""
        key = (run.text, "display" in run.styles, round(self.look.size * 1.15), colour(self.look.tone).name())
        formula, waiting = background.get(typeset, *key)
        self.waiting |= waiting
        style = QTextCharFormat()
        if formula is None:
            style.setFont(font(self.look.size - 1, mono=True))
            return run.text.strip(), style
        scale = min(1.0, (width - 2) / max(formula.width, 1))
        self._formulas.append((position, formula, scale))
        style.setForeground(Qt.GlobalColor.transparent)
        style.setFontLetterSpacingType(QFont.SpacingType.AbsoluteSpacing)
        style.setFontLetterSpacing(formula.width * scale - QFontMetricsF(self._font).horizontalAdvance("i"))
        return "i", style

    def _break_lines(self) -> None:
        metrics = QFontMetricsF(self._font)
        self.line_height = line_height(self.look)
        usual_above = round((self.line_height + metrics.ascent() - metrics.descent()) / 2)
        self._lines: list[tuple[float, float, QTextLine]] = []  # the top and bottom of each
        self.height = self.natural_width = 0.0
        self._layout.beginLayout()
        while (line := self._layout.createLine()).isValid():
            line.setLineWidth(self.width)
            above = float(usual_above)
            below = float(self.line_height - usual_above)
            for position, formula, scale in self._formulas:
                if 0 <= position - line.textStart() < line.textLength():
                    above = max(above, formula.ascent * scale + 1)
                    below = max(below, formula.descent * scale + 1)
            # Every line sits on the same baseline, whatever fonts its scripts fall back to.
            line.setPosition(QPointF(0, self.height + round(above) - line.ascent()))
            self._lines.append((self.height, self.height + round(above + below), line))
            self.height += round(above + below)
            self.natural_width = max(self.natural_width, line.naturalTextWidth())
        self._layout.endLayout()

    @cached_property
    def _offsets(self) -> list[int]:
        """The source offset of each of Qt's units, and one for the end."""
        offsets: list[int] = []
        last = self.look.base
        for start, end, run in self._spans:
            first = run.offset + self.look.base
            last = (run.end or run.offset + len(run.text)) + self.look.base
            if run.end:
                offsets += [first] * (end - start)
            elif end - start == len(run.text):
                offsets += range(first, last)
            else:
                offsets += (first + index for index, letter in enumerate(run.text) for _ in range(_units(letter)))
        return [*offsets, last]

    @property
    def rect(self) -> QRectF:
        return QRectF(self.origin.x(), self.origin.y(), self.width, self.height)

    @property
    def is_empty(self) -> bool:
        return not self._spans

    def _unit_at(self, point: QPointF, on_character: bool) -> int | None:
        point = point - self.origin
        top, bottom, line = next((entry for entry in self._lines if point.y() < entry[1]), self._lines[-1])
        if not on_character:
            return line.xToCursor(point.x())
        ink = line.naturalTextRect()
        inside = top <= point.y() < bottom and ink.left() <= point.x() <= ink.right()
        return line.xToCursor(point.x(), QTextLine.CursorPosition.CursorOnCharacter) if inside else None

    def offset_at(self, point: QPointF) -> int:
        unit = self._unit_at(point, on_character=False) or 0
        return self._offsets[min(unit, len(self._offsets) - 1)]

    def character_at(self, point: QPointF) -> int | None:
        unit = self._unit_at(point, on_character=True)
        return None if unit is None else self._offsets[min(unit, len(self._offsets) - 1)]

    def link_at(self, point: QPointF) -> str:
        unit = self._unit_at(point, on_character=True)
        return next((run.link for start, end, run in self._spans if unit is not None and start <= unit < end), "")

    def extent(self) -> tuple[int, int]:
        return self._offsets[0], self._offsets[-1]

    def _rects(self, start: int, end: int) -> Iterator[QRectF]:
        for top, bottom, line in self._lines:
            first = max(start, line.textStart())
            last = min(end, line.textStart() + line.textLength())
            if first < last:
                left, right = sorted((_x(line, first), _x(line, last)))
                yield QRectF(left, top, right - left, bottom - top).translated(self.origin)

    def rect_of(self, offset: int) -> QRectF:
        unit = max(min(bisect_left(self._offsets, offset), len(self._offsets) - 2), 0)
        return next(self._rects(unit, unit + 1), self.rect)

    def end_point(self) -> QPointF:
        """Just past the last character, halfway up its line."""
        top, bottom, line = self._lines[-1]
        ink = line.naturalTextRect()
        return self.origin + QPointF(ink.left() - 9 if self.right_to_left else ink.right() + 9, (top + bottom) / 2)

    def extent_between(self, top: float, bottom: float) -> tuple[int, int]:
        """The source of the lines that reach between two heights in its box."""
        y = self.origin.y()
        lines = [line for above, below, line in self._lines if y + above < bottom and y + below > top]
        if not lines:
            return self.extent()
        last = min(lines[-1].textStart() + lines[-1].textLength(), len(self._offsets) - 1)
        return self._offsets[lines[0].textStart()], self._offsets[last]

    def changed_from(self, old: "Text") -> float:
        """The height in its box above which it looks as `old` did."""
        same = 0
        for (start, end, run), (_, old_end, before) in zip(self._spans, old._spans, strict=False):
            if run == before and end == old_end:
                same = end
                continue
            if replace(run, text=before.text) == before and run.text.startswith(before.text) and not run.end:
                same = start + _units(before.text)
            break
        now, then = ((text.origin, text.width, text.look, text.waiting, text.right_to_left) for text in (self, old))
        if now != then:
            return 0.0
        line = self._layout.lineForTextPosition(max(same - 1, 0)).lineNumber()
        return self.origin.y() + self._lines[max(line - 1, 0)][0]  # a word that grew may have left the line before

    def _tint(self, painter: QPainter, first: int, last: int, shade: QColor, style: Qt.PenStyle) -> None:
        painter.setPen(QPen(colour("secondary"), 1, style))
        for rect in self._rects(first, last):
            area = rect.adjusted(0, 1, 0, -1).toRect()
            painter.fillRect(area, shade)
            painter.drawLine(QLineF(area.left(), area.bottom() - 0.5, area.right(), area.bottom() - 0.5))

    def draw(self, painter: QPainter, marks: Sequence[Mark] = ()) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour("hover"))
        for start, end, run in self._spans:
            for rect in self._rects(start, end) if "code" in run.styles else ():
                painter.drawRoundedRect(rect.adjusted(-2, 1, 2, -1), 4, 4)
        selections = []
        for start, end, shade, line_style in marks:
            first = bisect_left(self._offsets, start)
            last = min(bisect_left(self._offsets, end), len(self._offsets) - 1)
            if first < last and line_style is not None:
                self._tint(painter, first, last, shade, line_style)
            elif first < last:  # Qt draws the line again for each, but follows text that changes direction
                style = QTextCharFormat()
                style.setBackground(shade)
                selections.append(_range(first, last, style))
        painter.setPen(colour(self.look.tone))
        self._layout.draw(painter, self.origin, selections)
        for position, formula, scale in self._formulas:
            line = self._layout.lineForTextPosition(position)
            x = min(_x(line, position), _x(line, position + 1))
            formula.draw(painter, self.origin.x() + x, self.origin.y() + line.y() + line.ascent(), scale)


def _x(line: QTextLine, unit: int) -> float:
    return float(line.cursorToX(unit)[0])  # type: ignore[index]


def _range(start: int, end: int, style: QTextCharFormat) -> QTextLayout.FormatRange:
    made = QTextLayout.FormatRange()
    made.start = start
    made.length = end - start
    made.format = style
    return made


def without_final_break(runs: list[Run]) -> list[Run]:
    return [*runs[:-1], replace(runs[-1], text=runs[-1].text.removesuffix("\n"))] if runs else runs
