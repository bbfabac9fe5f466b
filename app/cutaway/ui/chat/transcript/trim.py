"""What stands around a message's text: the head of its reasoning, its figures and buttons, and where memory begins."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter

from .... import catalogue
from ....chats.tree import Node
from ....text import wording
from ...widgets.theme import colour, theme
from .boxes import Box, Spot
from .setting import Setting

_ENDINGS = {"length": "Reached the reply limit", "stopped": "Stopped", "interrupted": "Interrupted"}
_CUTS = {
    "budget": "Cut short at its budget",
    "asked": "Cut short by Answer Now",
    "loop": "Cut short for repeating itself",
}
# A word, a glyph, its colour, what a click does, and a tooltip.
_PINNED = (
    "Pinned",
    "push-pin-fill",
    "pinned",
    "pin",
    "The model always remembers this exchange. Click to unpin it.",
)
_RECALLED = (
    "Recalled",
    "arrow-u-up-left",
    "recalled",
    "",
    "It has left the window, and a question brought it back.",
)
_READ_ALOUD = ("speaker-high", "read aloud", "Read aloud")
_STOP_READING = ("speaker-slash", "read aloud", "Stop reading (Esc)")
_BARRED = ("Never recalled", "eye-slash", "secondary", "unbar", "Click to let it be recalled again.")


def reasoning_head(node: Node, setting: Setting) -> Box:
    box = Box(theme.px(28))
    seconds = node.info.reasoning_s
    title = f"Thought for {wording.duration(seconds)}" if seconds is not None else "Reasoning"
    cut = node.info.thought_cut
    is_thinking = node.status == "writing" and not (node.content or cut)
    if is_thinking:
        title = "Thinking…"
    arrow = box.glyph("caret-down" if setting.unfolded else "caret-right", QPointF(5, box.height / 2 - 2), size=12)
    words = box.caption(title, theme.px(16), box.height / 2 - 2, "secondary", 500)
    box.spots.append(Spot(words.united(arrow).adjusted(0, 0, 6, 0), "fold", "Show or hide the reasoning"))
    x = words.right() + 14
    if cut:
        box.caption(_CUTS[cut], x, box.height / 2 - 2, most=setting.width - x)
    elif is_thinking and not node.info.server:
        button = box.caption("Answer Now", x, box.height / 2 - 2, "accent", 600)
        box.spots.append(Spot(button.adjusted(-6, 0, 6, 0), "answer now", "End the thought, and begin the answer"))
    return box


def _tools(box: Box, right: float, tools: list[tuple[str, str, str]]) -> float:
    """A row of icons that ends at `right`; returns where it starts."""
    for glyph, action, tip in reversed([*tools, ("dots-three-bold", "menu", "More")]):
        box.spots.append(Spot(box.glyph(glyph, QPointF(right - theme.px(10), box.height / 2)), action, tip))
        right -= theme.px(29)
    return right


def _stepper(box: Box, right: float, version: tuple[int, int]) -> float:
    if version[1] == 1:
        return right
    middle = box.height / 2
    after = box.glyph(
        "caret-right", QPointF(right - 12, middle), "secondary" if version[0] < version[1] else "track", 12
    )
    words = box.caption("{} of {}".format(*version), -after.left(), middle, "secondary")
    before = box.glyph(
        "caret-left", QPointF(words.left() - 11, middle), "secondary" if version[0] > 1 else "track", 12
    )
    box.spots += [Spot(before, "previous", "Previous version"), Spot(after, "next", "Next version")]
    box.spots.append(Spot(words, "compare", "Compare the versions"))
    return before.left() - 4


def _mark(node: Node, setting: Setting) -> tuple[str, ...] | None:
    if node.pinned:
        return _PINNED
    return _BARRED if node.info.barred else _RECALLED if setting.is_recalled else None


def _memory_mark(node: Node, box: Box, right: float, setting: Setting) -> float:
    if not (mark := _mark(node, setting)):
        return right
    word, glyph, tone, action, tip = mark
    words = box.caption(word, -(right - 6), box.height / 2, "secondary")
    picture = box.glyph(glyph, QPointF(words.left() - 10, box.height / 2), tone, 13)
    box.spots.append(Spot(words.united(picture).adjusted(0, 0, 5, 0), action, tip))
    return picture.left() - 4


def footer(node: Node, setting: Setting) -> Box:
    box = Box(theme.px(28))
    middle = box.height / 2
    x = 0.0
    reading = _STOP_READING if setting.is_read_aloud else _READ_ALOUD
    if node.status == "writing":
        x = box.caption(setting.activity, x, middle, "accent", 500).right() + 12
        box.caption(setting.figures, x, middle, most=setting.width - x - theme.px(29))
        glyph, action, tip = reading
        box.spots.append(Spot(box.glyph(glyph, QPointF(setting.width - theme.px(10), middle)), action, tip))
        return box
    tools = [("copy", "copy", "Copy"), ("arrows-clockwise", "regenerate", "Regenerate")]
    tools[1:1] = [reading] if node.content else []
    tools += (
        [("scales", "check", "Check this answer")] if node.content and node.parent and not node.info.server else []
    )
    right = _stepper(box, _tools(box, setting.width, tools), setting.version)
    right = _memory_mark(node, box, right, setting)
    if ending := _ENDINGS.get(
        node.status, "Good example" if node.info.good else "Edited" if node.info.edited else ""
    ):
        x = box.caption(ending, x, middle, "secondary", 500).right() + 14
    if setting.is_last and node.status != "done":
        word, action = ("Continue", "continue") if node.content or node.reasoning else ("Try again", "regenerate")
        button = box.caption(word, x, middle, "accent", 600)
        box.spots.append(Spot(button.adjusted(-6, 0, 6, 0), action))
        x = button.right() + 14
    if setting.is_by_another and node.info.stats:  # without figures, its name stands in their place
        author = node.info.server or catalogue.display_name(node.info.model)
        x = box.caption(f"By {author}", x, middle, "secondary", 500, right - x - 8).right() + 14
    if about := node.info.account():
        figures = wording.figures(node.info.stats) if node.info.stats else ""
        words = box.caption(figures or about.partition("\n")[0], x, middle, most=right - x - 8)
        box.spots.append(Spot(words, "timeline" if node.info.timeline else "", about))
    return box


def is_footer_lasting(node: Node, setting: Setting) -> bool:
    """Or else it shows only under the pointer. An earlier reply keeps one that says more than its figures."""
    is_unusual = node.status != "done" or node.info.good or node.info.edited or setting.is_by_another
    return setting.is_last or is_unusual or setting.version[1] > 1 or bool(_mark(node, setting))


def question_tools(node: Node, setting: Setting) -> tuple[Box, float, bool]:
    """Its row of buttons, where that starts, and whether it shows even without the pointer."""
    box = Box(theme.px(28))
    x = _tools(box, setting.width, [("copy", "copy", "Copy"), ("pencil-simple", "edit", "Edit")])
    x = _memory_mark(node, box, _stepper(box, x, setting.version), setting)
    return box, x, setting.version[1] > 1 or bool(_mark(node, setting))


def memory_line(width: float) -> Box:
    box = Box(theme.px(44))
    title = "The model remembers from here"
    middle = theme.px(16)
    span = Box().caption(title, 0, 0, weight=500).width()
    words = box.caption(title, (width - span) / 2 + 9, middle, "accent", 500)
    arrow = box.glyph("arrow-down", QPointF(words.left() - 12, middle), "accent", 12)

    def paint_lines(painter: QPainter) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        for left, right in ((0, arrow.left() - 6), (words.right() + 14, width)):
            painter.fillRect(QRectF(left, middle, max(right - left, 0), 1), colour("accent", 0.3))

    box.shapes.append(paint_lines)
    box.spots.append(
        Spot(
            words,
            "",
            "Earlier messages have left the window, unless they are pinned or recalled.",
        )
    )
    return box
