"""The card of a query: its SQL, its result as a table or a chart, and how many rows were counted."""

from PySide6.QtCore import QPointF, QRectF

from ....documents.citations import Source
from ....documents.tables.result import QueryResult, as_shown
from ....documents.tables.series import series_of
from ....text.wording import count
from ...widgets.theme import theme
from . import charts
from .boxes import Box, Spot
from .cards import paragraph
from .text import Look

# The ways to show a result. Each is also the action of the spot that chooses it.
TABLE, LONG_TABLE, BARS, LINE = "as table", "as long table", "as bars", "as line"
VIEWS = (TABLE, LONG_TABLE, BARS, LINE)
_FOLDED_ROWS = 8
_UNFOLDED_ROWS = 100
_WIDEST_COLUMN = 260


def views_of(result: QueryResult) -> dict[str, str]:
    """Those that suit it, with their names."""
    if not series_of(result):
        return {}
    return {TABLE: "Table"} | ({BARS: "Bars"} if len(result.rows) <= charts.MOST_BARS else {}) | {LINE: "Line"}


def _head(box: Box, source: Source, result: QueryResult, view: str, width: float) -> None:
    box.height = theme.px(34)
    middle = box.height / 2 + 1
    inset = theme.px(14)
    glyph, tone = ("warning-circle", "error") if result.error else ("table", "accent")
    box.glyph(glyph, QPointF(inset + theme.px(7), middle), tone)
    title = "The query failed" if result.error else "Query"
    x = box.caption(title, inset + theme.px(22), middle, "text", 600).right() + theme.px(18)
    for choice, name in views_of(result).items():
        is_shown = choice == (TABLE if view == LONG_TABLE else view)
        x = box.choice(name, x, middle, choice, source.number, is_shown=is_shown)
    right = width - inset - theme.px(7)
    tools = [("download-simple", "save result", "Save as CSV…"), ("copy", "copy result", "Copy this table")]
    for glyph, action, tip in tools if result.columns else ():
        box.spots.append(Spot(box.glyph(glyph, QPointF(right, middle), size=14), action, tip, source.number))
        right -= theme.px(28)


def _table(box: Box, source: Source, result: QueryResult, view: str, left: float, width: float) -> None:
    """As many columns as fit. Copy and Save have them all."""
    rows = result.rows[: _UNFOLDED_ROWS if view == LONG_TABLE else _FOLDED_ROWS]
    line = theme.px(26)
    gap = theme.px(22)
    x = left
    shown = 0
    for place, name in enumerate(result.columns):
        cells = [row[place] for row in rows]
        decimals = max(
            (len(as_shown(cell).partition(".")[2]) for cell in cells if isinstance(cell, float)), default=0
        )
        texts = [name, *(as_shown(cell, decimals=decimals) for cell in cells)]
        size = min(
            max(Box().caption(text, 0, 0, weight=600).width() for text in texts) + 1,
            theme.px(_WIDEST_COLUMN),
            width,
        )
        if x + size > left + width:
            break
        are_numbers = not any(isinstance(cell, str) for cell in cells)
        for number, text in enumerate(texts):
            middle = box.height + (number + 0.5) * line
            area = box.caption(
                text, -(x + size) if are_numbers else x, middle, "text", 400 if number else 600, size
            )
            if area.width() > size - theme.px(20) and len(text) > 20:
                box.spots.append(Spot(area, "", text[:500]))
        x += size + gap
        shown += 1
    for number in range(len(rows) or 1):
        box.fill(QRectF(left, box.height + (number + 1) * line, x - gap - left, 1), "hairline" if number else "cut")
    box.height += (len(rows) + 1) * line
    parts = ((len(result.rows) - len(rows), "more row"), (len(result.columns) - shown, "more column"))
    more = " and ".join(count(number, noun) for number, noun in parts if number)
    middle = box.height + line / 2
    x = left
    if more or not rows:
        x = box.caption(f"And {more}" if more else "No rows", left, middle).right() + 14
    if len(result.rows) > _FOLDED_ROWS:
        word, other = ("Show Fewer", TABLE) if view == LONG_TABLE else ("Show More", LONG_TABLE)
        box.spots.append(
            Spot(box.caption(word, x, middle, "accent", 600).adjusted(-6, 0, 6, 0), other, "", source.number)
        )
    box.height += line * (x > left or len(result.rows) > _FOLDED_ROWS)


def query_card(source: Source, view: str, width: float) -> Box:
    result = source.result
    assert result
    box = Box()
    inset = theme.px(14)
    inner = width - 2 * inset
    _head(box, source, result, view, width)
    if result.sql:
        area = paragraph(box, result.sql, Look(theme.px(12), "secondary", mono=True), inset, inner)
        box.spots.append(Spot(area, "copy query", "Copy this query", source.number))
        box.height += 8
    box.fill(QRectF(0, box.height, width, 1), "hairline")
    box.height += 6
    if view in (BARS, LINE):
        for series in series_of(result):
            (charts.bars if view == BARS else charts.line)(box, series, inset, inner)
    elif result.columns:
        _table(box, source, result, view, inset, inner)
    box.height += 4
    paragraph(box, result.error or result.account, Look(theme.px(12), "secondary"), inset, inner)
    box.height += 10
    box.frame(width)
    return box
