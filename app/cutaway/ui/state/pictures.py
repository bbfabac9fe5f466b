"""The pictures that wait in the message box."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Engine, EngineError, Picture, PictureTokens, read_picture

from ...chats.tree import Chat
from ...documents.readers import scans
from ...documents.readers.pictures import open_picture
from ...errors import explain
from ...preferences import Preferences
from .model import ModelState
from .notices import Notices
from .open_chat import OpenChat
from .worker import Follower

MOST_PICTURES = 12  # to a message


class DraftPictures(QObject):
    """Reads pictures off the window's thread, and knows what each will cost."""

    changed = Signal()

    def __init__(
        self,
        parent: QObject,
        engine: Engine,
        model: ModelState,
        open_chat: OpenChat,
        notices: Notices,
        preferences: Preferences,
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._model = model
        self._open = open_chat
        self._notices = notices
        self._preferences = preferences
        self.tokens: dict[Picture, int] = {}
        self.busy = 0  # how many jobs are reading pictures, or their text
        for signal in (open_chat.opened, open_chat.draft_replaced, open_chat.settings_changed, model.changed):
            signal.connect(self._count)

    def _count(self) -> None:
        chat = self._open.chat
        pictures = chat.draft_pictures
        self.tokens = {}
        self.changed.emit()

        def counted(events: Sequence[object]) -> None:
            if isinstance(found := events[0], PictureTokens):
                self.tokens = dict(zip(pictures, found.each, strict=True))
                self.changed.emit()

        if pictures and self._open.loaded and self._open.loaded.sees:
            Follower(self, self._engine.count_pictures(pictures), counted)

    def _begin(self) -> Callable[[Exception | None], None]:
        """Returns what ends the work."""

        def ended(error: Exception | None) -> None:
            self.busy -= 1
            self._notices.report(error)
            self.changed.emit()

        self.busy += 1
        self.changed.emit()
        return ended

    def _set(self, chat: Chat, pictures: Sequence[Picture]) -> None:
        self._open.set_draft_pictures(chat, list(dict.fromkeys(pictures)))

    def _add(self, readers: Sequence[Callable[[], Picture]]) -> None:
        chat = self._open.chat

        def read() -> Iterator[Picture | str]:
            for reader in readers:
                try:
                    yield reader()
                except (EngineError, OSError) as error:
                    yield explain(error)

        def arrived(found: list[Picture | str]) -> None:
            self._set(chat, [*chat.draft_pictures, *(entry for entry in found if isinstance(entry, Picture))])
            self._notices.warn(" ".join(entry for entry in found if isinstance(entry, str)), chat.id)

        if len(chat.draft_pictures) + len(readers) > MOST_PICTURES:
            self._notices.warn(f"A message can hold {MOST_PICTURES} pictures. Send the others with the next.")
        elif readers:
            self._model.wake()
            Follower(self, read(), arrived, self._begin())

    def add_files(self, files: Sequence[Path]) -> None:
        self._add([partial(open_picture, file) for file in files])

    def add_pasted(self, data: bytes) -> None:
        self._add([partial(read_picture, data, "The pasted picture")])

    def remove(self, picture: Picture) -> None:
        self._set(self._open.chat, [other for other in self._open.chat.draft_pictures if other != picture])

    def seeing_model(self) -> str:
        """One that is on this machine, if there is any."""
        return next((model.id for model in self._engine.library.installed() if model.sees), "")

    def use_text(self) -> None:
        """Put each picture's text in its place."""
        language = self._preferences.scan_language
        chat = self._open.chat

        def arrived(found: list[tuple[Picture, str]]) -> None:
            for picture, text in found:
                if text:
                    chat.draft = "\n\n".join(filter(None, [chat.draft, f"Text recognised in a picture:\n{text}"]))
                    self._set(chat, [other for other in chat.draft_pictures if other != picture])
                else:
                    self._notices.warn(
                        "No text was found in a picture. Remove it, or choose a model that sees.", chat.id
                    )

        Follower(
            self,
            ((picture, scans.text_in(picture, language)) for picture in chat.draft_pictures),
            arrived,
            self._begin(),
        )
