"""Keeps the transcript in step with the shown chat and its reply."""

from PySide6.QtCore import QObject

from cutaway_engine import Stats

from ....answering.turn import Turn
from ....chats.tree import Node
from ....text import wording
from ...state.activity import Activity
from ...state.gauges import Gauges
from ...state.model import ModelState
from ...state.open_chat import OpenChat
from ...state.turns import Turns
from .view import Transcript


class TranscriptFeed(QObject):
    """Gives the view, which only draws, the branch, the line where memory begins and the running reply's figures."""

    def __init__(
        self,
        view: Transcript,
        open_chat: OpenChat,
        model: ModelState,
        turns: Turns,
        gauges: Gauges,
        activity: Activity,
    ) -> None:
        super().__init__(view)
        self._view = view
        self._open = open_chat
        self._gauges = gauges
        self._activity = activity
        self._has_started = False  # a reply in the shown chat, which the view has yet to scroll to
        turns.started.connect(self._note_start)
        for signal in (open_chat.opened, open_chat.branch_changed):
            signal.connect(self._show)
        for signal in (turns.streamed, model.changed):
            signal.connect(self._advance)
        gauges.held_changed.connect(self._move_line)
        open_chat.settings_changed.connect(self._advance)

    def _note_start(self, turn: Turn) -> None:
        self._has_started = turn.chat is self._open.chat

    def _show(self) -> None:
        self._update()
        self._view.show_chat(self._open.chat, to_end=self._has_started)
        self._has_started = False

    def show_reading(self, reply: Node | None) -> None:
        self._view.rows.read_aloud = reply.id if reply else None
        self._view.settle()

    def _move_line(self) -> None:
        self._update()
        self._view.settle()

    def _advance(self) -> None:
        rows = self._view.rows
        before = (rows.remembered_from, rows.answerer)
        self._update()
        if rows.nodes and (rows.remembered_from, rows.answerer) == before:
            self._view.show_growth()
        else:
            self._view.settle()

    def _update(self) -> None:
        rows = self._view.rows
        readings = self._gauges.readings
        rows.follow(self._gauges.held)
        rows.answerer = self._open.chat.settings.server or self._open.model
        progress = (
            wording.progress_of(readings.prefill) if readings.phase == "reading" and readings.prefill else None
        )
        figures = wording.figures(Stats(ttft_s=readings.ttft_s or 0, decode_tps=readings.speed or 0))
        rows.live = (self._activity.status[0], progress[0] if progress else figures)
