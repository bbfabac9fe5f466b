"""What stands beside a reply's text: the card of a tool call, and the sources under an answer."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from PySide6.QtCore import QPointF, QRectF

from ....answering.checking.remarks import headline
from ....chats.check import AnswerCheck
from ....chats.recalled import Recalled
from ....chats.transfer.captions import SPEAKERS
from ....chats.tree import Node
from ....documents import citations
from ....sound.recording import is_recording
from ....text import wording
from ....text.markup.blocks import Run
from ...widgets.picture import paint_thumbnail
from ...widgets.theme import theme
from .boxes import Box, Spot
from .text import Look, Text

_MOST_CITED = 12
_CHECK_ICONS = {
    "sourced": ("file-text", "ok"),
    "consistent": ("equals-bold", "ok"),
    "marked": ("warning-circle", "pinned"),
    "unjudged": ("info", "secondary"),
}
_MOST_ATTACHMENTS = 4
_STATES = {
    "writing": ("circle-dashed", "accent"),
    "done": ("check-circle", "ok"),
    "failed": ("warning-circle", "error"),
}


def paragraph(box: Box, text: str, look: Look, x: float, width: float) -> QRectF:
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
            area = paragraph(box, shown, replace(look, tone=shade), inset, width - 2 * inset)
            box.height += 8
            if sources and shade == "text":
                box.spots.append(Spot(area, "source", "Show these passages", sources[0].number))
    if folds:
        box.glyph("caret-down" if unfolded else "caret-right", QPointF(width - inset - 4, head / 2 + 1), size=12)
        box.spots.append(Spot(QRectF(4, 4, width - 8, head - 8), "fold", "Show or hide all of this call"))
    box.frame(width)
    return box


def note(text: str, glyph: str, width: float, tone: str = "secondary") -> Box:
    """A small line under a reply."""
    box = Box()
    inset = theme.px(20)
    paragraph(box, text, Look(theme.px(12), "secondary"), inset, width - inset)
    box.glyph(glyph, QPointF(theme.px(7), theme.px(9)), tone, 13)
    return box


def _was_cut_short(node: Node) -> str:
    reading = node.info.whole
    if not reading or node.info.sources or node.status == "writing":
        return ""
    return f"Read {reading.read:,} of {wording.count(reading.passages, 'part')}, and stopped there."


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
    area = paragraph(
        box,
        _was_cut_short(node) or citations.coverage(given, node.info.unseen),
        Look(theme.px(12), "secondary"),
        inset,
        width - inset,
    )
    box.glyph("file-text", QPointF(theme.px(7), top + theme.px(9)), size=13)
    if given:
        box.spots.append(Spot(area.adjusted(-inset - 4, -2, 6, 2), "source", "Show all that the model was given"))
    if node.status != "writing" and (citations.seen_in_part(given) or _was_cut_short(node)):
        word = box.caption("Read It All", inset, box.height + theme.px(13), "accent", 600)
        box.spots.append(
            Spot(word.adjusted(-6, 0, 6, 0), "whole", "Read the files from start to end, and answer again")
        )
        box.height += theme.px(24)
    return box


def _recalled_entry(box: Box, place: int, recalled: Recalled, original: Node | None, width: float) -> None:
    inset = theme.px(16)
    middle = box.height + theme.px(12)
    actions = [("arrow-square-out", "jump", "Show the original")]
    if original:
        actions.append(("push-pin-fill" if original.pinned else "push-pin", "pin recalled", "Pin or unpin it"))
    is_barred = bool(original and original.info.barred)
    actions.append(
        ("eye" if is_barred else "eye-slash", "bar", "Allow recall again" if is_barred else "Never recall this")
    )
    right = width
    for glyph, action, tip in reversed(actions):
        box.spots.append(Spot(box.glyph(glyph, QPointF(right - theme.px(10), middle), size=14), action, tip, place))
        right -= theme.px(27)
    who = [
        SPEAKERS.get(recalled.role, ""),
        wording.moment(recalled.created),
        recalled.chat and f"in “{recalled.title}”",
    ]
    box.caption(" · ".join(filter(None, who)), inset, middle, "secondary", 500, right - inset)
    box.height += theme.px(24)
    text = "…" * bool(recalled.start) + recalled.text.strip() + "…" * (recalled.end is not None)
    paragraph(box, text, Look(theme.px(13), "text"), inset, width - inset)
    box.height += theme.px(8)


def recall_box(recalled: Sequence[Recalled], originals: Sequence[Node | None], width: float, unfolded: bool) -> Box:
    """`originals` has the messages themselves, for those that are this chat's."""
    box = Box(theme.px(28))
    middle = box.height / 2 - 2
    others = sum(bool(found.chat) for found in recalled)
    title = f"Recalled {wording.count(len(recalled), 'earlier message')}" + f", {others:,} from other chats" * bool(
        others
    )
    arrow = box.glyph("caret-down" if unfolded else "caret-right", QPointF(5, middle), "recalled", 12)
    words = box.caption(title, theme.px(16), middle, "recalled", 500, width - theme.px(16))
    box.spots.append(
        Spot(words.united(arrow).adjusted(0, 0, 6, 0), "fold recall", "Show or hide what was recalled")
    )
    if unfolded:
        top = box.height
        for place, (found, original) in enumerate(zip(recalled, originals, strict=True)):
            _recalled_entry(box, place, found, original, width)
        box.fill(QRectF(4, top, 2, box.height - top - theme.px(8)), "recalled", 1)
    return box


def attachments_box(names: Sequence[str], width: float) -> Box:
    """The files that were sent with a message, above its bubble."""
    box = Box()
    line = theme.px(30)
    more = [f"{len(names) - _MOST_ATTACHMENTS:,} more"] * (len(names) > _MOST_ATTACHMENTS)
    for place, path in enumerate([*names[:_MOST_ATTACHMENTS], *more]):
        name = PurePath(path).name
        size = Box().caption(name, 0, 0, weight=500, most=width * 0.6).width() + theme.px(40)
        chip = QRectF(width - size, box.height, size, line - 5)
        box.fill(chip, "card", 8, "hairline")
        if is_recording(name):
            box.spots.append(Spot(chip, "recording", "Show the transcript", offset=place))
        glyph = "speaker-high" if is_recording(name) else "file-text"
        box.glyph(glyph, QPointF(chip.left() + theme.px(15), chip.center().y()), size=13)
        box.caption(name, chip.left() + theme.px(28), chip.center().y(), "secondary", 500, width * 0.6)
        box.height += line
    return box


def pictures_box(node: Node, width: float) -> Box:
    """A message's pictures above its bubble, from the right, each with its cost."""
    box = Box()
    height = theme.px(150 if len(node.pictures) == 1 else 104)
    line = height + theme.px(24 if node.info.picture_tokens else 6)
    sizes = [
        min(max(height * picture.width / picture.height, height * 0.7), height * 2, width)
        for picture in node.pictures
    ]
    lines: list[list[int]] = [[]]
    for place, size in enumerate(sizes):
        if lines[-1] and sum(sizes[other] + 6 for other in lines[-1]) + size > width * 0.8:
            lines.append([])
        lines[-1].append(place)
    for places in lines:
        right = width
        for place in reversed(places):
            area = QRectF(right - sizes[place], box.height, sizes[place], height)
            box.shapes.append(partial(paint_thumbnail, picture=node.pictures[place], area=area))
            box.spots.append(Spot(area, "picture", "Show it large", place))
            for tokens in node.info.picture_tokens[place : place + 1]:
                box.caption(
                    wording.count(tokens, "token"), -(right - 4), area.bottom() + theme.px(11), most=sizes[place]
                )
            right = area.left() - 6
        box.height += line
    return box


def check_box(check: AnswerCheck, width: float, given: Sequence[citations.Source] = ()) -> Box:
    box = Box(theme.px(24))
    glyph, tone = _CHECK_ICONS[check.outcome]
    mark = box.glyph(glyph, QPointF(theme.px(7), box.height / 2), tone, 13)
    words = box.caption(headline(check, given), theme.px(20), box.height / 2, "text", 500, width - theme.px(20))
    box.spots.append(
        Spot(
            words.united(mark).adjusted(0, 0, 6, 0),
            "checked",
            "Show the other answers, and why sentences are marked",
        )
    )
    return box
