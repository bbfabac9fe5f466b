"""One message, laid out: its bubble or its Markdown, its reasoning, and the line of figures under it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter

from .... import catalogue
from ....chats.tree import Node
from ....documents import citations
from ....text import wording
from ....text.markup.blocks import Block, Document, Run, plain
from ...widgets.theme import BODY, colour, theme
from . import boxes, cards
from .boxes import Box, Spot
from .query_card import TABLE, query_card
from .text import Look, Mark, Text

REASONING_BASE = -(10**9)  # offsets in the reasoning come before those in the answer
_FOLDED_CHARACTERS = 900
_FOLDED_LINES = 12
_ENDINGS = {"length": "Reached the reply limit", "stopped": "Stopped", "interrupted": "Interrupted"}
_CUTS = {
    "budget": "Cut short at its budget",
    "asked": "Cut short by Answer Now",
    "loop": "Cut short for repeating itself",
}
_REPEAT_MARK = "caret-up-fill"
# A word, a glyph, its colour, what a click does, and a tooltip.
_PINNED = ("Pinned", "push-pin-fill", "pinned", "pin", "This exchange never rotates out. Click to unpin it.")
_RECALLED = (
    "Recalled",
    "arrow-u-up-left",
    "recalled",
    "",
    "It has left the window, and a question brought it back.",
)
_BARRED = ("Never recalled", "eye-slash", "secondary", "unbar", "Click to let it be recalled again.")


@dataclass(frozen=True, slots=True)
class Setting:
    """What a message's look depends on, apart from the message."""

    width: float
    version: tuple[int, int] = (1, 1)
    is_last: bool = False
    forgotten: bool = False
    is_recalled: bool = False  # it has left the window, and is back in it with a later question
    memory_begins: bool = False
    editor_height: int = 0  # while it is being edited in place
    unfolded: bool = False
    recall_unfolded: bool = False
    query_view: str = TABLE
    originals: tuple[Node | None, ...] = ()  # of what it recalled
    original_marks: object = None  # their pins and bars, so that a change is laid out
    given: tuple[citations.Source, ...] = ()
    is_by_another: bool = False  # than the chat's model
    activity: str = ""  # for a reply that is being written: what the engine is doing,
    figures: str = ""  # and its figures so far


Placed = tuple[float, float, Box]  # with its x and y


def _changed_from(old: Placed, new: Placed) -> float:
    """A paragraph that grows changes only in its last lines."""
    if old[:2] == new[:2] and len(old[2].texts) == len(new[2].texts) == 1 and not new[2].shapes:
        return new[1] + new[2].texts[0].changed_from(old[2].texts[0])
    return min(old[1], new[1])


class _Flow:
    """The boxes of a run of blocks. Those whose blocks have not changed are kept."""

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._placed: list[Placed] = []
        self._style: tuple[object, ...] = ()

    def lay_out(self, blocks: Sequence[Block], look: Look, area: QRectF, refresh: bool) -> list[Placed]:
        """Down from the top of `area`. `refresh` rebuilds the boxes that were waiting for a formula or a lexer."""
        if self._style != (look, area):
            self._style = (look, area)
            self._blocks = []
            self._placed = []
        # A growing text keeps its earlier blocks themselves, so the search from the end is short.
        same = 0 if refresh else min(len(blocks), len(self._blocks))
        while same and blocks[same - 1] is not self._blocks[same - 1]:
            same -= 1
        old = {block: box for block, (_, _, box) in zip(self._blocks[same:], self._placed[same:], strict=True)}
        del self._placed[same:]
        head = None
        for index in range(same, len(blocks)):
            box = old.get(blocks[index])
            if head is None or blocks[index].first:
                head = next(blocks[place] for place in range(index, -1, -1) if blocks[place].first or not place)
            is_waiting = box is not None and any(text.waiting for text in box.texts)
            if box is None or (refresh and is_waiting):
                box = boxes.build(blocks[index], head, look, area.width())
            top = self._placed[-1][1] + self._placed[-1][2].height if index else area.top()
            self._placed.append(
                (area.left(), top + boxes.gap_before(blocks[index], blocks[index - 1] if index else None), box)
            )
        self._blocks = list(blocks)
        return self._placed


class MessageLayout:
    """Owns a message's boxes, and builds again only those that changed."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.answer = Document()
        self.reasoning = Document()
        self._answer_flow = _Flow()
        self._reasoning_flow = _Flow()
        self._state: tuple[object, ...] = ()
        self._query: tuple[object, Box] | None = None
        self.boxes: list[Placed] = []
        self.hover_box: Box | None = None  # drawn only under the pointer or the keyboard's focus
        self.citations: list[tuple[int, int, citations.Source]] = []
        self.height = 0.0
        self.body_top = 0.0
        self.changed_from = 0.0  # the top of what has changed since it was last drawn

    def _add(self, box: Box, gap: float = 0) -> Box:
        self.boxes.append((0, self.height + gap, box))
        self.height += gap + box.height
        return box

    def _pour(
        self, flow: _Flow, blocks: Sequence[Block], look: Look, x: float, width: float, refresh: bool
    ) -> None:
        if placed := flow.lay_out(blocks, look, QRectF(x, self.height, width, 1), refresh):
            self.boxes += placed
            self.height = placed[-1][1] + placed[-1][2].height

    def update(self, setting: Setting, *, refresh: bool = False) -> None:
        node = self.node
        state = (setting, node.content, node.reasoning, node.status, node.pinned, node.info)
        if state == self._state and not refresh:
            return
        before = self.boxes
        self._state = state
        self.boxes = []
        self.height = 0.0
        self.hover_box = None
        look = Look(theme.px(BODY), "dim" if setting.forgotten and not setting.is_recalled else "text")
        if setting.memory_begins:
            self._add(_memory_line(setting.width))
        self.body_top = self.height
        if setting.editor_height:
            self.height += setting.editor_height + theme.px(16)
        elif node.role == "user":
            self._bubble(setting, look, refresh)
        elif node.call:
            if not self._add_query(setting):
                self._add(cards.tool_card(node, setting.width, setting.unfolded, setting.activity))
                self.height += theme.px(10)
        else:
            self._reply(setting, look, refresh)
        changed = (_changed_from(old, new) for old, new in zip(before, self.boxes, strict=False) if old != new)
        self.changed_from = min(self.changed_from, next(changed, 0.0))

    def _add_query(self, setting: Setting) -> bool:
        """Its card is kept while the reply under it grows."""
        if source := next((source for source in self.node.info.sources if source.result), None):
            look = (source, setting.query_view, setting.width)
            if self._query is None or self._query[0] != look:
                self._query = (look, query_card(*look))
            self._add(self._query[1])
            self.height += theme.px(10)
        return source is not None

    def _bubble(self, setting: Setting, look: Look, refresh: bool) -> None:
        content = self.node.content
        start = "".join(content[:_FOLDED_CHARACTERS].splitlines(keepends=True)[:_FOLDED_LINES])
        folds = len(content) > len(start) + 200
        blocks = plain(start if folds and not setting.unfolded else content)
        self.answer.blocks = (
            plain(content) if folds and any(block.kind == "code" for block in blocks) else blocks
        )  # to copy
        padding = theme.px(16)
        width = setting.width * 0.8 - 2 * padding
        if self.node.info.attachments:
            self._add(cards.attachments_box(self.node.info.attachments, setting.width))
        if self.node.pictures:
            self._add(cards.pictures_box(self.node, setting.width))
        if self.node.pictures and not content.strip():
            self._question_tools(setting)
            return
        if len(blocks) == 1 and blocks[0].kind == "text" and not folds:
            width = min(width, Text(blocks[0].runs, look, width).natural_width + 1)
        left = setting.width - width - 2 * padding
        top = self.height
        bubble = self._add(Box())
        self.height += 8
        self._pour(self._answer_flow, blocks, look, left + padding, width, refresh)
        if folds:
            more = Box(theme.px(26))
            word = more.caption(
                "Show Less" if setting.unfolded else "Show All", left + padding, theme.px(15), "accent", 600
            )
            more.spots.append(Spot(word.adjusted(-6, 0, 6, 0), "fold"))
            self._add(more)
        self.height += 14 if blocks[-1].kind == "code" and not folds else 8
        bubble.height = self.height - top
        tone = "sidebar" if setting.forgotten else "bubble"
        radius = min(bubble.height / 2, theme.px(18))
        bubble.fill(QRectF(left, 0, width + 2 * padding, bubble.height), tone, radius)
        self._question_tools(setting)

    def _question_tools(self, setting: Setting) -> None:
        tools = Box(theme.px(28))
        x = self._tools(tools, setting.width, [("copy", "copy", "Copy"), ("pencil-simple", "edit", "Edit")])
        if setting.version[1] > 1 or self._mark(setting):
            x = self._memory_mark(tools, self._stepper(tools, x, setting.version), setting)
            self._add(tools)
            self._add_time(x, self.height - tools.height)
            self.height += theme.px(6)
        else:
            tools.caption(wording.moment(self.node.created), -(x - 6), tools.height / 2)
            self.hover_box = self._add(tools)

    def _add_time(self, right: float, top: float) -> None:
        self.hover_box = Box(theme.px(28))
        self.hover_box.caption(wording.moment(self.node.created), -(right - 6), self.hover_box.height / 2)
        self.boxes.append((0, top, self.hover_box))

    def _reply(self, setting: Setting, look: Look, refresh: bool) -> None:
        node = self.node
        writing = self.node.status == "writing"
        if node.info.recalled:
            self._add(
                cards.recall_box(node.info.recalled, setting.originals, setting.width, setting.recall_unfolded)
            )
        self._add_query(setting)
        if node.reasoning:
            self._add(self._reasoning_head(setting))
        if node.reasoning and setting.unfolded:
            self.reasoning.update(node.reasoning, final=not writing)
            quiet = Look(theme.px(13), "secondary", base=REASONING_BASE)
            bar = self._add(Box())
            top = self.height
            self._pour(self._reasoning_flow, self.reasoning.blocks, quiet, 16, setting.width - 16, refresh)
            bar.height = self.height - top
            bar.fill(QRectF(4, 0, 2, bar.height), "track", 1)
            self.height += 10
        self.answer.update(node.content, final=not writing)
        self._pour(self._answer_flow, self.answer.blocks, look, 0, setting.width, refresh)
        if writing and node.content:
            self._caret()
        self._mark_repeats(setting)
        if node.status == "failed":
            problem = Box()
            text = Text([Run(node.info.error, 0)], replace(look, tone="error"), setting.width)
            problem.height = text.height
            problem.shapes.append(text.draw)
            self._add(problem, 6 if node.content else 0)
        self.citations = [] if writing else list(citations.marks(node.content, setting.given))
        if node.info.calls_tools and not (node.pinned or setting.version[1] > 1):  # the answer is still to come
            self.height += theme.px(8) * bool(self.boxes)
            return
        if setting.given or node.info.unseen or node.info.whole:
            self._add(cards.sources_box(node, setting.given, setting.width), 10 if node.content else 0)
        if node.info.check:
            self._add(cards.check_box(node.info.check, setting.width, setting.given), 6)
        if remark := _on_repeats(node, setting.unfolded):
            self._add(cards.note(remark, _REPEAT_MARK, setting.width, "pinned"), 8)
        if node.info.unapplied:
            self._add(cards.note(wording.unapplied(node.info.unapplied), "info", setting.width), 8)
        self._add(self._footer(setting), 4)
        if not writing:
            self._add_time(setting.width + 4, self.height - theme.px(11))
        self.height += theme.px(14)

    def _caret(self) -> None:
        x, y, last = self.boxes[-1] if self.boxes else (0, 0, Box())
        if last.realised().texts:
            centre = last.texts[-1].end_point()
            dot = Box(last.height)
            dot.fill(QRectF(centre.x() - 4, centre.y() - 4, 9, 9), "accent", 4.5)
            self.boxes.append((x, y, dot))

    def _mark_repeats(self, setting: Setting) -> None:
        """As a proofreader would, under the line. The marks are drawn, and so are never copied."""
        node = self.node
        for repeat in node.info.repeats:
            source, base = (node.reasoning, REASONING_BASE) if repeat.in_reasoning else (node.content, 0)
            if not source.strip() or (repeat.in_reasoning and not setting.unfolded):
                continue
            kept = len(source[: repeat.offset].rstrip())
            letter = self.rect_of(base + max(kept - 1, 0))
            mark = Box(letter.height())
            centre = QPointF(letter.right() + 2 if kept else letter.left(), letter.height() - 1)
            mark.spots.append(
                Spot(mark.glyph(_REPEAT_MARK, centre, "pinned", 11), "", "A repeat was taken back here.")
            )
            self.boxes.append((0, letter.top(), mark))

    def _reasoning_head(self, setting: Setting) -> Box:
        box = Box(theme.px(28))
        node = self.node
        seconds = node.info.reasoning_s
        title = f"Thought for {wording.duration(seconds)}" if seconds is not None else "Reasoning"
        cut = node.info.thought_cut
        is_thinking = node.status == "writing" and not (node.content or cut)
        if is_thinking:
            title = "Thinking…"
        arrow = box.glyph(
            "caret-down" if setting.unfolded else "caret-right", QPointF(5, box.height / 2 - 2), size=12
        )
        words = box.caption(title, theme.px(16), box.height / 2 - 2, "secondary", 500)
        box.spots.append(Spot(words.united(arrow).adjusted(0, 0, 6, 0), "fold", "Show or hide the reasoning"))
        x = words.right() + 14
        if cut:
            box.caption(_CUTS[cut], x, box.height / 2 - 2, most=setting.width - x)
        elif is_thinking and not node.info.server:
            button = box.caption("Answer Now", x, box.height / 2 - 2, "accent", 600)
            box.spots.append(
                Spot(button.adjusted(-6, 0, 6, 0), "answer now", "End the thought, and begin the answer")
            )
        return box

    def _tools(self, box: Box, right: float, tools: list[tuple[str, str, str]]) -> float:
        """A row of icons that ends at `right`; returns where it starts."""
        for glyph, action, tip in reversed([*tools, ("dots-three-bold", "menu", "More")]):
            box.spots.append(Spot(box.glyph(glyph, QPointF(right - theme.px(10), box.height / 2)), action, tip))
            right -= theme.px(29)
        return right

    def _stepper(self, box: Box, right: float, version: tuple[int, int]) -> float:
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
        return before.left() - 4

    def _mark(self, setting: Setting) -> tuple[str, ...] | None:
        if self.node.pinned:
            return _PINNED
        return _BARRED if self.node.info.barred else _RECALLED if setting.is_recalled else None

    def _memory_mark(self, box: Box, right: float, setting: Setting) -> float:
        if not (mark := self._mark(setting)):
            return right
        word, glyph, tone, action, tip = mark
        words = box.caption(word, -(right - 6), box.height / 2, "secondary")
        picture = box.glyph(glyph, QPointF(words.left() - 10, box.height / 2), tone, 13)
        box.spots.append(Spot(words.united(picture).adjusted(0, 0, 5, 0), action, tip))
        return picture.left() - 4

    def _footer(self, setting: Setting) -> Box:
        box = Box(theme.px(28))
        node = self.node
        middle = box.height / 2
        x = 0.0
        if node.status == "writing":
            x = box.caption(setting.activity, x, middle, "accent", 500).right() + 12
            box.caption(setting.figures, x, middle, most=setting.width - x)
            return box
        tools = [("copy", "copy", "Copy"), ("arrows-clockwise", "regenerate", "Regenerate")]
        tools += (
            [("scales", "check", "Check this answer")]
            if node.content and node.parent and not node.info.server
            else []
        )
        right = self._stepper(box, self._tools(box, setting.width, tools), setting.version)
        right = self._memory_mark(box, right, setting)
        if ending := _ENDINGS.get(
            node.status, "Good example" if node.info.good else "Edited" if node.info.edited else ""
        ):
            x = box.caption(ending, x, middle, "secondary", 500).right() + 14
        if setting.is_last and node.status != "done":
            word, action = (
                ("Continue", "continue") if node.content or node.reasoning else ("Try again", "regenerate")
            )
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

    def texts(self) -> Iterator[tuple[QPointF, Text]]:
        """Each paragraph that has text, with the corner of its box."""
        return ((QPointF(x, y), text) for x, y, box in self.boxes for text in box.texts if not text.is_empty)

    def text_near(self, point: QPointF) -> tuple[QPointF, Text] | None:
        def distance(entry: tuple[QPointF, Text]) -> tuple[float, float]:
            rect = entry[1].rect.translated(entry[0])
            return max(rect.top() - point.y(), point.y() - rect.bottom(), 0), max(
                rect.left() - point.x(), point.x() - rect.right(), 0
            )

        for _, y, box in self.boxes:
            if y - 40 < point.y() < y + box.height + 40:
                box.realised()
        return min(self.texts(), key=distance, default=None)

    def offset_at(self, point: QPointF) -> int:
        if (near := self.text_near(point)) is None:
            return 0
        corner, text = near
        rect = text.rect.translated(corner)
        if rect.top() <= point.y() <= rect.bottom():
            return text.offset_at(point - corner)
        return text.extent()[point.y() > rect.bottom()]

    def character_at(self, point: QPointF) -> int | None:
        near = self.text_near(point)
        return near[1].character_at(point - near[0]) if near else None

    def spot_at(self, point: QPointF) -> Spot | None:
        for x, y, box in self.boxes:
            for spot in box.spots:
                if spot.rect.translated(x, y).contains(point):
                    return replace(spot, rect=spot.rect.translated(x, y))
        offset = self.character_at(point) if self.citations else None
        for start, end, source in self.citations:
            if offset is not None and start <= offset < end:
                return Spot(QRectF(), "source", source.title, source.number)
        near = self.text_near(point)
        link = near[1].link_at(point - near[0]) if near else ""
        return Spot(QRectF(), "link", link) if link else None

    def rect_of(self, offset: int) -> QRectF:
        for box in [box for _, _, box in self.boxes if box.later and box.start <= offset][-1:]:
            box.realised()
        found = next((entry for entry in self.texts() if offset < entry[1].extent()[1]), None)
        return found[1].rect_of(offset).translated(found[0]) if found else QRectF(0, 0, 1, 20)

    def draw(
        self,
        painter: QPainter,
        top: float,
        bottom: float,
        marks: Callable[[int, int], Sequence[Mark]],
        active: bool,
    ) -> None:
        """Draw the part between `top` and `bottom`."""
        self.changed_from = self.height
        for x, y, box in self.boxes:
            if y < bottom + 8 and y + box.height > top - 8 and (active or box is not self.hover_box):
                box.realised()
                painter.translate(x, y)
                for shape in box.shapes:
                    shape(painter)
                for text in box.texts:
                    if y + text.origin.y() < bottom and y + text.origin.y() + text.height > top:
                        text.draw(painter, marks(*text.extent_between(top - y, bottom - y)))
                painter.translate(-x, -y)


def _on_repeats(node: Node, shows_reasoning: bool) -> str:
    places = sum(shows_reasoning or not repeat.in_reasoning for repeat in node.info.repeats)
    if node.status != "writing" and node.info.stats and node.info.stats.ended_in_loop:
        return "This reply was ended, because it kept repeating itself."
    if places > 1:
        return f"Repeats were taken back at the {places:,} marks."
    return "A repeat was taken back at the mark." if places else ""


def _memory_line(width: float) -> Box:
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
