"""A real window on a tiny model, and what the person who uses it knows to be so."""

import gc
import hashlib
from contextlib import ExitStack
from dataclasses import dataclass, field

from PySide6.QtCore import QCoreApplication, QEvent

import voices
from cutaway.ui.state.worker import Follower, Poll
from cutaway.ui.window import MainWindow
from cutaway_engine import ModelOptions
from damaging import files_no_larger_than
from driving import configure
from support import on_engine

WINDOW = 1100  # tokens, of a byte each: a few exchanges, or two small files and one


@dataclass
class Knowledge:
    """Each text has a word of its own, its mark, by which it is found anywhere."""

    marks: list = field(default_factory=list)
    files: dict = field(default_factory=dict)  # the mark in each, by name
    prompts: dict = field(
        default_factory=dict
    )  # what the KV cache held for each reply, by its time, which copies keep
    deleted_chats: set = field(default_factory=set)
    undoable: list = field(default_factory=list)
    deleted_from: set = field(default_factory=set)  # (chat, mark)
    private: set = field(default_factory=set)
    exports: list = field(default_factory=list)


def _is_polling(follower):
    return isinstance(follower.parent(), Poll)


class World:
    def __init__(self, qtbot, models, folder, windows):
        """The second of the `models` can think. `windows` has the tokens that each chat's cache was last planned to hold."""
        self.qtbot = qtbot
        self.folder = folder
        self.knows = Knowledge()
        self.is_full = False
        self.answering = {}  # the replies that were left paused in mid-text, by chat
        self.models = models
        self._windows = windows
        self._limits = ExitStack()
        self.launch()

    @property
    def session(self):
        return self.window.session

    @property
    def chat(self):
        return self.session.chat

    def launch(self):
        self.window = MainWindow(ModelOptions(model=self.models[0], window=WINDOW), chosen=True)
        self.window.show()
        self.session.preferences.embedder = ""
        self.session.preferences.speech_model = voices.WHISPER
        self.session.turns.ended.connect(self._note_prompt)
        self.wait_until(lambda: self.session.model.phase == "ready")

    def quit(self):
        self.window.quit_now()
        self.window.deleteLater()
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
        self.knows.undoable.clear()
        self.answering.clear()
        self.set_disk_full(False)

    def set_disk_full(self, is_full):
        self._limits.close()
        self.is_full = is_full
        if is_full:
            self._limits.enter_context(files_no_larger_than(0))

    def wait_until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def rest(self):
        """Until the window has done all that it can."""
        session = self.session

        def is_quiet():
            paused = [turn for turn in session.turns.all if turn.paused and not turn.cancel.stopped]
            # A paused reply has a follower, and what is queued behind it waits.
            followers = [found for found in self.window.findChildren(Follower) if not _is_polling(found)]
            queue = [chat for chat in session.outbox.queue if session.turns.of(chat) not in paused]
            is_working = len(followers) > len(paused) or session.turns.all != paused or queue
            is_behind = session.chats.unsaved or session.chats.problem or session.deletions.problem
            return not (
                is_working
                or session.deletions.is_erasing
                or session.project_head.is_busy
                or (is_behind and not self.is_full)
            )

        self.qtbot.wait(1)
        while not is_quiet():
            self.wait_until(
                lambda: QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete) or is_quiet()
            )

    def mark(self):
        word = "q" + hashlib.sha256(str(len(self.knows.marks)).encode()).hexdigest()[:9].translate(_AS_LETTERS)
        self.knows.marks.append(word)
        if self.chat.private:
            self.knows.private.add(word)
        return word

    def prepare_to_answer(self, max_tokens=6, thinking=None):
        configure(self.window, max_tokens=max_tokens, thinking=thinking, tools=False)

    def _note_prompt(self, turn):
        if turn.reply.content and (tokens := self._windows.get(turn.chat.id)):
            text = on_engine(self.session.engine, lambda loaded: loaded.model.vocabulary.decode(tokens))
            self.knows.prompts.setdefault(turn.reply.created, text)

    def listed_chats(self):
        private, others = self.session.chats.summaries("", -1)
        return [summary.id for summary in (*private, *others)]


_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
