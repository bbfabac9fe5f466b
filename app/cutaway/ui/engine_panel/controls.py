"""The open chat's sampling controls, reply limit and window size."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QRegularExpression
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QLineEdit, QWidget

from cutaway_engine import RequestError

from ...settings import ChatSettings, parse_bias, parse_stops, written_stops
from ...text import wording
from ..state.model import ModelState
from ..state.open_chat import OpenChat
from ..widgets import dialogs
from ..widgets.parts import Button, Menu, Switch, column, label, mnemonic_safe, restyle, row, tooltip
from ..widgets.slider import Control, SliderRow
from ..widgets.theme import font

WINDOW = Control("window", "Window", "How many tokens it remembers", 128, 32768, 32, logarithmic=True)
MAIN = (Control("temperature", "Temperature", "Higher is more varied", 0, 2, 0.01), WINDOW)
MORE = (
    Control("max_tokens", "Reply limit", "The most tokens in a reply", 16, 32768, 16, logarithmic=True),
    Control("thinking_budget", "Thinking budget", "The most tokens to think for", 0, 32768, 16),
    Control("top_p", "Top-p", "Lower keeps only the likeliest words", 0, 1, 0.01),
    Control("top_k", "Top-k", "How many choices to keep; 0 keeps all", 0, 200, 1),
    Control("min_p", "Min-p", "Higher drops more unlikely words", 0, 1, 0.01),
    Control("repetition_penalty", "Repetition", "Discourages repeats", 1, 2, 0.01),
    Control("presence_penalty", "Presence", "Favours words not used yet", -2, 2, 0.05),
    Control("frequency_penalty", "Frequency", "Avoids words it has used a lot", -2, 2, 0.05),
)


class Controls(QWidget):
    """The sliders and presets, which show and change the open chat's settings."""

    def __init__(self, open_chat: OpenChat, model: ModelState, chart: QWidget) -> None:
        super().__init__()
        self._open = open_chat
        self._model = model
        self.preset = Button("Preset", self._show_presets)
        self.preset.setFont(font(12))
        self.rows = {control.field: SliderRow(control) for control in MAIN + MORE}
        for slider in self.rows.values():
            slider.moved.connect(lambda value, control=slider.control: self._move(control, value))
            slider.reset.connect(lambda field=slider.control.field: self._reset(field))
        self.seed = QLineEdit(placeholderText="Random")
        self.seed.setAccessibleName("Seed")
        self.seed.setValidator(QRegularExpressionValidator(QRegularExpression(r"[0-9]{0,15}"), self))
        self.seed.textEdited.connect(lambda text: self._set("seed", int(text) if text else None))
        self.bias = QLineEdit(placeholderText="42:-100, 7:2")
        self.bias.setAccessibleName("Logit bias")
        self.bias.editingFinished.connect(self._set_bias)
        self.stops = QLineEdit(placeholderText="END, \\n\\n")
        self.stops.setAccessibleName("Stop strings")
        self.stops.editingFinished.connect(lambda: self._set("stop", parse_stops(self.stops.text())))
        self._bias_error = label(size=11, tone="error", wrap=True)
        self.window_cost = label(size=11, tone="dim", wrap=True)
        self.values_to_come = label("The model’s own values appear once it has loaded.", 11, tone="dim", wrap=True)
        self.loop_guard = Switch("Escape loops", 12, 500, fills=True)
        self.loop_guard.setToolTip(
            tooltip("If a reply starts repeating itself, Cutaway removes the repeat and tries again.")
        )
        self.loop_guard.clicked.connect(lambda is_on: self._set("escape_loops", is_on))
        self.more = QWidget()
        self.more.setVisible(False)
        self.more.setLayout(
            column(
                *(self.rows[control.field] for control in MORE),
                self.loop_guard,
                row(label("Seed", 12, 500), label("The same seed gives the same reply", 11, tone="dim"), None),
                self.seed,
                row(label("Logit bias", 12, 500), label("Favours or bans tokens, by id", 11, tone="dim"), None),
                self.bias,
                self._bias_error,
                row(label("Stop strings", 12, 500), label("The reply ends at any of these", 11, tone="dim"), None),
                self.stops,
            )
        )
        heading = row(label("Sampling", 14, 600), None, self.preset)
        self.setLayout(
            column(
                heading,
                self.values_to_come,
                chart,
                *(self.rows[control.field] for control in MAIN),
                self.window_cost,
                self.more,
                spacing=8,
            )
        )
        for signal in (open_chat.opened, open_chat.settings_changed, open_chat.branch_changed, model.changed):
            signal.connect(self._show)
        self._show()

    def _set(self, field: str, value: Any) -> None:
        settings = self._open.chat.settings
        if not hasattr(settings, field):
            field, value = "sampling", replace(settings.sampling, **{field: value})
        self._open.set_settings(replace(settings, **{field: value}))

    def _move(self, control: Control, value: float) -> None:
        self._set(control.field, round(value) if control.step >= 1 else round(value, 2))

    def _reset(self, field: str) -> None:
        self._set(field, _value(self._open.presets.default_for(self._open.chat.settings), field))

    def _set_bias(self) -> None:
        problem = ""
        try:
            self._set("logit_bias", parse_bias(self.bias.text()))
        except RequestError as error:
            problem = str(error)
        self._bias_error.setText(problem)
        restyle(self.bias, "invalid", bool(problem))

    def _thinks(self) -> bool:
        """A model with no switch for it shows that it thinks by doing so."""
        chat = self._open.chat
        model = self._model.described(chat.settings)
        if model is None:
            return False
        if model.can_think:
            return model.is_switched_to_think(chat.settings.thinking)
        has_thought = any(node.reasoning and node.info.model == self._open.model for node in chat.path())
        return has_thought or bool(model.reasoning_efforts)

    def _show(self) -> None:
        settings = self._open.chat.settings
        model = self._model.described(settings)
        self.values_to_come.setVisible(settings.follows_model and not (model or settings.server))
        self.loop_guard.setVisible(not settings.server)
        self.loop_guard.setChecked(settings.escape_loops)
        self.rows["thinking_budget"].setVisible(self._thinks())
        self.rows["thinking_budget"].set_highest(settings.highest_thinking_budget)
        self.rows["window"].setEnabled(model is not None)
        self.rows["window"].setVisible(not settings.server)
        if model:
            self.rows["window"].set_highest(model.max_window)
            window = min(settings.window or model.window, model.max_window)
            self.window_cost.setText(wording.window_cost(model.cache_size, window, model.active_bytes))
        self.window_cost.setVisible(model is not None and not settings.server)
        for field, slider in self.rows.items():
            value = settings.applied_thinking_budget if field == "thinking_budget" else _value(settings, field)
            slider.show_value((model.window if model else 4096) if value is None else value)
        self.seed.setText("" if settings.sampling.seed is None else str(settings.sampling.seed))
        if not self.stops.hasFocus():
            self.stops.setText(written_stops(settings.stop))
        if not self.bias.hasFocus():
            self.bias.setText(
                ", ".join(f"{token}:{bias:g}" for token, bias in settings.sampling.logit_bias.items())
            )
        self.preset.setText(mnemonic_safe(self._open.presets.name_of(settings) or "Custom")[:18] + "  ▾")

    def _show_presets(self) -> None:
        presets = self._open.presets
        menu = Menu(self)
        current = presets.name_of(self._open.chat.settings)
        for name, settings in presets.applied_to(self._open.chat.settings).items():
            text = f"{name} (for new chats)" if name == presets.default else name
            menu.add(text, partial(self._open.set_settings, settings), checked=name == current)
        menu.addSeparator()
        menu.add("Save as Preset…", lambda: dialogs.ask_line(self, "Name this preset", "", self.save_preset))
        if current:
            menu.add(
                f"Use “{current}” for New Chats",
                lambda: presets.set_default(current),
                enabled=current != presets.default,
            )
        if current and presets.is_users(current):
            menu.add(f"Delete “{current}”", lambda: self._delete_preset(current))
        menu.show_at(self.preset)

    def save_preset(self, name: str) -> None:
        self._open.presets.save(name, self._open.chat.settings)
        self._show()

    def _delete_preset(self, name: str) -> None:
        self._open.presets.delete(name)
        self._show()


def _value(settings: ChatSettings, field: str) -> Any:
    return getattr(settings if hasattr(settings, field) else settings.sampling, field)
