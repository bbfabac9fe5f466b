"""The transcript's geometry: where each message is, estimated until it comes into sight."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from ....answering.prompt import Prompt
from ....chats.tree import Chat, Node, pinned_places
from ....documents.citations import Source
from ...widgets.theme import BODY, theme
from .diagrams import Diagrams
from .message import MessageLayout
from .query_card import TABLE
from .setting import Setting

MARGIN = 20
_MOST_BUILT = 120


class Rows:
    """Owns the shown branch's heights, and the layouts of the messages seen last."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._chat = Chat()
        self._given: dict[tuple[int, tuple[int, ...]], tuple[Source, ...]] = {}
        self.width = 600.0
        self.unfolded: set[int] = set()
        self.editing: tuple[int, int] = (0, 0)  # a message's id, and its editor's height
        self.query_views: dict[int, str] = {}  # how each message's result is shown
        self.recall_unfolded: set[int] = set()
        self._pinned: set[int] = set()
        self._recalled: set[int] = set()  # the messages of which the window holds a copy
        self.live = ("", "")  # the running reply's activity and figures
        self.built: dict[int, MessageLayout] = {}  # by message id, least recently used first
        self.diagrams: dict[int, Diagrams] = {}  # by message id. A zoom builds anew, but draws nothing again
        self.remembered_from = 0
        self.answerer = ""  # the chat's model or server
        self.read_aloud: int | None = None  # the reply that the voice is reading
        self._versions: dict[int, tuple[int, int]] = {}
        self._heights: list[float] = []
        self._tops: list[float] | None = None
        self._known_heights: dict[int, float] = {}

    def show(self, chat: Chat) -> None:
        self.nodes = chat.path()
        self._chat = chat
        self._given = {}
        self.built = {number: layout for number, layout in self.built.items() if number in chat.nodes}
        for number in self.diagrams.keys() - chat.nodes.keys():
            self.diagrams.pop(number).drop()
        self._pinned = pinned_places(self.nodes)
        self._versions = {
            node.id: (place, len(siblings))
            for siblings in chat.children().values()
            if len(siblings) > 1
            for place, node in enumerate(siblings, start=1)
        }
        self._estimate()

    def stop_drawing(self) -> None:
        for diagrams in self.diagrams.values():
            diagrams.drop()

    def follow(self, held: Prompt) -> None:
        self.remembered_from = held.first
        self._recalled = {found.message for found in held.recalled}

    def forget_heights(self) -> None:
        """After a change of width. What was parsed is kept."""
        self._known_heights.clear()
        self._estimate()

    def _estimate(self) -> None:
        size = theme.px(BODY)
        per_line = self.width / (size * 0.5)
        self._heights = [
            self._known_heights.get(node.id)
            or round((len(node.content) / per_line + node.content.count("\n") * 0.7 + 3) * size * 1.45)
            for node in self.nodes
        ]
        self._tops = None

    @property
    def tops(self) -> list[float]:
        """One more than there are rows: the last is the end."""
        if self._tops is None:
            self._tops = list(accumulate(self._heights, initial=float(MARGIN)))
        return self._tops

    def index_at(self, y: float) -> int:
        return min(max(bisect_right(self.tops, y) - 1, 0), len(self.nodes) - 1)

    def given(self, node: Node) -> tuple[Source, ...]:
        key = (node.id, node.info.given)
        if key not in self._given:
            self._given[key] = tuple(self._chat.given(node))
        return self._given[key]

    def layout(self, index: int, *, refresh: bool = False) -> MessageLayout:
        node = self.nodes[index]
        layout = self.built.pop(node.id, None)
        if not (layout and layout.node is node):
            layout = MessageLayout(node, self.diagrams.setdefault(node.id, Diagrams()))
        self.built[node.id] = layout
        if len(self.built) > _MOST_BUILT:
            del self.built[oldest := next(iter(self.built))]
            self.diagrams.pop(oldest).drop()
        activity, figures = self.live if node.status == "writing" else ("", "")
        is_forgotten = index < self.remembered_from and index not in self._pinned
        originals = tuple(self._chat.nodes.get(found.message) for found in node.info.recalled)
        setting = Setting(
            width=self.width,
            version=self._versions.get(node.id, (1, 1)),
            is_last=index == len(self.nodes) - 1,
            forgotten=is_forgotten,
            is_recalled=is_forgotten and node.id in self._recalled,
            recall_unfolded=node.id in self.recall_unfolded,
            query_view=self.query_views.get(node.id, TABLE),
            originals=originals,
            original_marks=[(original.pinned, original.info.barred) for original in originals if original],
            memory_begins=index == self.remembered_from > 0,
            unfolded=node.id in self.unfolded,
            editor_height=self.editing[1] * (self.editing[0] == node.id),
            given=self.given(node),
            is_by_another=node.info.model not in ("", self.answerer),
            is_read_aloud=node.id == self.read_aloud,
            activity=activity,
            figures=figures,
        )
        layout.update(setting, refresh=refresh)
        if layout.height != self._heights[index]:
            self._heights[index] = self._known_heights[node.id] = layout.height
            self._tops = None
        return layout

    def between(self, top: float, bottom: float) -> Iterator[tuple[int, MessageLayout]]:
        index = self.index_at(top)
        while 0 <= index < len(self.nodes) and self.tops[index] < bottom:
            yield index, self.layout(index)
            index += 1

    def build_upwards(self, index: int, distance: float) -> None:
        """Lay out the rows before `index` that lie within `distance` of it."""
        while index > 0 and distance > 0:
            index -= 1
            distance -= self.layout(index).height
