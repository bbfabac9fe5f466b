"""Reading a reply aloud, also while it is being written."""

from PySide6.QtCore import QObject, QTimer, Signal

from ...answering.turn import Turn
from ...chats.tree import Node
from ...errors import AppError
from ...preferences import Preferences
from ...sound.system_voice import Utterance
from ...text.markup.aloud import next_words
from .notices import Notices
from .open_chat import OpenChat
from .turns import Turns


class ReadAloud(QObject):
    """Owns the system's voice, and the place that it has reached. It reads only what is shown."""

    changed = Signal()

    def __init__(
        self, parent: QObject, preferences: Preferences, open_chat: OpenChat, turns: Turns, notices: Notices
    ) -> None:
        super().__init__(parent)
        self._preferences = preferences
        self._open = open_chat
        self._notices = notices
        self._turns = turns
        self.reply: Node | None = None
        self._turn: Turn | None = None  # which is writing it, and may go on in another reply after a tool
        self._done = ""  # the start of its source, which has been given to the voice
        self._looked_at: object = None
        self._utterance: Utterance | None = None
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._go_on)
        turns.started.connect(self._read_if_wanted)
        for signal in (open_chat.opened, open_chat.branch_changed):
            signal.connect(self._stop_if_gone)

    def _read_if_wanted(self, turn: Turn) -> None:
        if self._preferences.read_aloud and turn is self._turns.shown:
            self._start(turn.reply)
            self._done = turn.reply.content  # of one that is continued

    def toggle(self, reply: Node) -> None:
        self.stop() if reply is self.reply else self._start(reply)

    def _start(self, reply: Node) -> None:
        self.stop()
        self.reply = reply
        self._turn = turn if (turn := self._turns.shown) and turn.reply is reply else None
        self._timer.start()
        self.changed.emit()

    def _stop_if_gone(self) -> None:
        if self.reply and self.reply not in self._open.chat.path():
            self.stop()

    def _go_on(self) -> None:
        if self._utterance and not self._utterance.has_ended:
            return
        if self._utterance and self._utterance.has_failed:
            self._notices.warn("The system’s voice could not speak. Check the system’s sound settings.")
            self.stop()
        if not (reply := self.reply):
            return
        is_whole = reply.status != "writing"
        source = reply.content
        if not is_whole and self._looked_at == (source, self._done):
            return
        self._looked_at = (source, self._done)
        while not source.startswith(self._done):  # a loop has been taken back
            self._done = self._done[: max(self._done.rfind(" "), 0)]
        words, end = next_words(source, len(self._done), is_whole=is_whole)
        self._done = source[:end]
        if words:
            self._say(words)
        elif is_whole and self._turn and self._turn.reply is not reply:
            self.reply = self._turn.reply
            self._done = ""
            self.changed.emit()
        elif is_whole and self._turn not in self._turns.all:
            self.stop()

    def _say(self, words: str) -> None:
        try:
            self._utterance = Utterance(words)
        except AppError as error:
            self._notices.report(error)
            self.stop()

    def stop(self) -> None:
        if self._utterance:
            self._utterance.stop()
        self._timer.stop()
        self.reply = self._turn = self._utterance = self._looked_at = None
        self._done = ""
        self.changed.emit()
