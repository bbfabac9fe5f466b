"""Things to tell the person."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from PySide6.QtCore import QObject, Signal

from cutaway_engine import EngineError

from ...errors import AppError, explain


@dataclass(frozen=True)
class Notice:
    """A sentence, with a button for the way out."""

    text: str
    action: tuple[str, Callable[[], object]] | None = None
    is_error: bool = True
    seconds: int = 0  # 0 stays until it is dismissed
    progress: float | None = None
    is_lasting: bool = False  # it stays when the settings change, a reply starts or another chat is opened
    chat: str = ""  # it is shown only in this chat or project, and waits until that is opened


class Notices(QObject):
    """Carries notices to the banner, from any thread. Each takes the place of the last."""

    told = Signal(object)  # a Notice, or None to clear it

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._at_launch: list[Notice] | None = []
        self._shown: Notice | None = None
        self._places: tuple[str, ...] = ()  # the chat that is shown, and its project
        self._kept: dict[str, Notice] = {}  # the latest for each of the others

    def tell(self, notice: Notice) -> None:
        if notice.chat not in ("", *self._places):
            self._kept[notice.chat] = notice
        elif self._at_launch is None:
            self._shown = notice
            self.told.emit(notice)
        else:
            self._at_launch.append(notice)

    def warn(self, text: str, chat: str = "") -> None:
        if text:
            self.tell(Notice(text, chat=chat))

    def announce(self, text: str) -> None:
        self.tell(Notice(text, is_lasting=True))

    def report(self, error: Exception | None, chat: str = "") -> None:
        if error:
            self.warn(explain(error), chat)

    def withdraw(self, notice: Notice) -> None:
        if self._shown is notice:
            self.clear()
        elif self._kept.get(notice.chat) is notice:
            self.forget(notice.chat)

    def turn_to(self, chat: str, project: str) -> None:
        """Another chat is shown. A lasting notice of the one that is left waits for its return."""
        self._places = (chat, project)
        self.expire()
        if self._shown and self._shown.chat:
            self._kept[self._shown.chat] = self._shown
            self.clear()
        if kept := self._kept.pop(chat, None) or self._kept.pop(project, None):
            self.tell(kept)

    def forget(self, chat: str) -> None:
        self._kept.pop(chat, None)

    def expire(self) -> None:
        """What the notice was about has changed."""
        if self._shown and not self._shown.is_lasting:
            self.clear()

    def clear(self) -> None:
        self._shown = None
        self.told.emit(None)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Tell of an expected failure, and go on."""
        try:
            yield
        except (AppError, EngineError) as error:
            self.report(error)

    def end_launch(self) -> None:
        """Tell all that came up before there was a banner, together, so that none hides another."""
        notices = self._at_launch or []
        self._at_launch = None
        if notices:
            text = "\n".join(dict.fromkeys(notice.text for notice in notices))
            self.tell(replace(notices[-1], text=text, is_lasting=True))
