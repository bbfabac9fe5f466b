"""Where a message is written."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent, QTextCursor
from PySide6.QtWidgets import QFrame

from cutaway_engine import Room

from ..documents.chips import Attachments
from ..state.documents import DocumentsState
from ..state.session import Session
from ..widgets.parts import Button, ElidedLabel, IconButton, column, restyle, row
from ..widgets.theme import font, theme
from .editor import Editor
from .picture_tray import PictureTray
from .prompt_sheet import PromptSheet
from .think_chip import ThinkChip
from .tool_chip import ToolChip

_NARROW = 560


class Composer(QFrame):
    """The message box with its chips, its count and its buttons."""

    def __init__(
        self, session: Session, documents: DocumentsState, show_tool_settings: Callable[[], object]
    ) -> None:
        super().__init__()
        self.setObjectName("composer")
        self._session = session
        self._room: Room | None = None
        self.editor = Editor(documents.is_too_long)
        self.attachments = Attachments(documents)
        self.pictures = PictureTray(session)
        self.tools = ToolChip(session, show_tool_settings)
        self.system = Button("System prompt", self.edit_system_prompt, "chip", "note-pencil")
        self.system.setCheckable(True)
        self.system.setFont(font(12, 500))
        self.system.setIconSize(QSize(14, 14))
        self.think = ThinkChip(session)
        self.think.hide()
        self.count = ElidedLabel()
        self.count.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.button = IconButton("arrow-up-bold", "Send", self._press, size=16)
        self.button.show_as("arrow-up-bold", "Send", "on_accent")
        self.button.setObjectName("send")
        self.button.setFixedSize(30, 30)
        self.pause = IconButton("pause", "Pause", session.replies.toggle_pause, size=16)
        self.step = IconButton("skip-forward", "Write one token", session.replies.step, size=16)
        tools = row(
            self.attachments.button,
            self.system,
            self.tools,
            self.think,
            self.count,
            self.step,
            self.pause,
            self.button,
            spacing=6,
        )
        tools.setStretchFactor(self.count, 1)
        self.setLayout(
            column(self.pictures, self.attachments, row(4, self.editor), tools, spacing=8, margins=(12, 14, 10, 10))
        )
        self.setFocusProxy(self.editor)

        self.editor.submitted.connect(session.outbox.send)
        self.editor.files_given.connect(documents.attach)
        self.editor.picture_given.connect(session.pictures.add_pasted)
        self.editor.long_text_given.connect(documents.attach_text)
        self.editor.textChanged.connect(self._typed)
        self.editor.focus_changed.connect(lambda focused: restyle(self, "focused", focused))
        for signal in (session.open_chat.opened, session.open_chat.draft_replaced):
            signal.connect(self._show_draft)
        for signal in (
            session.pictures.changed,
            session.status_changed,
            session.open_chat.settings_changed,
            session.model.changed,
        ):
            signal.connect(self._show)
        self._show()

    def _typed(self) -> None:
        self._session.open_chat.set_draft(self.editor.text())
        self._show()

    def _show_draft(self) -> None:
        if self.editor.text() != self._session.chat.draft:
            self.editor.set_text(self._session.chat.draft)
            self.editor.moveCursor(QTextCursor.MoveOperation.End)

    @property
    def _stops(self) -> bool:
        return self._session.turn is not None and not self._session.chat.has_draft

    def _press(self) -> None:
        if self._stops:
            self._session.replies.stop()
        else:
            self._session.outbox.send()

    def edit_system_prompt(self) -> None:
        self._show()
        PromptSheet(self, self._session).open()

    def take_key(self, event: QKeyEvent) -> None:
        """One that was typed elsewhere in the window."""
        self.editor.setFocus()
        self.editor.insertPlainText(event.text())

    def resizeEvent(self, event: QResizeEvent) -> None:
        for chip in (self.system, self.tools, self.think):
            chip.set_compact(event.size().width() < _NARROW * theme.chrome)

    def show_room(self, room: Room | None) -> None:
        self._room = room
        self._show()

    def _show(self) -> None:
        session = self._session
        room = self._room
        chat = session.chat
        model = None if chat.settings.server else session.model.info
        verb = "Text to complete with" if model and not model.has_template else "Message"
        if self.editor.placeholderText() != (hint := f"{verb} {session.open_chat.answerer}"):
            self.editor.setPlaceholderText(hint)
        self.system.setChecked(bool(chat.settings.system_prompt.strip()))
        paused = session.turn is not None and session.turn.paused
        self.pause.setVisible(
            session.turn is not None
            and not session.gauges.are_remote
            and (paused or session.preferences.confidence)
        )
        self.step.setVisible(paused)
        if self.pause.accessibleName() != ("Resume" if paused else "Pause"):
            self.pause.show_as(*(("play", "Resume") if paused else ("pause", "Pause")))
        name = "Stop" if self._stops else "Queue" if session.turn else "Send"
        if name != self.button.accessibleName():
            self.button.show_as("stop-fill" if self._stops else "arrow-up-bold", name, "on_accent")
        self.button.setEnabled(self._stops or chat.has_draft)
        too_long = bool(room and chat.draft and room.question + room.pinned >= room.window)
        restyle(self.count, "tone", "error" if too_long else "dim")
        if not (room and chat.draft):
            self.count.setText("Esc to stop" if session.turn else "")
            return
        left = f"{room.left:,} left" if room.left >= 0 else "too long" if too_long else "older turns will leave"
        self.count.setText(f"{room.question:,} {'token' if room.question == 1 else 'tokens'} · {left}")
