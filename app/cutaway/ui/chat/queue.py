"""The messages that wait their turn."""

from functools import partial

from PySide6.QtWidgets import QWidget

from ..state.open_chat import OpenChat
from ..state.outbox import Outbox
from ..widgets.parts import Button, ElidedLabel, IconButton, column, frame, label, row
from ..widgets.zoom import follow_zoom


class Queue(QWidget):
    """A line for each of the open chat's, which can be edited or removed."""

    def __init__(self, open_chat: OpenChat, outbox: Outbox) -> None:
        super().__init__()
        self._open = open_chat
        self._outbox = outbox
        self._shown: object = None
        self.items: list[QWidget] = []
        self._column = column(spacing=4)
        self.setLayout(self._column)
        for signal in (outbox.changed, open_chat.opened):
            signal.connect(self._show)
        self._show()

    def _item(self, place: int, text: str, obstacle: str) -> QWidget:
        withdraw = partial(self._outbox.withdraw, place)
        words = ElidedLabel(13, "")
        words.setText(" ".join(text[:300].split()) or "A picture")
        when = label(obstacle, 12, tone="dim")
        remove = IconButton("x", "Remove this message", partial(withdraw, to_edit=False), size=14)
        line = row(
            when, words, Button("Edit", partial(withdraw, to_edit=True), "flat"), remove, margins=(14, 4, 8, 4)
        )
        line.setStretch(1, 1)
        return frame("banner", line)

    def _show(self) -> None:
        chat = self._open.chat
        obstacle = self._outbox.obstacle(chat) if chat.queued else ""
        state = (list(chat.queued), obstacle)
        if state != self._shown:
            self._shown = state
            for item in self.items:
                item.hide()
                item.deleteLater()
            self.items = [self._item(place, text, obstacle) for place, text in enumerate(chat.queued)]
            for item in self.items:
                self._column.addWidget(item)
            follow_zoom(self)
            self.setVisible(bool(self.items))
