"""What a project takes of each chat's window, and whether that is read yet."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from ..state.project_head import ProjectHead
from ..widgets.parts import column, label, restyle
from ..widgets.theme import colour


class _Share(QWidget):
    """A bar, in the colour that pinned tokens have everywhere."""

    def __init__(self) -> None:
        super().__init__()
        self.share = 0.0
        self.setFixedHeight(8)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for tone, share in (("track", 1.0), ("pinned", min(self.share, 1.0))):
                painter.setBrush(colour(tone))
                painter.drawRoundedRect(QRectF(0, 0, self.width() * share, self.height()), 4, 4)


class ProjectRoom(QWidget):
    """A bar and two sentences."""

    def __init__(self, state: ProjectHead) -> None:
        super().__init__()
        self._state = state
        self._bar = _Share()
        self.text = label(size=12, tone="secondary", wrap=True)
        self.setLayout(column(self._bar, self.text, spacing=6))
        state.changed.connect(self._show)
        self._show()

    def _reading(self) -> str:
        state = self._state
        if state.fraction is not None:
            return f"The model is reading it, {state.fraction:.0%} done."
        if state.read and state.read.on_disk:
            return "It was read once and is kept on disk, so a new chat begins at once."
        return "It is read, but could not be kept on disk." if state.read else ""

    def _show(self) -> None:
        head, problem = self._state.current, self._state.problem
        waiting = (
            "Counting tokens…"
            if self._state.has_model
            else "Load the project’s model to see how much room this takes."
        )
        text = problem or waiting
        is_over = bool(head and head.room.left < 0)
        if head:
            room = head.room
            taken = f"This takes {room.pinned:,} of the {room.window:,} tokens in each chat’s window."
            way_out = (
                "That leaves no room to ask. Shorten the instructions, or choose a preset with a larger window."
            )
            text = f"{taken}\n{way_out if is_over else problem or self._reading()}".strip()
        self.text.setText(text)
        restyle(self.text, "tone", "error" if problem or is_over else "secondary")
        self._bar.share = head.room.pinned / head.room.window if head else 0.0
        self._bar.update()
