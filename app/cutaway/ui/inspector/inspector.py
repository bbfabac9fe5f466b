"""The inspector: what the model sees, where its attention and time went, and how it splits any text."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, pairwise

from PySide6.QtCore import QTimer
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QPlainTextEdit, QTabWidget, QWidget

from cutaway_engine import Engine, Inspected, Job, Piece, Tokenized

from ...chats.tree import Node
from ...errors import explain
from ...text import wording
from ..state.lens import Focus, Lens, trace_at
from ..state.model import ModelState
from ..state.open_chat import OpenChat
from ..state.turns import Turns
from ..state.worker import Follower
from ..widgets.pages import EmptyPage
from ..widgets.parts import Item, Picker, column, label, row
from ..widgets.picture import PictureView
from ..widgets.theme import colour
from .bars import visible
from .pieces import PieceView
from .timeline import TimelineChart

TABS = ("Prompt", "Attention", "Timeline", "Tokenizer")


def attention_by_piece(inspected: Inspected, layer: int | None) -> list[float] | None:
    """One layer's, or for None the average of those that have any."""
    views = inspected.layers if layer is None else inspected.layers[layer : layer + 1]
    if not (rows := [view.attention for view in views if view.attention is not None]):
        return None
    spans = pairwise([0, *accumulate(len(piece.ids) for piece in inspected.pieces)])
    return [sum(sum(weights[start:end]) for weights in rows) / len(rows) for start, end in spans]


def _page(*items: Item) -> QWidget:
    page = QWidget()
    page.setLayout(column(*items, margins=(0, 20, 0, 0)))
    return page


class Inspector(QWidget):
    """Tabs about one reply."""

    def __init__(self, lens: Lens, engine: Engine, model: ModelState, open_chat: OpenChat, turns: Turns) -> None:
        super().__init__()
        self._lens = lens
        self._engine = engine
        self._model = model
        self._open = open_chat
        self._turns = turns
        self._reply: Node | None = None
        self._asked: dict[PieceView, Job[Tokenized]] = {}
        self._wanted: Focus | None = None
        self._shown: object = None
        self.prompt = PieceView("The prompt")
        self.tokens = PieceView("The text’s tokens", ids=True)
        self.attention = PieceView("Attention")
        self.picture = PictureView("Where in the picture the model looked")
        self.timeline = TimelineChart()
        self.layer = Picker("Layer")
        self.heading = label(wrap=True)
        self.account = label(size=12, tone="secondary", wrap=True)
        self.layer.setMinimumContentsLength(12)
        self.sample = QPlainTextEdit(
            placeholderText="Type or paste any text, to see how the model splits it into tokens.",
            tabChangesFocus=True,
        )
        self.sample.setAccessibleName("Text to split")
        self.sample.setFixedHeight(96)
        self._no_token = EmptyPage(
            "eye", "See what the model looked at", "Turn on Confidence, then click a word in a reply."
        )
        head = row(self.heading, self.layer)
        head.setStretch(0, 1)
        pages = (
            _page(self.prompt),
            _page(head, self._no_token, self.picture, self.attention),
            _page(self.timeline, self.account, None),
            _page(self.sample, self.tokens),
        )
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Inspector")
        for page, name in zip(pages, TABS, strict=True):
            self.tabs.addTab(page, name)
        self.setLayout(column(self.tabs, margins=(16, 0, 16, 16)))
        self._soon = QTimer(self, singleShot=True, interval=150)
        self._soon.timeout.connect(self._refresh)
        for signal in (
            self.tabs.currentChanged,
            self.sample.textChanged,
            open_chat.branch_changed,
            open_chat.opened,
            open_chat.standing_changed,
        ):
            signal.connect(lambda: self._soon.start())
        self.sample.textChanged.connect(model.wake)
        model.changed.connect(self._soon.start)
        lens.changed.connect(self._show_attention)
        self.layer.activated.connect(lambda: self._show_attention())

    def present(self, tab: str, reply: Node | None = None) -> None:
        self._reply = reply
        self._wanted = None
        self.tabs.setCurrentIndex(TABS.index(tab))
        self._model.wake()
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        tab = TABS[self.tabs.currentIndex()]
        path = self._open.chat.path()
        reply = (
            self._reply
            if self._reply in path
            else next((node for node in reversed(path) if node.role == "assistant"), None)
        )
        if tab == "Timeline":
            self.timeline.show_reply(reply)
            self.account.setText(reply.info.account() if reply else "")
        elif tab == "Attention":
            self._show_attention()
        elif self._model.is_another(self._open.chat.settings):  # its tokens are not those of the one in memory
            self._asked.clear()
            for view in (self.prompt, self.tokens):
                view.show_pieces((), f"{self._open.answerer} is not loaded. Your next message loads it.")
        elif tab == "Tokenizer":
            self._fill(self.tokens, self._engine.tokenize(self.sample.toPlainText()[:200_000]), wording.token_count)
        elif reply and reply.parent and reply is self._reply:
            self._show_prompt_of(reply)
        elif (turn := self._turns.shown) and turn.reply in path:
            self._show_prompt_of(turn.reply)
        else:
            self._show_next_prompt(path)

    def _show_next_prompt(self, path: list[Node]) -> None:
        job = self._engine.prompt(self._open.prompt([*path, self._open.draft()]).request)
        heading = "This is what the model will be given next. Your next message goes at the end."
        self._fill(self.prompt, job, lambda pieces: f"{heading} {_states(pieces)}")

    def _show_prompt_of(self, reply: Node) -> None:
        """Only what its window held then, which the chat's cache no longer tells."""
        path = self._open.chat.path(reply.parent)
        record = reply.info.prompt
        prompt = self._open.prompt(path, reply).since(min(record.first, len(path) - 1) if record else 0)
        if record is None and reply.status == "writing":
            heading = "This is the prompt of the reply that is being written."
        elif record is None:
            heading = "This reply’s prompt was not recorded. This is what it would be given now."
        elif prompt.record() != record:
            heading = "The chat or its settings have changed since this reply. This is what it would be given now."
        elif left := len(path) - len(prompt.places):
            heading = (
                f"This is what the model was given. {wording.count(left, 'earlier message')} had left the window."
            )
        else:
            heading = "This is what the model was given."
        window = getattr(reply.info.cache, "window", None) or prompt.settings.window
        job = self._engine.prompt(replace(prompt.request, chat=None, window=window, background=True))
        self._fill(self.prompt, job, lambda pieces: f"{heading} {_states(pieces)}")

    def _fill(self, view: PieceView, job: Job[Tokenized], summarise: Callable[[tuple[Piece, ...]], str]) -> None:
        def ended(error: Exception | None) -> None:
            if self._asked.get(view) is job:
                pieces = () if error else job.result().pieces
                view.show_pieces(pieces, explain(error) if error else summarise(pieces))

        self._asked[view] = job
        Follower(self, job, on_end=ended)

    def _show_gaze(self, inspected: Inspected, layer: int | None) -> list[str]:
        """On the picture that took the most. Returns what is to be said of it."""
        from .gaze import gaze, lit  # numpy, which a launch can do without

        maps = gaze(inspected, layer)
        if (picture := max(maps, key=lambda picture: maps[picture].sum(), default=None)) is None:
            self.picture.show_image(QImage())
            return []
        self.picture.show_image(lit(picture, maps[picture]))
        return [f"This picture took {maps[picture].sum():.0%}, most of it where it is lit."]

    def _show_attention(self) -> None:
        lens = self._lens
        if not self.isVisible() or TABS[self.tabs.currentIndex()] != "Attention":
            return
        if lens.selected != self._wanted:
            self._wanted = lens.selected
            if lens.selected:
                lens.inspect()
        focus, inspected = lens.inspected if lens.inspected and lens.inspected[0] == lens.selected else (None, None)
        self.layer.setVisible(inspected is not None)
        self._no_token.setVisible(inspected is None and not lens.inspecting)
        self.attention.setVisible(self._no_token.isHidden())
        if focus is None or inspected is None or (trace := trace_at(focus)) is None:
            self.heading.setText("Working out what the model looked at…" if lens.inspecting else "")
            self.attention.show_pieces((), "")
            self.picture.show_image(QImage())
            self._shown = None
            return
        if self.layer.count() != len(inspected.layers) + 1:
            self.layer.clear()
            self.layer.addItems(["All layers", *(f"Layer {number + 1}" for number in range(len(inspected.layers)))])
        layer = self.layer.currentIndex() - 1 if self.layer.currentIndex() else None
        if self._shown == (focus, layer):
            return
        self._shown = (focus, layer)
        self.heading.setText(
            f"What the model looked at to choose “{visible(trace.pieces[trace.steps[focus[1]].id])}”"
        )
        experts = inspected.layers[layer].experts if layer is not None else ()
        notes = [f"The token before it went to experts {', '.join(map(str, experts))}."] if experts else []
        if layer is None and any(view.experts for view in inspected.layers):
            notes.append("Choose a layer to see its experts.")
        notes += self._show_gaze(inspected, layer)
        if (weights := attention_by_piece(inspected, layer)) is None:
            self.attention.show_pieces(
                (), " ".join(["This layer has no attention. It keeps a running state instead.", *notes])
            )
            return
        # The first token is attention's resting place, and would wash all the others out.
        strongest = max(weights[1:], default=0) or 1
        shades = [colour("accent", 0.55 * min(weight / strongest, 1) ** 0.6) for weight in weights]
        summary = f"Stronger shading means more attention. The first token took {weights[0]:.0%}."
        self.attention.show_pieces(inspected.pieces, " ".join([summary, *notes]), shades)


def _states(pieces: tuple[Piece, ...]) -> str:
    counts: Counter[str] = Counter(piece.state for piece in pieces for _ in piece.ids)
    pinned = f", with {counts['pinned']:,} pinned (in bold)" if counts["pinned"] else ""
    out = f" Another {counts['out']:,} no longer fit (struck through)." if counts["out"] else ""
    return f"{wording.count(counts['pinned'] + counts['kept'], 'token')}{pinned}.{out}"
