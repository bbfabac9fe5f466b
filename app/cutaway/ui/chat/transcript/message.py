"""One message, laid out: its bubble or its Markdown, its reasoning, and the line of figures under it."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QPointF, QRectF

from ....chats.tree import Node
from ....documents import citations
from ....text import wording
from ....text.markup.blocks import Block, Document, Run, plain
from ...widgets.theme import BODY, theme
from . import cards, trim
from .boxes import Box, Placed, Spot
from .diagrams import Diagrams
from .flow import Flow
from .query_card import query_card
from .setting import Setting
from .surface import Surface
from .text import Look, Text

REASONING_BASE = -(10**9)  # offsets in the reasoning come before those in the answer
_FOLDED_CHARACTERS = 900
_FOLDED_LINES = 12
_REPEAT_MARK = "caret-up-fill"


def _changed_from(old: Placed, new: Placed) -> float:
    """A paragraph that grows changes only in its last lines."""
    if old[:2] == new[:2] and len(old[2].texts) == len(new[2].texts) == 1 and not new[2].shapes:
        return new[1] + new[2].texts[0].changed_from(old[2].texts[0])
    return min(old[1], new[1])


class MessageLayout(Surface):
    """Builds a message's boxes, and builds again only those that changed."""

    def __init__(self, node: Node, diagrams: Diagrams) -> None:
        super().__init__()
        self.node = node
        self.diagrams = diagrams
        self.answer = Document()
        self.reasoning = Document()
        self._answer_flow = Flow()
        self._reasoning_flow = Flow()
        self._state: tuple[object, ...] = ()
        self._query: tuple[object, Box] | None = None
        self.body_top = 0.0

    def _add(self, box: Box, gap: float = 0) -> Box:
        self.boxes.append((0, self.height + gap, box))
        self.height += gap + box.height
        return box

    def _pour(self, flow: Flow, blocks: Sequence[Block], look: Look, x: float, width: float, refresh: bool) -> None:
        diagrams = self.diagrams.shown if flow is self._answer_flow else {}
        if placed := flow.lay_out(blocks, diagrams, look, QRectF(x, self.height, width, 1), refresh):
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
            self._add(trim.memory_line(setting.width))
        self.body_top = self.height
        if setting.editor_height:
            self.height += setting.editor_height + theme.px(16)
        elif node.role == "user":
            self._bubble(setting, look, refresh)
        elif node.call:
            if not self._add_query(setting):
                self._add(cards.tool_card(node, setting.width, setting.unfolded, setting.activity))
                self.height += theme.px(10)
            if node.pictures:
                self._add(cards.pictures_box(node, setting.width))
        else:
            self._reply(setting, look, refresh)
        changed = (_changed_from(old, new) for old, new in zip(before, self.boxes, strict=False) if old != new)
        self.changed_from = min(self.changed_from, next(changed, 0.0))

    def diagram_over(self, offset: int) -> int | None:
        """The start of the diagram that is shown in place of that part of the source."""
        heads = [block.start for block in self.answer.blocks if block.first and block.start <= offset]
        diagram = self.diagrams.shown.get(heads[-1]) if heads else None
        return heads[-1] if diagram and not diagram.shows_source else None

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
        tools, x, is_lasting = trim.question_tools(self.node, setting)
        if is_lasting:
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
            self._add(trim.reasoning_head(node, setting))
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
        self.diagrams.update(self.answer.blocks, final=not writing)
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
        footer = self._add(trim.footer(node, setting), 4)
        if not trim.is_footer_lasting(node, setting):
            footer.caption(wording.moment(node.created), -(setting.width + 4), footer.height + theme.px(5))
            self.hover_box = footer
        elif not writing:
            self._add_time(setting.width + 4, self.height - theme.px(9))
        self.height += theme.px(14)

    def _caret(self) -> None:
        x, y, last = self.boxes[-1] if self.boxes else (0, 0, Box())
        if last.realised().texts:
            centre = last.texts[-1].end_point() - QPointF(last.shift, 0)
            if last.pane and not 0 <= centre.x() - last.pane.left <= last.pane.width + 9:
                return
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
                Spot(
                    mark.glyph(_REPEAT_MARK, centre, "pinned", 11),
                    "",
                    "It began to repeat itself here, and went another way.",
                )
            )
            self.boxes.append((0, letter.top(), mark))


def _on_repeats(node: Node, shows_reasoning: bool) -> str:
    places = sum(shows_reasoning or not repeat.in_reasoning for repeat in node.info.repeats)
    if node.status != "writing" and node.info.stats and node.info.stats.ended_in_loop:
        return "This reply was ended, because it kept repeating itself."
    if places > 1:
        return f"It began to repeat itself at the {places:,} marks, and was steered another way."
    return "It began to repeat itself at the mark, and was steered another way." if places else ""
