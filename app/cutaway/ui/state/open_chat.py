"""The chat that is shown: its draft, its settings and its branch."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Loaded, Picture

from ... import catalogue
from ...answering import standing
from ...answering.prompt import Prompt
from ...answering.services import Services
from ...chats.project import Project
from ...chats.tree import Chat, Node, remembered_from
from ...documents.citations import Source
from ...settings import ChatSettings, with_sliders_of
from ...tools.tool import Tool
from .chat_list import ChatList
from .deletions import Deletions
from .model import ModelState
from .notices import Notice, Notices
from .presets import Presets


class OpenChat(QObject):
    """Owns which chat is shown, and saves it shortly after each change."""

    opened = Signal()  # another chat is shown
    begun = Signal()  # and it is a new one
    branch_changed = Signal()  # messages came, went or changed
    version_shown = Signal()  # another version of a message took its place
    settings_changed = Signal()
    standing_changed = Signal()
    typed = Signal()
    draft_replaced = Signal()  # by anything but typing

    def __init__(
        self,
        parent: QObject,
        services: Services,
        model: ModelState,
        chats: ChatList,
        deletions: Deletions,
        notices: Notices,
    ) -> None:
        super().__init__(parent)
        self._services = services
        self._model = model
        self._chats = chats
        self._deletions = deletions
        self._notices = notices
        self.presets = Presets(services.preferences, model)
        self.chat = Chat(settings=self.presets.for_new_chat())
        self.standing: tuple[Source, ...] = ()  # the passages of its project that its next reply will begin with
        notices.turn_to(self.chat.id, "")
        self._edited = QTimer(self, singleShot=True, interval=500)
        self._edited.timeout.connect(self.save)
        deletions.deleted.connect(self._leave)
        for signal in (deletions.erased, chats.grown_outside):
            signal.connect(self.branch_changed)
            signal.connect(self.version_shown)
        chats.deleted_outside.connect(self._leave_with_draft)
        self._models_before: dict[Chat, str] = {}  # of the chats that were given a model which has yet to load
        model.chosen.connect(self._adopt_model)
        model.cancelled.connect(self._restore_models)
        model.changed.connect(self._follow_model)

    # Which chat

    def _has_writing(self, chat: Chat) -> bool:
        has_own_prompt = chat.settings.system_prompt not in ("", self.presets.for_new_chat().system_prompt)
        return bool(chat.nodes or chat.unsent or chat.unsent_pictures or has_own_prompt)

    def _is_empty(self, chat: Chat) -> bool:
        if self._has_writing(chat) or self._services.documents.reading.get(chat.id):
            return False
        with self._notices.guard():
            index = self._services.attachments(chat)
            return not (index and (index.files() or index.fact("pending")))
        return False

    def _show(self, chat: Chat) -> None:
        if self._edited.isActive():
            self.save()
        left = self.chat
        if left is not chat and self._chats.is_listed(left) and self._is_empty(left):
            self._deletions.delete(left.id, quietly=True)
        self.chat = chat
        chat.settings = self.presets.followed(replace(chat.settings, model=chat.settings.model or chat.last_model))
        if left is not chat:
            self.standing = ()
            self._notices.turn_to(chat.id, chat.project.id)
            self._notices.warn(chat.damage)
        self.opened.emit()

    def settings_in(self, project: Project) -> ChatSettings:
        """What a new chat starts with. A preset or a collection that has been deleted is passed over."""
        settings = replace(self.presets.for_new_chat(), model=project.model)
        settings = self.presets.applied_to(settings).get(project.preset, settings)
        known = self._services.documents.names() if project.collections else []
        return replace(settings, collections=tuple(name for name in project.collections if name in known))

    def new(self, project: Project | None = None, *, private: bool = False) -> None:
        """In the shown chat's project, unless another is named."""
        project = self.chat.project if project is None else project
        self._show(Chat(settings=self.settings_in(project), project=project, private=private))
        self.begun.emit()

    def show_project(self, project: Project) -> None:
        """A project's page is a chat in it that has not begun: the one with a draft, if there is one."""
        chat = self.chat
        if chat.project.id == project.id and not (chat.nodes or chat.private):
            return
        untitled = (self._chats.get(other.id) for other in self._chats.in_project(project) if not other.title)
        drafted = next((other for other in untitled if other and not other.nodes), None)
        self._show(drafted or Chat(settings=self.settings_in(project), project=project))

    def open(self, chat_id: str, message: int | None = None) -> None:
        if chat := self._chats.get(chat_id):
            if message in chat.nodes:
                chat.show(chat.nodes[message])
            self._show(chat)

    def _leave(self, chat_id: str) -> None:
        if self.chat.id == chat_id:
            self.new()

    def _leave_with_draft(self, chat_id: str) -> None:
        left = self.chat
        if left.id == chat_id:
            self.new()
            self.restore_draft(self.chat, left.unsent, left.unsent_pictures)
            kept = " What you had typed is still in the message box." if left.unsent else ""
            self._notices.tell(Notice(f"“{left.title}” was deleted from the command line.{kept}", is_error=False))

    def is_still_there(self) -> bool:
        """False if a command has just deleted the chat, and a new one has taken its place."""
        chat = self.chat
        self._chats.look_for_outside_changes()
        return chat is self.chat

    # Changing it

    def save(self, *nodes: Node, chat: Chat | None = None) -> None:
        chat = chat or self.chat
        if chat is self.chat:
            self._edited.stop()
        if self._has_writing(chat) or self._chats.is_listed(chat):
            self._chats.save(chat, nodes)

    def follow_messages(self, chat: Chat) -> None:
        """A chat's messages came, went or changed. That is news only if it is the one shown."""
        if chat is self.chat:
            self.branch_changed.emit()

    def keep(self, chat: Chat, node: Node) -> None:
        """Save a message that is new or has changed, and show it."""
        self.save(node, chat=chat)
        self.follow_messages(chat)

    def set_draft(self, text: str) -> None:
        if text != self.chat.draft:
            self.chat.draft = text
            self._edited.start()
            self.typed.emit()

    def restore_draft(self, chat: Chat, text: str, pictures: Sequence[Picture] = ()) -> None:
        """Put back text that could not be sent, ahead of whatever was typed since."""
        chat.draft = "\n\n".join(filter(None, [text, chat.draft]))
        self.set_draft_pictures(chat, (*pictures, *chat.draft_pictures))

    def set_draft_pictures(self, chat: Chat, pictures: Sequence[Picture]) -> None:
        chat.draft_pictures = tuple(pictures)
        self.save(chat=chat)
        self.draft_replaced.emit()

    def queue_draft(self) -> None:
        self.chat.queue_draft()
        self.draft_replaced.emit()

    def unqueue(self, chat: Chat) -> None:
        chat.unqueue()
        self.draft_replaced.emit()

    def set_settings(self, settings: ChatSettings) -> None:
        """A slider that has moved ends the following of the model's values."""
        before = self.chat.settings
        if before.follows_model and with_sliders_of(before.sampling, settings.sampling) != before.sampling:
            settings = replace(settings, follows_model=False)
        self.chat.settings = self.presets.followed(settings)
        self._edited.start()
        self.settings_changed.emit()

    def follow_project(self, known: Project, now: Project) -> None:
        """A chat that is not saved yet is in no list, and so hears of it only here."""
        if self.chat.project.name == known.name:
            self.chat.project = now
            if now.name != known.name:
                self.review_settings()

    def set_standing(self, passages: tuple[Source, ...]) -> None:
        if passages != self.standing:
            self.standing = passages
            self.standing_changed.emit()

    def review_settings(self) -> None:
        """What they name has changed: a server, a tool or a collection."""
        self.settings_changed.emit()

    def use_model(self, model: str) -> None:
        self._model.choose(model)
        self.set_settings(replace(self.chat.settings, server=""))

    def step_version(self, node: Node, step: int) -> None:
        versions = self.chat.children()[node.parent]
        place = versions.index(node) + step
        if 0 <= place < len(versions):
            self.show_version(versions[place])

    def show_version(self, node: Node) -> None:
        if node.id in self.chat.nodes:
            self.chat.show(node)
            self.save()
            self.branch_changed.emit()
            self.version_shown.emit()

    # Its model

    def _adopt_model(self) -> None:
        if self._model.phase != "ready":
            self._models_before.setdefault(self.chat, self.chat.settings.model)
        self.set_settings(replace(self.chat.settings, model=self._model.options.model))

    def _restore_models(self) -> None:
        while self._models_before:
            chat, model = self._models_before.popitem()
            chat.settings = self.presets.followed(replace(chat.settings, model=model))
            self.save(chat=chat)
        self.settings_changed.emit()

    def _follow_model(self) -> None:
        if self._model.phase == "ready":
            self._models_before.clear()
        if (followed := self.presets.followed(self.chat.settings)) != self.chat.settings:
            self.chat.settings = followed
            self.settings_changed.emit()

    def is_model_gone(self, settings: ChatSettings) -> bool:
        """If so, the person is told how to go on."""
        if is_gone := self._model.is_gone(settings):
            self._notices.tell(replace(self.model_gone_notice(settings), chat=self.chat.id))
        return is_gone

    def model_gone_notice(self, settings: ChatSettings) -> Notice:
        name = catalogue.display_name(settings.model)
        text = f"This chat’s model, {name}, is not on this machine. To go on, choose another or download it."
        in_use = self._model.options.model
        if self._model.is_downloaded(in_use):
            return Notice(text, (f"Use {self._model.name}", lambda: self.use_model(in_use)))
        return Notice(text)

    # What would answer it

    @property
    def model(self) -> str:
        """Its own, which need not be the one in memory."""
        return self._model.of(self.chat.settings)

    @property
    def loaded(self) -> Loaded | None:
        """Its model, while that is ready and no server answers in its place."""
        settings = self.chat.settings
        return None if settings.server or self._model.is_another(settings) else self._model.info

    @property
    def answerer(self) -> str:
        return self.chat.settings.server or catalogue.display_name(self.model)

    @property
    def has_tools(self) -> bool:
        return bool(self.loaded and self.loaded.has_tools)

    @property
    def is_blind(self) -> bool:
        """Whether what answers is known not to see."""
        return bool(self.loaded and not self.loaded.sees)

    def draft(self) -> Node:
        return Node("user", self.chat.draft, pictures=() if self.is_blind else self.chat.draft_pictures)

    def tools(self, settings: ChatSettings) -> list[Tool]:
        return self._services.tools(self.chat, settings, self.has_tools)

    def settings_for(self, reply: Node) -> ChatSettings:
        """The chat's, with the thinking switch that the reply's tokens followed."""
        then = reply.info.settings or ChatSettings()
        return replace(self.chat.settings, thinking=then.thinking, reasoning_effort=then.reasoning_effort)

    def prompt(self, path: Sequence[Node], reply: Node | None = None, *, resume: bool = False) -> Prompt:
        """As a turn would make it, or as it did make `reply`."""
        settings = self.settings_for(reply) if reply else self.chat.settings
        if reply is None and path and path[-1].asks:
            reply = standing.unwritten_reply(self.standing, path)
        return Prompt.of(self.chat, path, settings, self.tools(settings), reply=reply, resume=resume)

    def held(self, first: int | None) -> Prompt:
        """The shown branch from a place on. For None, what the window held when its latest reply ended."""
        path = self.chat.path()
        first = remembered_from(path) if first is None else first
        return Prompt.of(self.chat, path, self.chat.settings, first=min(first, len(path)))
