"""The right-hand panel."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from ...text import wording
from ..state.activity import Activity, Mood
from ..state.gauges import Gauges
from ..state.memory import Memory
from ..state.model import ModelState
from ..state.open_chat import OpenChat
from ..widgets.parts import Button, ElidedLabel, IconButton, column, frame, label, restyle, row, tooltip
from ..widgets.theme import font, theme
from .controls import Controls
from .gauges import CacheGauge, MemoryGauge, SpeedGauge
from .strip import Strip

WIDTH = 312
_WIDEST_STATE = 150
_SHARING_HINT = "They share the model with this chat, which slows each of them down."
_DRAFTS_HINT = "The engine guesses a few tokens ahead and checks them together. The text is the same."


class Panel(QFrame):
    """Arranges the gauges and the controls, and keeps them up to date."""

    def __init__(
        self,
        open_chat: OpenChat,
        model: ModelState,
        gauges: Gauges,
        memory: Memory,
        activity: Activity,
        controls: Controls,
        fold: Callable[[], None],
    ) -> None:
        super().__init__()
        self.setObjectName("panel")
        self.setProperty("zooms itself", True)
        self._open = open_chat
        self._model = model
        self._gauges = gauges
        self._memory = memory
        self._activity = activity
        self.state = label(size=12, weight=500)
        self.state.setFixedHeight(21)
        self.speed = SpeedGauge()
        self.cache = CacheGauge()
        self.memory = MemoryGauge(memory.holders)
        self.notes = label(size=11, tone="dim", wrap=True)
        self.elsewhere = ElidedLabel(11, "secondary")
        self.drafts = ElidedLabel(11, "secondary")
        self.controls = controls
        self.strip = Strip()

        rule = QFrame()
        rule.setObjectName("rule")
        rule.setFixedHeight(1)
        self.local = frame(
            "card", column(self.cache, rule, self.memory, self.notes, spacing=9, margins=(13, 12, 13, 10))
        )
        content = QWidget()
        content.setLayout(
            column(
                frame("card", column(self.speed, self.drafts, self.elsewhere, spacing=2, margins=(13, 12, 13, 10))),
                self.local,
                4,
                self.controls,
                None,
                margins=(15, 2, 16, 12),
            )
        )
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll.setWidget(content)
        self._scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._more = Button("More controls", self._toggle_more, "flat")
        self._more.setFont(font(12, 500))
        fold_button = IconButton("msc.layout-sidebar-right-off", "Hide the engine panel", fold)
        head = row(label("Engine", 14, 600), self.state, None, fold_button, spacing=10, margins=(17, 11, 12, 11))
        foot = row(self._more, None, label("Limits, penalties, seed", 11, tone="dim"), margins=(8, 8, 16, 8))
        self.setLayout(column(head, self._scroll, frame("footer", foot), spacing=0))

        self._clock = QTimer(self, interval=50)
        self._clock.timeout.connect(self._show)
        for signal in (activity.changed, memory.changed, open_chat.settings_changed):
            signal.connect(self._show)
        self._show()

    def focus_control(self, field: str) -> None:
        slider = self.controls.rows[field]
        self._scroll.ensureWidgetVisible(slider)
        slider.number.setFocus()
        slider.number.selectAll()

    def _toggle_more(self) -> None:
        more = self.controls.more
        more.setVisible(more.isHidden())
        self._more.setText("More controls" if more.isHidden() else "Fewer controls")
        self._more.setAccessibleName(self._more.text())
        bar = self._scroll.verticalScrollBar()
        QTimer.singleShot(30, self, lambda: bar.setValue(self.controls.y() if more.isVisible() else 0))

    def _show_state(self, state: str, mood: Mood) -> None:
        """Only its first clause, since the line under the reply has it all."""
        text = f"•  {state.partition(', ')[0]}"
        room = theme.scaled(_WIDEST_STATE)
        self.state.setText(self.state.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, room))
        self.state.setToolTip(tooltip(state))
        restyle(self.state, "tone", mood)

    def _show(self) -> None:
        readings = self._gauges.readings
        model = self._open.loaded
        if readings.phase != "idle" and readings.ttft_s is None:
            self._clock.start()
        else:
            self._clock.stop()
        state, tone = self._activity.status
        self._show_state(state, tone)
        self.speed.show_readings(readings)
        self.cache.show_use(readings.cache, self._open.chat.id, self._gauges.recalled_tokens)
        self.memory.show_shares(self._memory.shares, self._memory.total, self._memory.experts)
        self.elsewhere.setText(elsewhere := "" if self._gauges.are_remote else self._activity.elsewhere)
        self.elsewhere.setToolTip(tooltip(f"{elsewhere}. {_SHARING_HINT}"))
        self.drafts.setVisible(not elsewhere)  # they share a line, so that no slider moves when another chat ends
        self.elsewhere.setVisible(bool(elsewhere))

        self.drafts.setToolTip(tooltip(_DRAFTS_HINT if readings.drafted else ""))
        self.local.setVisible(not self._gauges.are_remote)
        if self._gauges.are_remote:
            self.drafts.setText("Measured from here, network included")
        elif readings.drafted:
            self.drafts.setText(
                f"Drafts accepted: {readings.accepted / readings.drafted:.0%} of {readings.drafted:,} tokens"
            )
        else:
            self.drafts.setText("For the latest reply" if readings.clock else "These fill in as the model replies")
        notes = []
        if model and model.expanded:
            notes.append("The weights are expanded to 32 bits, which is faster on a CPU.")
        if model and model.rotation == "reread":
            notes.append("When old messages leave the window, this model rereads the rest.")
        if model and model.speculation.startswith("off:"):
            notes.append(f"Speculation is {model.speculation}.")
        self.notes.setText(" ".join(notes))
        self.notes.setVisible(bool(notes))

        prefill = readings.prefill if readings.phase == "reading" else None
        progress = f"{prefill.done:,} of {prefill.total:,} tokens" if prefill else ""
        clock = "" if readings.clock is None else f"First token {self.speed.figures[0]} s"
        speed = f"{wording.speed(readings.speed)} tok/s" if readings.speed else ""
        has_cache = self.cache.total and not self._gauges.are_remote
        cache = f"Cache {self.cache.amount}{self.cache.total}" if has_cache else ""
        self.strip.show_parts([state, progress, clock, speed, cache, elsewhere], spare=[cache, clock, elsewhere])
