"""Where a message is written."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent, QTextCursor
from PySide6.QtWidgets import QFrame

from cutaway_engine import Room

from ...answering.preparing import WAITING_FOR_FILES
from ...preferences import Preferences
from ..documents.chips import Attachments
from ..state.dictation import Dictation
from ..state.documents import DocumentsState
from ..state.model import ModelState
from ..state.open_chat import OpenChat
from ..state.outbox import Outbox
from ..state.pictures import DraftPictures
from ..state.turns import Turns
from ..widgets.parts import Button, ElidedLabel, IconButton, column, restyle, row
from ..widgets.theme import font, theme
from .dictation_bar import DictationBar
from .editor import Editor
from .picture_tray import PictureTray
from .prompt_sheet import PromptSheet
from .think_chip import ThinkChip
from .tool_chip import ToolChip

_NARROW = 560


class Composer(QFrame):
    """The message box with its chips, its count and its buttons."""

    def __init__(
        self,
        open_chat: OpenChat,
        model: ModelState,
        preferences: Preferences,
        turns: Turns,
        outbox: Outbox,
        pictures: DraftPictures,
        documents: DocumentsState,
        dictation: Dictation,
        tools: ToolChip,
    ) -> None:
        super().__init__()
        self.setObjectName("composer")
        self._open = open_chat
        self._model = model
        self._preferences = preferences
        self._turns = turns
        self._outbox = outbox
        self._room: Room | None = None
        self.editor = Editor(documents.is_too_long)
        self.attachments = Attachments(documents, open_chat)
        self.pictures = PictureTray(open_chat, model, pictures)
        self.tools = tools
        self.dictation = DictationBar(dictation)
        self.system = Button("System prompt", self.edit_system_prompt, "chip", "note-pencil")
        self.system.setCheckable(True)
        self.system.setFont(font(12, 500))
        self.system.setIconSize(QSize(14, 14))
        self.think = ThinkChip(open_chat, model)
        self.think.hide()
        self.count = ElidedLabel()
        self.count.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.button = IconButton("arrow-up-bold", "Send", self._press, size=16)
        self.button.show_as("arrow-up-bold", "Send", "on_accent")
        self.button.setObjectName("send")
        self.button.setFixedSize(30, 30)
        self.pause = IconButton("pause", "Pause", turns.toggle_pause, size=16)
        self.step = IconButton("skip-forward", "Write one token", turns.step, size=16)
        controls = row(
            self.attachments.button,
            self.system,
            self.tools,
            self.think,
            self.count,
            self.step,
            self.pause,
            self.dictation.button,
            self.button,
            spacing=6,
        )
        controls.setStretchFactor(self.count, 1)
        self.setLayout(
            column(
                self.pictures,
                self.attachments,
                row(4, self.editor),
                self.dictation,
                controls,
                spacing=8,
                margins=(12, 14, 10, 10),
            )
        )
        self.setFocusProxy(self.editor)

        self.editor.submitted.connect(lambda: outbox.send() if dictation.phase == "idle" else dictation.finish())
        self.attachments.stopping.connect(self._stop_waiting_question)
        self.editor.files_given.connect(documents.attach)
        self.editor.picture_given.connect(pictures.add_pasted)
        self.editor.long_text_given.connect(documents.attach_text)
        dictation.dictated.connect(self._add_dictated)
        self.editor.textChanged.connect(self._typed)
        self.editor.focus_changed.connect(lambda focused: restyle(self, "focused", focused))
        for signal in (open_chat.opened, open_chat.draft_replaced):
            signal.connect(self._show_draft)
        for signal in (
            pictures.changed,
            turns.changed,
            open_chat.opened,
            open_chat.settings_changed,
            model.changed,
        ):
            signal.connect(self._show)
        preferences.watch("confidence", self._show)
        self._show()

    def _typed(self) -> None:
        self._open.set_draft(self.editor.text())
        self._show()

    def _show_draft(self) -> None:
        if self.editor.text() != self._open.chat.draft:
            self.editor.set_text(self._open.chat.draft)
            self.editor.moveCursor(QTextCursor.MoveOperation.End)

    @property
    def _stops(self) -> bool:
        return self._turns.shown is not None and not self._open.chat.has_draft

    def _stop_waiting_question(self) -> None:
        """It would be answered without the file that it asks about."""
        if (turn := self._turns.shown) and turn.activity == WAITING_FOR_FILES:
            self._turns.stop()

    def _press(self) -> None:
        if self._stops:
            self._turns.stop()
        else:
            self._outbox.send()

    def edit_system_prompt(self) -> None:
        self._show()
        PromptSheet(self, self._open, self._preferences).open()

    def add_quotation(self, text: str) -> None:
        """After what has been typed, as an edit that Undo takes back."""
        typed = self.editor.text()
        gap = "\n" * (2 - len(typed) + len(typed.rstrip("\n"))) if typed.strip() else ""
        quotation = "\n".join(f"> {line}".rstrip() for line in text.strip("\n").splitlines())
        self.editor.moveCursor(QTextCursor.MoveOperation.End)
        self.editor.insert_text(f"{gap}{quotation}\n\n")
        self.editor.setFocus()

    def _add_dictated(self, text: str) -> None:
        """At the cursor, as an edit that Undo takes back."""
        cursor = self.editor.textCursor()
        document = self.editor.document()
        before = document.characterAt(cursor.selectionStart() - 1).strip("\0").strip()
        after = document.characterAt(cursor.selectionEnd())
        self.editor.insert_text(" " * bool(before) + text + " " * after.isalnum())
        self.editor.setFocus()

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
        room = self._room
        chat = self._open.chat
        model = self._open.loaded
        verb = "Text to complete with" if model and not model.has_template else "Message"
        is_on_page = chat.project and not chat.nodes
        hint = f"Start a chat in {chat.project.name}" if is_on_page else f"{verb} {self._open.answerer}"
        if self.editor.placeholderText() != hint:
            self.editor.setPlaceholderText(hint)
        self.system.setChecked(bool(chat.settings.system_prompt.strip()))
        turn = self._turns.shown
        paused = turn is not None and turn.paused
        self.pause.setVisible(
            turn is not None and not turn.settings.server and (paused or self._preferences.confidence)
        )
        self.step.setVisible(paused)
        if self.pause.accessibleName() != ("Resume" if paused else "Pause"):
            self.pause.show_as(*(("play", "Resume") if paused else ("pause", "Pause")))
        name = "Stop" if self._stops else "Queue" if turn else "Send"
        if name != self.button.accessibleName():
            self.button.show_as("stop-fill" if self._stops else "arrow-up-bold", name, "on_accent")
        self.button.setEnabled(self._stops or chat.has_draft)
        too_long = bool(room and chat.draft and room.question + room.pinned >= room.window)
        restyle(self.count, "tone", "error" if too_long else "dim")
        if not (room and chat.draft):
            self.count.setText("Esc to stop" if turn else "")
            return
        left = f"{room.left:,} left" if room.left >= 0 else "too long" if too_long else "older turns will leave"
        self.count.setText(f"{room.question:,} {'token' if room.question == 1 else 'tokens'} · {left}")
