"""Speaking a message. The sound is only ever in memory, and goes once its words are in the draft."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Engine, Heard, Job

from ...chats.tree import Chat
from ...errors import explain
from ...sound import devices
from .notices import Notice, Notices
from .open_chat import OpenChat
from .speech_model import SpeechModelState
from .worker import Follower

if TYPE_CHECKING:
    import numpy as np

MOST_MINUTES = 10


class Dictation(QObject):
    """Owns the microphone while it is on, and then the job that hears what was said."""

    changed = Signal()
    dictated = Signal(str)  # for the message box

    def __init__(
        self, parent: QObject, engine: Engine, model: SpeechModelState, open_chat: OpenChat, notices: Notices
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._model = model
        self._open = open_chat
        self._notices = notices
        self.microphone: devices.Microphone | None = None
        self._job: Job[Heard] | None = None
        self._chat = open_chat.chat  # the one that is spoken to
        self._timer = QTimer(self, interval=50)
        self._timer.timeout.connect(self._tick)
        open_chat.opened.connect(self._follow_chat)

    @property
    def phase(self) -> Literal["idle", "listening", "transcribing"]:
        return "listening" if self.microphone else "transcribing" if self._job else "idle"

    def toggle(self) -> None:
        if self.microphone:
            self.finish()
        elif not self._job:
            self._start()

    def _start(self) -> None:
        if not self._model.is_here:
            # A download can take minutes, and a microphone must not turn itself on after them.
            ready = Notice("Dictation is ready.", ("Start", self.toggle), is_error=False)
            self._notices.tell(self._model.offer("Dictation", lambda: self._notices.tell(ready)))
            return
        self._notices.expire()
        with self._notices.guard():
            self.microphone = devices.Microphone()
            self._chat = self._open.chat
            self._timer.start()
            self._engine.transcribe([], self._model.options)  # so that the model loads while the person speaks
            self.changed.emit()

    def _tick(self) -> None:
        if self.microphone and (self.microphone.seconds >= 60 * MOST_MINUTES or not self.microphone.is_on):
            why = (
                f"it takes {MOST_MINUTES} minutes at a time" if self.microphone.is_on else "the microphone has gone"
            )
            self._notices.tell(Notice(f"Dictation has stopped, since {why}.", is_error=False))
            self.finish()
        self.changed.emit()

    def _follow_chat(self) -> None:
        if self._open.chat is not self._chat:
            self.finish()

    def _turn_off(self) -> devices.Microphone | None:
        microphone, self.microphone = self.microphone, None
        self._timer.stop()
        if microphone:
            microphone.close()
        return microphone

    def finish(self) -> None:
        if (microphone := self._turn_off()) and microphone.has_signal:
            self._hear(microphone.blocks, self._chat)
        elif microphone:
            self._notices.warn(devices.NO_SIGNAL)
        self.changed.emit()

    def _hear(self, sound: Sequence["np.ndarray"], chat: Chat) -> None:
        self._job = job = self._engine.transcribe(sound, self._model.options)
        texts: list[str] = []

        def advanced(events: list[Heard]) -> None:
            texts.extend(segment.text for heard in events for segment in heard.segments)

        def ended(error: Exception | None) -> None:
            if job is not self._job:
                return
            self._job = None
            if error:
                self._notices.tell(Notice(explain(error), ("Try Again", lambda: self._hear(sound, chat))))
            else:
                self._deliver("".join(texts).strip(), chat)
            self.changed.emit()

        Follower(self, (event for event in job if isinstance(event, Heard)), advanced, ended)
        self.changed.emit()

    def _deliver(self, text: str, chat: Chat) -> None:
        if not text:
            self._notices.tell(Notice("No words were heard. Try again, nearer the microphone.", is_error=False))
        elif chat is self._open.chat:
            self.dictated.emit(text)
        elif not chat.deleted:  # another chat might not be private, so its words go only to its own draft
            chat.draft = " ".join(filter(None, [chat.draft, text]))
            self._open.save(chat=chat)

    def cancel(self) -> None:
        """What was said is dropped."""
        self._turn_off()
        if self._job:
            self._job.stop()
        self._job = None
        self.changed.emit()
