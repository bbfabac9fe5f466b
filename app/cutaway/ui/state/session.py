"""One run of the window, without its widgets."""

from contextlib import ExitStack, suppress

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Engine, ModelOptions

from ...answering.services import Services
from ...answering.turn import Turn
from ...chats.tree import Chat
from ...errors import StorageError
from ...preferences import Preferences
from ...storage import network_log, paths
from ...storage.ownership import owning
from .chat_list import ChatList
from .checks import Checks
from .deletions import Deletions
from .filing import Filing
from .gauges import Gauges
from .idle import IdleUnloading
from .messages import Messages
from .model import ModelState
from .notices import Notices
from .open_chat import OpenChat
from .outbox import Outbox
from .pictures import DraftPictures
from .pins import Pins
from .preference_saver import PreferenceSaver
from .recall import RecallState
from .replies import Replies
from .titles import Titles
from .worker import EngineThread, Follower


class Session(QObject):
    """Makes the parts of the state, joins them, and ends them in order. Widgets draw the parts and call them."""

    status_changed = Signal()  # the readings, the queue, or whether a reply is running

    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        self._held = ExitStack()
        with suppress(OSError):  # the list of chats explains a folder that cannot be written
            self._held.enter_context(owning())
        self.notices = notices = Notices(self)
        self.preferences = preferences = Preferences.load()
        self._saver = PreferenceSaver(self, preferences, notices)
        network_log.start(lambda: preferences.offline)
        self.engine = Engine(paths.models_dir(), cache_dir=paths.cache_dir())
        self._engine_thread = EngineThread(self.engine)
        self.services = services = Services(self.engine, preferences, notices.announce)

        self.model = model = ModelState(self, self.engine, preferences, options)
        self.chats = chats = ChatList(self, notices)
        self.filing = Filing(preferences, chats, notices)
        self.deletions = Deletions(self, services, chats, notices)
        self.open_chat = open_chat = OpenChat(self, services, model, chats, self.deletions, notices)
        self.replies = replies = Replies(self, services, model, chats, open_chat, notices)
        self.outbox = Outbox(self, model, open_chat, replies, notices)
        self.pictures = DraftPictures(self, self.engine, model, open_chat, notices)
        self.checks = Checks(self, self.engine, model, chats, open_chat, notices)
        self.gauges = Gauges(self, open_chat, replies)
        self.pins = Pins(self, self.engine, model, open_chat, notices)
        self.recall = RecallState(self, services, chats, self.deletions, open_chat, replies)
        self.messages = Messages(services, chats, self.deletions, open_chat, replies, notices)
        self.idle = IdleUnloading(self, preferences, model, replies, self.gauges)
        self._titles = Titles(self, services, model, chats)
        self._join()

    def _join(self) -> None:
        for signal in (self.gauges.changed, self.outbox.changed, self.replies.paused_or_resumed):
            signal.connect(self.status_changed)
        for signal in (self.deletions.deleted, self.chats.deleted_outside):
            signal.connect(self.outbox.take_back)
            signal.connect(self.replies.stop_in)
        for signal in (self.open_chat.opened, self.chats.changed):
            signal.connect(self._remember_open_chat)
        for signal in (self.open_chat.settings_changed, self.replies.started):
            signal.connect(self.notices.expire)
        for signal in (self.deletions.deleted, self.deletions.erased):
            signal.connect(self.checks.stop_if_outdated)
        self.open_chat.typed.connect(self.idle.note_activity)
        self.replies.ended.connect(self._titles.name_after)

    @property
    def chat(self) -> Chat:
        return self.open_chat.chat

    @property
    def turn(self) -> Turn | None:
        return self.replies.turn

    def start(self) -> None:
        """Once there are widgets: go back to the chat that was open, and start the engine."""
        with suppress(StorageError):  # the list of chats tells of it
            if self.chats.saved.has(last := self.preferences.open_chat):
                self.open_chat.open(last)
        self._engine_thread.start()

    def _remember_open_chat(self) -> None:
        if not self.chat.private:
            self.preferences.open_chat = self.chat.id if self.chats.is_listed(self.chat) else ""

    def save_everything(self) -> list[Chat]:
        """Returns the chats that the disk did not take."""
        self.open_chat.save()
        if self.turn:
            self.chats.save(self.turn.chat, [self.turn.reply])
        self.chats.try_again()
        return list(self.chats.unsaved.values())

    def close(self) -> None:
        self.open_chat.save()
        self._saver.save()
        self.services.closing.stop()
        self.replies.finish()
        self.deletions.finish()
        self.engine.close()
        self._engine_thread.wait()
        for follower in self.findChildren(Follower):
            follower.wait()
        self.chats.close()
        self.services.close()
        for timer in self.findChildren(QTimer):
            timer.stop()
        self._held.close()
