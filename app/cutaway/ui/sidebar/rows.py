"""The sidebar's rows: chats under their headings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from itertools import groupby
from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QPointF, QRect, QSize, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from ...chats.listing import Summary
from ..state.activity import ChatState
from ..widgets.parts import tooltip
from ..widgets.theme import colour, font, icon, theme

Index = QModelIndex | QPersistentModelIndex


@dataclass(frozen=True, slots=True)
class ProjectRow:
    """A project's heading."""

    name: str
    is_collapsed: bool


Row = str | ProjectRow | Summary  # a heading, a project's, or a chat


def group_of(chat: Summary, today: date) -> str:
    if chat.unsaved:
        return "Not saved yet"
    if chat.pinned:
        return "Pinned"
    day = datetime.fromtimestamp(chat.updated).date()
    for days, name in ((0, "Today"), (1, "Yesterday"), (7, "Previous 7 days"), (30, "Previous 30 days")):
        if (today - day).days <= days:
            return name
    return f"{day:%B %Y}"


def _under_headings(chats: Iterable[Summary]) -> Iterator[Row]:
    for heading, group in groupby(chats, partial(group_of, today=date.today())):
        yield heading
        yield from group


def grouped(
    private: Sequence[Summary], saved: Sequence[Summary], projects: Sequence[ProjectRow], *, are_results: bool
) -> list[Row]:
    if are_results:
        found: list[Row] = [*projects, *private, *saved]
        return ["Results", *found] if found else ["No chats match"]
    names = {project.name for project in projects}
    filed: dict[str | None, list[Summary]] = {}
    for chat in saved:
        chat = chat if chat.project in names else replace(chat, project="")  # its project is being deleted
        filed.setdefault(None if chat.unsaved or chat.pinned else chat.project, []).append(chat)
    rows: list[Row] = ["Private", *private] if private else []
    rows += _under_headings(filed.get(None, ()))
    rows += ["Projects"] * bool(projects)
    for project in projects:
        rows += [project, *filed.get(project.name, ())]
    return [*rows, *_under_headings(sorted(filed.get("", ()), key=lambda chat: -chat.updated))]


_STATE_MARKS: dict[ChatState, tuple[str, str]] = {
    "Waiting for you": ("hand-fill", "pinned"),
    "Paused": ("pause-fill", "accent"),
    "Checking": ("magnifying-glass-bold", "accent"),
    "Queued": ("clock", "dim"),
}


def _mark(chat: Summary, state: ChatState | None) -> tuple[str, str] | None:
    """The glyph at the end of a row, and its colour."""
    if state in _STATE_MARKS:
        return _STATE_MARKS[state]
    if chat.unsaved:
        return "warning-circle", "error"
    return ("push-pin", "dim") if chat.pinned else None


class ChatRows(QAbstractListModel):
    """The rows, as Qt's list view wants them."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.are_results = False
        self.drop_target: Row | None = None
        self.states: dict[str, ChatState] = {}  # of the chats that are not at rest

    def replace(self, rows: list[Row]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def chat_at(self, index: Index) -> Summary | None:
        found = self.rows[index.row()] if index.isValid() else None
        return found if isinstance(found, Summary) else None

    def rowCount(self, parent: Index = QModelIndex()) -> int:  # noqa: B008
        return 0 if parent.isValid() else len(self.rows)

    def project_at(self, index: Index) -> ProjectRow | None:
        found = self.rows[index.row()] if index.isValid() else None
        return found if isinstance(found, ProjectRow) else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        choosable = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        if self.chat_at(index):
            return choosable | Qt.ItemFlag.ItemIsDragEnabled
        return choosable | Qt.ItemFlag.ItemIsDropEnabled if self.project_at(index) else Qt.ItemFlag.NoItemFlags

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry = self.rows[index.row()]
        text = (
            entry
            if isinstance(entry, str)
            else entry.name
            if isinstance(entry, ProjectRow)
            else entry.title or "New chat"
        )
        state = self.states.get(entry.id) if isinstance(entry, Summary) else None
        if role == Qt.ItemDataRole.ToolTipRole and (state or len(text) > 24):
            return tooltip(f"{text}\n{state}" if state else text)
        if role == Qt.ItemDataRole.AccessibleDescriptionRole:
            return state
        return text if role == Qt.ItemDataRole.DisplayRole else None


class RowPainter(QStyledItemDelegate):
    """Draws a heading, or a chat with its mark."""

    def __init__(self, rows: ChatRows) -> None:
        super().__init__(rows)
        self._rows = rows

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        if self._rows.chat_at(index):
            return QSize(100, theme.scaled(48 if self._rows.are_results else 31))
        return QSize(100, theme.scaled(31 if self._rows.project_at(index) else 38))

    def _write(self, painter: QPainter, area: QRect, text: str, face: QFont, tone: str) -> None:
        painter.setFont(face)
        painter.setPen(colour(tone))
        text = QFontMetrics(face).elidedText(text, Qt.TextElideMode.ElideRight, area.width())
        painter.drawText(area, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, text)

    def _paint_chat(self, painter: QPainter, rect: QRect, chat: Summary, title: str, selected: bool) -> None:
        if self._rows.are_results:
            day = datetime.fromtimestamp(chat.updated)
            below = " · ".join(filter(None, [f"{day.day} {day:%b %Y}", chat.snippet]))
            self._write(painter, rect.adjusted(10, 22, -8, -4), below, font(11), "secondary")
            rect = rect.adjusted(0, 0, 0, -18)
        state = self._rows.states.get(chat.id)
        mark = _mark(chat, state)
        busy = state == "Answering"
        if busy:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour("accent"))
            painter.drawEllipse(QPointF(rect.right() - 14, rect.center().y() + 0.5), 3.5, 3.5)
        elif mark:
            icon(*mark).paint(painter, QRect(rect.right() - 21, rect.center().y() - 6, 13, 13))
        is_filed = chat.project and not (chat.pinned or self._rows.are_results)
        area = rect.adjusted(27 if is_filed else 10, 0, -26 if busy or mark else -8, -1)
        self._write(painter, area, title, font(13, 500 if selected else 400), "text")

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        entry = self._rows.rows[index.row()]
        rect = QRect(0, 0, round(option.rect.width() / theme.chrome), round(option.rect.height() / theme.chrome))
        selected = bool(option.state & QStyle.StateFlag.State_Selected) or entry == self._rows.drop_target
        painter.save()
        painter.translate(option.rect.topLeft())
        painter.scale(theme.chrome, theme.chrome)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        if not isinstance(entry, str) and (selected or option.state & QStyle.StateFlag.State_MouseOver):
            painter.setBrush(colour("selected" if selected else "hover"))
            if option.state & QStyle.StateFlag.State_HasFocus:
                painter.setPen(colour("accent", 0.6))
            painter.drawRoundedRect(rect.toRectF().adjusted(0.5, 0.5, -0.5, -1.5), 7, 7)
        if isinstance(entry, Summary):
            self._paint_chat(painter, rect, entry, index.data(), selected)
        elif isinstance(entry, ProjectRow):
            icon("caret-right" if entry.is_collapsed else "caret-down").paint(
                painter, QRect(8, rect.center().y() - 6, 12, 12)
            )
            self._write(painter, rect.adjusted(27, 0, -8, -1), entry.name, font(13, 500), "text")
        else:
            self._write(painter, rect.adjusted(10, 12, -8, -1), entry, font(11, 600), "dim")
        painter.restore()
