"""Naming a chat after its first reply."""

from PySide6.QtCore import QObject

from ...answering.services import Services
from ...answering.titles import source_of_title, title_of, title_request
from ...answering.turn import Turn
from .chat_list import ChatList
from .model import ModelState
from .worker import Follower


class Titles(QObject):
    """Has the model write a title when it has nothing else to do."""

    def __init__(self, parent: QObject, services: Services, model: ModelState, chats: ChatList) -> None:
        super().__init__(parent)
        self._services = services
        self._model = model
        self._chats = chats

    def name_after(self, turn: Turn) -> None:
        chat = turn.chat
        is_due = not (chat.named or turn.settings.server) and turn.reply.status in ("done", "length")
        model = self._model.info
        if not (is_due and self._services.preferences.auto_titles and model and model.has_template):
            return
        if (source := source_of_title(chat)) is None:
            return
        job = self._services.engine.generate(title_request(source.content))

        def named(error: Exception | None) -> None:
            if error or chat.named or source.id not in chat.nodes or job.result().reason == "cancelled":
                return
            if title := title_of(job.result(), source.content):
                chat.title = title
                chat.titled_from = source.id
            chat.named = True
            self._chats.save(chat)

        Follower(self, job, on_end=named)
