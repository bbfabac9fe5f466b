"""The right-hand panel, and the one-line strip that stands in for it when it is folded."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from ...text import wording
from ..state.session import Session
from ..widgets.parts import Button, ElidedLabel, IconButton, Tone, column, frame, label, restyle, row, tooltip
from ..widgets.theme import font
from .controls import Controls
from .gauges import CacheGauge, MemoryGauge, SpeedGauge

WIDTH = 312


def activity(session: Session) -> tuple[str, Tone]:
    phase = session.model.phase
    if session.turn and session.turn.activity:
        return session.turn.activity, "busy"
    if phase in ("downloading", "loading") and not session.gauges.are_remote:
        return phase.capitalize(), "busy"
    if session.turn:
        return "Paused" if session.turn.paused else session.gauges.readings.phase.capitalize(), "busy"
    if session.gauges.serving:
        return "Serving the API", "busy"
    if session.gauges.are_remote:
        return "Another server", "idle"
    return ("Ready", "ready") if phase == "ready" else ("No model", "idle")


class Panel(QFrame):
    """Arranges the gauges and the controls, and keeps them up to date."""

    def __init__(self, session: Session, chart: QWidget, fold: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("panel")
        self.setProperty("zooms itself", True)
        self._session = session
        self.state = label(size=12, weight=500)
        self.state.setFixedHeight(21)
        self.speed = SpeedGauge()
        self.cache = CacheGauge()
        self.memory = MemoryGauge()
        self.notes = label(size=11, tone="dim", wrap=True)
        self.drafts = label(size=11, tone="secondary")
        self.drafts.setToolTip(
            tooltip("The engine guesses ahead and checks several tokens in one pass; the text is the same.")
        )
        self.controls = Controls(session, chart)
        self.strip = ElidedLabel(12, "secondary")
        self.strip.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.strip.setAccessibleName("Engine figures")

        rule = QFrame()
        rule.setObjectName("rule")
        rule.setFixedHeight(1)
        self.local = frame(
            "card", column(self.cache, rule, self.memory, self.notes, spacing=9, margins=(13, 12, 13, 10))
        )
        content = QWidget()
        content.setLayout(
            column(
                frame("card", column(self.speed, self.drafts, spacing=2, margins=(13, 12, 13, 10))),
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
        foot = row(self._more, None, label("Penalties, seed, stops", 11, tone="dim"), margins=(8, 8, 16, 8))
        self.setLayout(column(head, self._scroll, frame("footer", foot), spacing=0))

        self._clock = QTimer(self, interval=50)
        self._clock.timeout.connect(self._show)
        session.status_changed.connect(self._show)
        session.open_chat.settings_changed.connect(self._show)
        session.model.changed.connect(self._show)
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
        QTimer.singleShot(30, self, lambda: self._scroll.ensureWidgetVisible(more))

    def _show(self) -> None:
        session = self._session
        readings = session.gauges.readings
        model = session.model.info
        if session.turn and readings.ttft_s is None:
            self._clock.start()
        else:
            self._clock.stop()
        state, tone = activity(session)
        self.state.setText(f"•  {state}")
        restyle(self.state, "tone", tone)
        self.speed.show_readings(readings)
        self.cache.show_readings(
            readings,
            min(session.chat.settings.window or model.window, model.max_window) if model else None,
            session.gauges.recalled_tokens,
        )
        self.memory.show_readings(readings, model)

        self.local.setVisible(not session.gauges.are_remote)
        if session.gauges.are_remote:
            self.drafts.setText("Measured from here, network included")
        elif readings.drafted:
            self.drafts.setText(
                f"Drafts accepted: {readings.accepted / readings.drafted:.0%} of {readings.drafted:,} tokens"
            )
        else:
            self.drafts.setText(
                "Speculation is off" if model and model.speculation.startswith("off") else "No tokens drafted"
            )
        notes = []
        if model and model.expanded:
            notes.append("Weights are expanded to 32 bits, which a CPU runs faster.")
        if model and model.rotation == "reread":
            notes.append("This model reads the kept turns again when old ones leave.")
        if model and model.speculation.startswith("off:"):
            notes.append(f"Speculation is {model.speculation}.")
        self.notes.setText(" ".join(notes))
        self.notes.setVisible(bool(notes))

        parts = [state]
        if readings.phase == "reading" and readings.prefill:
            parts.append(f"{readings.prefill.done:,} of {readings.prefill.total:,}")
        if readings.clock is not None:
            parts.append(f"First token {self.speed.figures[0]} s")
        if readings.speed:
            parts.append(f"{wording.speed(readings.speed)} tok/s")
        if self.cache.total and not session.gauges.are_remote:
            parts.append(f"Cache {self.cache.amount}{self.cache.total}")
        self.strip.setText("  ·  ".join(parts))
