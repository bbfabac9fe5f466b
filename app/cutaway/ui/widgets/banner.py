"""A notice, shown in place."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QProgressBar

from ..state.notices import Notice
from .parts import Button, IconButton, column, label, restyle, row


class Banner(QFrame):
    """Shows one notice, with its button and its progress."""

    def __init__(self, *, closable: bool = True) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._closable = closable
        self.notice: Notice | None = None
        self.text = label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.button = Button("OK", self._act)
        self._bar = QProgressBar(textVisible=False, maximum=1000)
        self._bar.setAccessibleName("Progress")
        self._close = IconButton("x", "Dismiss", self.dismiss, size=14)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.dismiss)
        line = row(
            column(self.text, self._bar, spacing=6), self.button, self._close, spacing=10, margins=(14, 8, 8, 8)
        )
        line.setStretch(0, 1)
        self.setLayout(line)
        self.hide()

    def tell(self, notice: Notice | None) -> None:
        self.notice = notice
        self._timer.stop()
        self.setVisible(notice is not None)
        if notice is None:
            return
        self.text.setText(notice.text)
        self.setAccessibleName(notice.text)
        restyle(self.text, "tone", "error" if notice.is_error else "")
        self.button.setVisible(notice.action is not None)
        if notice.action:
            self.button.setText(notice.action[0])
            self.button.setAccessibleName(notice.action[0])
        self._bar.setVisible(notice.progress is not None)
        self._close.setVisible(self._closable and notice.progress is None)
        self._bar.setValue(round(1000 * (notice.progress or 0)))
        if notice.seconds:
            self._timer.start(notice.seconds * 1000)

    def dismiss(self) -> None:
        self.tell(None)

    def _act(self) -> None:
        notice = self.notice
        self.dismiss()
        if notice and notice.action:
            notice.action[1]()
