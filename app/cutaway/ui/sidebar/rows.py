"""The sidebar's rows: chats under their headings."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QPointF, QRect, QSize, Qt
from PySide6.QtGui import QFontMetrics, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from ...chats.store import Summary
from ..widgets.parts import tooltip
from ..widgets.theme import colour, font, icon

Index = QModelIndex | QPersistentModelIndex
Row = str | Summary  # a heading, or a chat


def group_of(chat: Summary, today: date) -> str:
    if chat.unsaved:
        return "Not saved yet"
    if chat.pinned:
        return "Pinned"
    if chat.folder:
        return chat.folder
    day = datetime.fromtimestamp(chat.updated).date()
    for days, name in ((0, "Today"), (1, "Yesterday"), (7, "Last week"), (30, "Last month")):
        if (today - day).days <= days:
            return name
    return f"{day:%B %Y}"


def grouped(private: Sequence[Summary], saved: Sequence[Summary], searching: bool) -> list[Row]:
    if searching:
        return ["Results", *private, *saved] if private or saved else ["No chats match"]
    rows: list[Row] = ["Private", *private] if private else []
    today = date.today()
    heading = None
    for chat in saved:
        if (group := group_of(chat, today)) != heading:
            heading = group
            rows.append(heading)
        rows.append(chat)
    return rows


def _mark(chat: Summary) -> tuple[str, str] | None:
    """The glyph at the end of a row, and its colour."""
    if chat.unsaved:
        return "warning-circle", "error"
    return ("push-pin", "dim") if chat.pinned else None


class ChatRows(QAbstractListModel):
    """The rows, as Qt's list view wants them."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.busy: str | None = None  # the chat whose reply is being written

    def replace(self, rows: list[Row]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def chat_at(self, index: Index) -> Summary | None:
        found = self.rows[index.row()] if index.isValid() else None
        return found if isinstance(found, Summary) else None

    def rowCount(self, parent: Index = QModelIndex()) -> int:  # noqa: B008
        return 0 if parent.isValid() else len(self.rows)

    def flags(self, index: Index) -> Qt.ItemFlag:
        return (
            Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
            if self.chat_at(index)
            else Qt.ItemFlag.NoItemFlags
        )

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry = self.rows[index.row()]
        text = entry if isinstance(entry, str) else entry.title or "New chat"
        if role == Qt.ItemDataRole.ToolTipRole and len(text) > 24:
            return tooltip(text)
        return text if role == Qt.ItemDataRole.DisplayRole else None


class RowPainter(QStyledItemDelegate):
    """Draws a heading, or a chat with its mark."""

    def __init__(self, rows: ChatRows) -> None:
        super().__init__(rows)
        self._rows = rows

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, 31 if self._rows.chat_at(index) else 38)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        chat = self._rows.chat_at(index)
        rect = option.rect
        selected = bool(option.state & QStyle.StateFlag.State_Selected)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        if chat and (selected or option.state & QStyle.StateFlag.State_MouseOver):
            painter.setBrush(colour("selected" if selected else "hover"))
            if option.state & QStyle.StateFlag.State_HasFocus:
                painter.setPen(colour("accent", 0.6))
            painter.drawRoundedRect(rect.toRectF().adjusted(0.5, 0.5, -0.5, -1.5), 7, 7)
        mark = chat and _mark(chat)
        busy = chat is not None and chat.id == self._rows.busy
        if busy:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour("accent"))
            painter.drawEllipse(QPointF(rect.right() - 14, rect.center().y() + 0.5), 3.5, 3.5)
        elif mark:
            icon(*mark).paint(painter, QRect(rect.right() - 21, rect.center().y() - 6, 13, 13))
        face = font(13, 500 if selected else 400) if chat else font(11, 600)
        area = rect.adjusted(10, 0 if chat else 12, -26 if busy or mark else -8, -1)
        painter.setFont(face)
        painter.setPen(colour("text" if chat else "dim"))
        text = QFontMetrics(face).elidedText(index.data(), Qt.TextElideMode.ElideRight, area.width())
        painter.drawText(area, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, text)
        painter.restore()
