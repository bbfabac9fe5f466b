"""Every way to start a reply."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Picture, Request, TooLongError

from ...answering.services import Services
from ...answering.turn import Turn
from ...chats import titles
from ...chats.editing import reply_before
from ...chats.ledger import Deletion
from ...chats.reply_info import ReplyInfo
from ...chats.tree import Chat, Node
from ...errors import AppError, StorageError
from ...settings import ChatSettings
from .chat_list import ChatList
from .model import ModelState
from .notices import Notice, Notices
from .open_chat import OpenChat
from .turns import Turns

MORE_ANSWERS = 3


class Replies(QObject):
    """Puts the messages in place, and hands their turn to `Turns`."""

    edited = Signal(object)  # the message that a new version has replaced
    window_too_small = Signal(str, str)  # why, and in which chat

    def __init__(
        self,
        parent: QObject,
        services: Services,
        model: ModelState,
        chats: ChatList,
        open_chat: OpenChat,
        turns: Turns,
        notices: Notices,
    ) -> None:
        super().__init__(parent)
        self._services = services
        self._model = model
        self._chats = chats
        self._open = open_chat
        self._notices = notices
        self._turns = turns
        self._withdrawn: set[Turn] = set()
        turns.withdrawn.connect(self._note_withdrawn)

    def _can_start(self, settings: ChatSettings | None = None) -> bool:
        """In the shown chat, with its own settings or these. If so, the model is made to load."""
        chat = self._open.chat
        if self._turns.shown:
            self._turns.tell_busy()
            return False
        settings = settings or chat.settings
        if self._open.is_model_gone(settings):
            return False
        if self._turns.local and not self._model.is_ready_for(settings):
            text = "This needs another model or adapter. Wait for the other chats’ replies, or stop them."
            self._notices.tell(Notice(text, is_error=False, seconds=6, chat=chat.id))
            return False
        if self._turns.would_be_ended_by(settings):
            text = f"This needs another model. Wait for {self._model.name} to download, or cancel that."
            self._notices.tell(Notice(text, is_error=False, seconds=6, chat=chat.id))
            return False
        if not (self._model.takes_requests or settings.server or self._model.is_another(settings)):
            self._model.load()
        return self._turns.shown is None  # a message that waited for a model may just have been sent

    def _discard(self, chat: Chat, leaf: Node) -> None:
        chat.remove_leaf(leaf)
        store = self._chats.store_of(chat)
        try:
            store.remove_node(leaf)
        except StorageError:  # or it would be back at the next launch
            store.ledger.add(Deletion("message", chat.id, str(leaf.id)))

    def ask(self, chat: Chat, text: str, parent: int | None, pictures: tuple[Picture, ...] = ()) -> None:
        shown = chat.leaf
        had_model = bool(chat.settings.model)
        question = chat.add(Node("user", text, parent, pictures=pictures))
        if not (chat.title and (chat.named or len(chat.nodes) > 1)):
            titles.take_from(chat, question)

        def take_back() -> None:
            self._discard(chat, chat.path()[-1])
            self._discard(chat, question)
            chat.leaf = shown
            if not had_model:
                chat.settings = replace(chat.settings, model="")
            if chat.titled_from == question.id:
                titles.take_from(chat, titles.first_question(chat))
            self._open.restore_draft(chat, text, pictures)

        self._start(chat, chat.add(Node("assistant", parent=question.id)), chat.settings, refused=take_back)

    def regenerate(
        self,
        reply: Node,
        *,
        model: str | None = None,
        settings: ChatSettings | None = None,
        whole: bool = False,
    ) -> None:
        if not self._open.is_still_there():
            return
        if reply.parent is None:
            self._notices.warn("This reply’s question has been deleted. Ask it again in the message box.")
            return
        if model:  # for this version only
            settings = replace(self._open.chat.settings, model=model, server="")
        if not self._can_start(settings):
            return
        chat = self._open.chat
        if reply.id not in chat.nodes:
            return
        if not (reply.content or reply.reasoning or reply.id in chat.children()):
            self._discard(chat, reply)
        self._start(chat, chat.add(Node("assistant", parent=reply.parent)), settings or chat.settings, whole=whole)

    def read_it_all(self, reply: Node) -> None:
        """Answer again, from all of every file that is attached or in the chat's collections."""
        self.regenerate(reply, whole=True)

    def more_answers(self, reply: Node) -> None:
        """Further versions of a reply, as one batch from its cached prompt."""
        if reply.parent is None or not (self._open.is_still_there() and self._can_start()):
            return
        chat = self._open.chat
        versions = [chat.add(Node("assistant", parent=reply.parent)) for _ in range(MORE_ANSWERS)]
        chat.leaf = versions[0].id
        self._start(chat, versions[0], chat.settings, others=versions[1:])

    def resume(self, reply: Node) -> None:
        """Continue a reply that was cut."""
        chat = self._open.chat
        if reply.id == chat.leaf and reply.parent is not None and self._open.is_still_there() and self._can_start():
            self._start(chat, reply, chat.settings)

    def branch(self, reply: Node, index: int, token: int) -> None:
        """A new version of a reply, which takes another token at `index` and goes on from there."""
        chat = self._open.chat
        if reply.id not in chat.nodes or not (reply.trace and index < len(reply.trace.steps)):
            return
        settings = replace(self._open.settings_for(reply), server="", model=reply.info.model)
        if (turn := self._turns.shown) and turn.reply is reply:
            self._turns.after_stopping(chat, partial(self.branch, reply, index, token))
        elif self._open.is_still_there() and self._can_start(settings):
            self._start(chat, chat.add(reply_before(reply, index)), settings, next_token=token)

    def can_edit(self, node: Node) -> bool:
        """If not, the person is told why."""
        return node.role != "user" or self._can_start()

    def edit(self, node: Node, text: str) -> None:
        """An edit is a new version beside the old one. An edited question is answered."""
        if not text.strip():
            return
        chat = self._open.chat
        if not (self._open.is_still_there() and node.id in chat.nodes):
            self._open.restore_draft(self._open.chat, text)
            self._notices.warn("That message’s chat has been deleted. Your edit is in the message box.")
        elif node.role != "user":
            info = node.info.grounds | ReplyInfo(edited=True)
            self._open.keep(chat, chat.add(Node(node.role, text, node.parent, node.reasoning, info=info)))
            self.edited.emit(node)
        elif self._can_start():
            self.ask(chat, text, node.parent, node.pictures)
            self.edited.emit(node)
        else:
            self._open.restore_draft(chat, text)

    def _start(
        self,
        chat: Chat,
        reply: Node,
        settings: ChatSettings,
        *,
        refused: Callable[[], None] | None = None,
        next_token: int | None = None,
        others: Sequence[Node] = (),
        whole: bool = False,
    ) -> None:
        """`refused` undoes the start, should the window prove too small for it, or its model not come."""
        chat.updated = time.time()
        reply.status = "writing"
        if not settings.server:
            settings = replace(settings, model=self._model.of(settings))
            chat.settings = replace(chat.settings, model=chat.settings.model or settings.model)
        self._open.save(*chat.path()[-2:], chat=chat)
        model = settings.server or settings.model
        store = self._chats.store_of(chat)

        def for_the_same_model(request: Request) -> Request:
            """A turn can wait long for a tool or a person, and another model must not go on in this one's name."""
            if not settings.server and model != self._model.options.model:
                raise AppError("The model was changed before this reply was written. Try again with the new one.")
            return request

        turn = Turn(
            self._services,
            store,
            chat,
            reply,
            model,
            settings,
            next_token=next_token,
            others=others,
            whole=whole,
            adjust=for_the_same_model,
        )
        self._turns.start(turn, partial(self._end, refused))

    def _note_withdrawn(self, turn: Turn) -> None:
        self._withdrawn.add(turn)

    def _end(self, refused: Callable[[], None] | None, turn: Turn, error: Exception | None) -> None:
        was_withdrawn = turn in self._withdrawn
        self._withdrawn.discard(turn)
        is_too_long = isinstance(error, TooLongError)
        if (was_withdrawn or is_too_long) and refused and turn.chat.leaf == turn.first.id:
            refused()
            if was_withdrawn:
                text = "The model did not load, so your message is back in the box."
                self._notices.tell(Notice(text, is_error=False, chat=turn.chat.id))
        if is_too_long:
            self.window_too_small.emit(str(error), turn.chat.id)
