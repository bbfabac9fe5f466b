"""One run of the window, without its widgets."""

from contextlib import ExitStack, suppress

from PySide6.QtCore import QObject, QTimer

from cutaway_engine import ModelOptions

from ...answering.services import Services
from ...answering.turn import Turn
from ...chats.tree import Chat
from ...errors import StorageError
from ...preferences import Preferences
from ...storage import network_log
from ...storage.engines import engine_with_caches
from ...storage.ownership import owning
from .activity import Activity
from .cache_forecast import CacheForecast
from .chat_list import ChatList
from .checks import Checks
from .deletions import Deletions
from .dictation import Dictation
from .documents import DocumentsState
from .gauges import Gauges
from .idle import IdleUnloading
from .lens import Lens
from .lock import LockRequests
from .lost_traces import LostTraces
from .mcp import McpState
from .memory import Memory
from .messages import Messages
from .model import ModelState
from .model_library import LibraryState
from .notices import Notices
from .open_chat import OpenChat
from .outbox import Outbox
from .pictures import DraftPictures
from .pins import Pins
from .player import Player
from .preference_saver import PreferenceSaver
from .project_head import ProjectHead
from .projects import Projects
from .quick_question import QuickQuestion
from .read_ahead import ReadAhead
from .read_aloud import ReadAloud
from .recall import RecallState
from .replies import Replies
from .serving import Serving
from .speech_model import SpeechModelState
from .titles import Titles
from .turns import Turns
from .worker import EngineThread, Follower


class Session(QObject):
    """Makes the parts of the state, joins them, and ends them in order. A widget takes only the parts that it uses."""

    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        self._held = ExitStack()
        with suppress(OSError):  # the list of chats explains a folder that cannot be written
            self._held.enter_context(owning())
        self.notices = notices = Notices(self)
        self.preferences = preferences = Preferences.load()
        self._saver = PreferenceSaver(self, preferences, notices)
        network_log.start(lambda: preferences.offline)
        self.engine = engine = engine_with_caches()
        self._engine_thread = EngineThread(engine)
        self.services = services = Services(engine, preferences, notices.announce)

        self.lock_requests = LockRequests(self)
        self.model = model = ModelState(self, engine, preferences, options)
        self.library = LibraryState(self, engine, preferences, model, notices)
        self.serving = Serving(self, engine, preferences, model)
        self.chats = chats = ChatList(self, notices)
        self.deletions = deletions = Deletions(self, services, chats, notices)
        self.projects = Projects(self, services, chats, deletions, notices)
        self.open_chat = open_chat = OpenChat(self, services, model, chats, deletions, notices)

        self.turns = turns = Turns(self, model, chats, open_chat, notices)
        self.replies = replies = Replies(self, services, model, chats, open_chat, turns, notices)
        self.mcp = McpState(self, services, notices)
        self.outbox = Outbox(self, model, open_chat, turns, replies, notices)
        self.checks = Checks(self, engine, model, open_chat, turns, notices)
        self.pictures = DraftPictures(self, engine, model, open_chat, notices, preferences)
        self.speech = speech = SpeechModelState(self, engine, preferences, notices)
        self.documents = DocumentsState(
            self, services, model, chats, deletions, open_chat, self.pictures, speech, notices
        )
        self.dictation = Dictation(self, engine, speech, open_chat, notices)
        self.read_aloud = ReadAloud(self, preferences, open_chat, turns, notices)
        self.player = Player(self)
        self.quick = QuickQuestion(self, services, model, open_chat, replies)
        self.pins = Pins(self, engine, model, open_chat, notices)
        self.recall = RecallState(self, services, chats, deletions, open_chat, turns, replies)
        self.messages = Messages(services, chats, deletions, open_chat, turns, notices)
        self.project_head = ProjectHead(self, services, model, open_chat, turns)
        self.read_ahead = ReadAhead(self, engine, preferences, model, open_chat, turns, self.project_head)
        self._titles = Titles(self, services, model, chats)

        self._forecast = CacheForecast(self, engine, model, open_chat, turns)
        self.gauges = gauges = Gauges(self, open_chat, turns, self._forecast)
        self.memory = Memory(self, engine, model, chats, open_chat)
        self.activity = Activity(self, model, open_chat, turns, self.checks, self.outbox, self.serving, gauges)
        self.idle = IdleUnloading(self, preferences, model, self.activity)
        self.lens = Lens(self, engine, preferences, model, open_chat, turns, replies, gauges, notices)
        self._lost_traces = LostTraces(self, engine, preferences, model, open_chat)
        self._join()
        self._join_projects()
        self._join_gauges()
        self._join_sound()

    def _join(self) -> None:
        for signal in (self.deletions.deleted, self.chats.deleted_outside):
            signal.connect(self.outbox.take_back)
            signal.connect(self.turns.stop_in)
            signal.connect(self.notices.forget)
        for signal in (self.open_chat.opened, self.chats.changed):
            signal.connect(self._remember_open_chat)
        for signal in (self.deletions.deleted, self.deletions.erased, self.chats.deleted_outside):
            signal.connect(self.checks.stop_if_outdated)
        self.open_chat.settings_changed.connect(self.notices.expire)
        self.open_chat.typed.connect(self.idle.note_activity)
        self.turns.started.connect(self._expire_notices)
        self.turns.messages_changed.connect(self.open_chat.follow_messages)
        self.turns.sign_in_needed.connect(self.mcp.offer_sign_in)
        self.turns.ended.connect(self._titles.name_after)

    def _join_projects(self) -> None:
        projects, head = self.projects, self.project_head
        projects.replaced.connect(self.open_chat.follow_project)
        projects.changed.connect(head.refresh_after_typing)
        projects.changed.connect(self.recall.catch_up_soon)
        self.open_chat.opened.connect(self._follow_unsaved_project)
        self.documents.changed.connect(head.refresh)
        self.documents.changed.connect(head.changed)
        self.documents.renamed.connect(projects.follow_collection)
        self.deletions.changed.connect(head.check_again)

    def _follow_unsaved_project(self) -> None:
        """A chat that has just been read from the database has its project as that has it."""
        self.chat.project = self.projects.unsaved.get(self.chat.project.id, self.chat.project)

    def _join_gauges(self) -> None:
        """Whatever can change a cache has the engine asked again."""
        for signal in (
            self.read_ahead.measured,
            self.read_ahead.advanced,
            self.project_head.changed,
            self.memory.shown_cache_changed,
            self.turns.freed,
            self.deletions.changed,
        ):
            signal.connect(self._forecast.refresh)
        for signal in (self.turns.changed, self.checks.changed, self.read_ahead.advanced, self.deletions.changed):
            signal.connect(self.memory.refresh)
        for signal in (self.turns.advanced, self.serving.advanced, self.project_head.changed):
            signal.connect(self.memory.refresh_soon)

    def _join_sound(self) -> None:
        self.dictation.changed.connect(self._keep_quiet_for_dictation)
        for signal in (self.dictation.changed, self.documents.progressed, self.quick.changed):
            signal.connect(self.memory.refresh_soon)
        self.quick.changed.connect(self.idle.note_activity)

    def _keep_quiet_for_dictation(self) -> None:
        """Or the microphone would take down the app's own voice."""
        if self.dictation.microphone and (self.read_aloud.reply or self.player.playback):
            self.hush()

    def hush(self) -> None:
        self.read_aloud.stop()
        self.player.stop()

    def _expire_notices(self, started: Turn) -> None:
        if started is self.turn:
            self.notices.expire()

    @property
    def chat(self) -> Chat:
        return self.open_chat.chat

    @property
    def turn(self) -> Turn | None:
        """The shown chat's."""
        return self.turns.shown

    def start(self) -> None:
        """Once there are widgets: go back to the chat that was open, and start the engine."""
        with suppress(StorageError):  # the list of chats tells of it
            if self.chats.saved.has(last := self.preferences.open_chat):
                self.open_chat.open(last)
            elif project := next((project for project in self.projects.all() if project.id == last), None):
                self.open_chat.show_project(project)
        self._engine_thread.start()

    def _remember_open_chat(self) -> None:
        if not self.chat.private:
            self.preferences.open_chat = self.chat.id if self.chats.is_listed(self.chat) else self.chat.project.id

    def save_everything(self) -> list[Chat]:
        """Returns the chats that the disk did not take."""
        self.open_chat.save()
        self.projects.save()
        for turn in self.turns.all:
            self.chats.save(turn.chat, [turn.reply])
        self.chats.try_again()
        return list(self.chats.unsaved.values())

    def close(self) -> None:
        self.serving.close()
        self.hush()
        self.dictation.cancel()
        self.quick.stop()
        self.open_chat.save()
        self.projects.save()
        self._saver.save()
        self.services.closing.stop()
        self.turns.finish()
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
