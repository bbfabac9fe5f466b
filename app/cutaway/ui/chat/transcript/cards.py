"""What stands beside a reply's text: the card of a tool call, and the sources under an answer."""

import json
from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QPointF, QRectF

from ....chats.tree import Node
from ....documents import citations
from ....text.markup.blocks import Run
from ...widgets.theme import theme
from .boxes import Box, Spot
from .text import Look, Text

_MOST_CITED = 12
_STATES = {
    "writing": ("circle-dashed", "accent"),
    "done": ("check-circle", "ok"),
    "failed": ("warning-circle", "error"),
}


def _paragraph(box: Box, text: str, look: Look, x: float, width: float) -> QRectF:
    """Text that is no part of the message's own, so it is not selected with it."""
    drawn = Text([Run(text, 0)], look, width)
    drawn.origin = QPointF(x, box.height)
    box.shapes.append(drawn.draw)
    box.height += drawn.height
    return QRectF(x, drawn.origin.y(), min(drawn.natural_width, width), drawn.height)


def _arguments(text: str) -> str:
    try:
        values = json.loads(text).items()
    except (ValueError, AttributeError):
        return text
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in values
    )


def tool_card(node: Node, width: float, unfolded: bool, activity: str) -> Box:
    """Folded, it has the start of the arguments and of the result. A call that is not over shows all it was given."""
    assert node.call
    box = Box()
    head = theme.px(34)
    inset = theme.px(14)
    glyph, tone = _STATES.get(node.status, ("minus-circle", "secondary"))
    box.glyph(glyph, QPointF(inset + theme.px(7), head / 2 + 1), tone)
    name = box.caption(
        node.call.name or "A malformed call", inset + theme.px(22), head / 2 + 1, "text", 600, width / 2
    )
    state = {"writing": activity, "done": "", "failed": "Failed"}.get(node.status, "Stopped")
    box.caption(state, name.right() + 10, head / 2 + 1, tone, 500)
    box.height = head
    look = Look(theme.px(12), "secondary", mono=True)
    sources = node.info.sources
    result = "\n".join(f"[{source.number}] {source.title}" for source in sources) or node.content
    folds = False
    for text, shade in ((_arguments(node.call.arguments), "secondary"), (result, "text")):
        start = "\n".join(text[:240].split("\n")[:3])
        folds |= start != text and node.status != "writing"
        if text:
            shown = text if unfolded or node.status == "writing" or start == text else f"{start}…"
            if shade == "text":
                box.fill(QRectF(0, box.height, width, 1), "hairline")
                box.height += 8
            area = _paragraph(box, shown, replace(look, tone=shade), inset, width - 2 * inset)
            box.height += 8
            if sources and shade == "text":
                box.spots.append(Spot(area, "source", "Show these passages", sources[0].number))
    if folds:
        box.glyph("caret-down" if unfolded else "caret-right", QPointF(width - inset - 4, head / 2 + 1), size=12)
        box.spots.append(Spot(QRectF(4, 4, width - 8, head - 8), "fold", "Show or hide all of this call"))
    box.fill(QRectF(0, 0, width, box.height), "code", 10, "hairline")
    box.shapes.insert(0, box.shapes.pop())  # behind the rest
    return box


def note(text: str, glyph: str, width: float) -> Box:
    """A small line under a reply."""
    box = Box()
    inset = theme.px(20)
    _paragraph(box, text, Look(theme.px(12), "secondary"), inset, width - inset)
    box.glyph(glyph, QPointF(theme.px(7), theme.px(9)), size=13)
    return box


def sources_box(node: Node, given: Sequence[citations.Source], width: float) -> Box:
    box = Box()
    x = 0.0
    line = theme.px(28)
    for source in citations.cited(node.content, given)[:_MOST_CITED] if node.status != "writing" else ():
        title = f"{source.number}  {source.title}"
        most = min(width - 20, theme.px(300))
        size = Box().caption(title, 0, 0, weight=500, most=most).width() + 20
        if not box.height or x + size > width:
            x = 0
            box.height = box.height + line
        chip = QRectF(x, box.height - line, size, line - 5)
        box.fill(chip, "bubble", 7)
        box.caption(title, x + 10, chip.center().y(), "accent", 500, most)
        box.spots.append(Spot(chip, "source", source.text[:300], source.number))
        x += size + 6
    inset = theme.px(20)
    top = box.height
    area = _paragraph(
        box,
        citations.coverage(given, node.info.unseen),
        Look(theme.px(12), "secondary"),
        inset,
        width - inset,
    )
    box.glyph("file-text", QPointF(theme.px(7), top + theme.px(9)), size=13)
    if given:
        box.spots.append(Spot(area.adjusted(-inset - 4, -2, 6, 2), "source", "Show all that the model was given"))
    return box
