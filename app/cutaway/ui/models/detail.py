"""One model: its facts, its forecast, and what can be done with it."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QProgressBar, QWidget

from cutaway_engine import Description, format_bytes

from ... import catalogue
from ...preferences import Preferences
from ...text import wording
from ..engine_panel.controls import WINDOW
from ..engine_panel.gauges import BarGauge
from ..settings.models import TokenSheet
from ..state.model import ModelState
from ..state.model_library import LibraryState
from ..widgets import dialogs
from ..widgets.parts import Button, Chips, ElidedLabel, Switch, column, frame, label, restyle, row, tooltip
from ..widgets.slider import SliderRow

_FACTS = 6
BITS = {4: "4-bit", 6: "6-bit", 8: "8-bit", None: "Full"}


class ForecastGauge(BarGauge):
    """What a model would take of the memory."""

    def __init__(self) -> None:
        super().__init__(
            "Memory needed", "The most memory this model will use, out of what this machine can spare."
        )

    def show_forecast(self, about: Description, window: int, kv_bits: int | None) -> None:
        parts = [
            ("weights", "Weights", about.weight_bytes),
            ("cache", "Cache", about.cache_bytes(window, kv_bits)),
            ("cut", "Working", about.scratch_bytes),
        ]
        total = about.total_bytes(window, kv_bits)
        segments = [(tone, size / max(total, about.memory_bytes)) for tone, _, size in parts]
        self._show_bytes(
            total,
            about.memory_bytes,
            segments,
            [(tone, f"{name} {format_bytes(size)}") for tone, name, size in parts],
        )


class Detail(QWidget):
    """The selected model's side of the library."""

    used = Signal()
    compare_asked = Signal()
    search_asked = Signal(str)

    def __init__(self, state: LibraryState, model: ModelState, preferences: Preferences) -> None:
        super().__init__()
        self._state = state
        self._model = model
        self._preferences = preferences
        self._window = 0
        self.title = label(size=20, weight=600, wrap=True)
        self._id = ElidedLabel()
        self.message = label(tone="secondary", wrap=True)
        self.facts = [(label(size=11, tone="dim"), label(size=13, weight=500, wrap=True)) for _ in range(_FACTS)]
        grid = QGridLayout()
        grid.setSpacing(12)
        for place, fact in enumerate(self.facts):
            grid.addLayout(column(*fact, None, spacing=2), place // 2, place % 2)
            grid.setColumnStretch(place % 2, 1)
        grid.setContentsMargins(14, 12, 14, 12)
        self._facts = frame("card", grid)
        self.forecast = ForecastGauge()
        self.verdict = label(size=12, weight=500, wrap=True)
        self.window_size = SliderRow(WINDOW)
        self.cost = label(size=11, tone="dim", wrap=True)
        self.window_size.moved.connect(lambda size: self._set_window(round(size)))
        self.window_size.reset.connect(lambda: self._set_window(0))
        self.cache_bits = Chips("Cache", {0: "Full", 8: "8-bit", 4: "4-bit"}, lambda _: self._show())
        self.cache_bits.choose(preferences.kv_bits)
        self.bits = Chips("Weights", BITS, lambda bits: state.describe(replace(state.options, bits=bits)))
        self.head = Switch("Draft with its prediction head", 13, 500, fills=True)
        self.head.setToolTip(
            tooltip("A small extra layer guesses ahead. The text is the same, and often comes sooner.")
        )
        self.head.clicked.connect(state.use_head)
        parts = (self.forecast, self.verdict, self.window_size, self.cost, self.cache_bits, self.bits, self.head)
        self._forecast = frame("card", column(*parts, spacing=10, margins=(14, 14, 14, 12)))
        self._bar = QProgressBar(textVisible=False, maximum=1000)
        self._bar.setAccessibleName("Progress")
        self.main = Button("Use", self._act, "primary")
        self.unload = Button("Unload", model.unload)
        self.adapter = Button("Adapter…", self._choose_adapter)
        self.compare = Button("Compare…", self.compare_asked.emit)
        self.delete = Button("Delete…", self._confirm_delete)
        actions = row(self.main, self.unload, None)
        extras = row(self.compare, self.adapter, None, self.delete)
        self.good_for = label(tone="secondary", wrap=True)
        self.badges = {name: label(name.capitalize(), 11, 500, "badge") for name in ("thinks", "tools", "pictures")}
        heading = column(
            self.title, self._id, 4, self.good_for, 2, row(*self.badges.values(), None, spacing=6), spacing=2
        )
        self.setLayout(
            column(heading, actions, self.message, self._bar, self._facts, self._forecast, extras, None, spacing=12)
        )
        state.changed.connect(self._show)
        model.changed.connect(self._show)

    def _set_window(self, size: int) -> None:
        self._window = size
        self._show()

    def _action(self) -> str:
        state = self._state
        about = self._state.about
        if state.is_gguf:
            return "Search for Its MLX Version"
        if state.options.model in state.fetches:
            return "Cancel"
        if state.is_gated:
            return "Enter Token…"
        if about is None:
            return "Try Again" if state.problem else ""
        if not about.downloaded:
            size = state.size_of(about.model)
            return f"Download {format_bytes(size)}" if size else "Download"
        return "Use This Model" if state.is_ready else f"Quantise to {state.options.bits} Bits"

    def _act(self) -> None:
        state = self._state
        if state.is_gguf:
            self.search_asked.emit(state.mlx_query)
        elif state.options.model in state.fetches:
            state.cancel()
        elif state.is_gated:
            TokenSheet(self, lambda: state.describe(state.options)).open()
        elif state.about is None:
            state.describe(state.options)
        elif not state.is_ready:
            state.fetch(state.options)
        else:
            self._preferences.kv_bits = self.cache_bits.value
            window = min(self._window, state.about.context_length) or None
            self._model.use(replace(state.options, window=window, kv_bits=None))
            self.used.emit()

    def _choose_adapter(self) -> None:
        if self._state.options.adapter:
            self.set_adapter(None)
        else:
            dialogs.pick(self, "Choose a LoRA adapter’s folder", lambda found: self.set_adapter(found[0]))

    def set_adapter(self, folder: Path | None) -> None:
        self._state.options = replace(self._state.options, adapter=folder)
        self._show()

    def _confirm_delete(self) -> None:
        text = (
            "This removes what Cutaway downloaded or quantised for it. "
            "Other apps’ files and your own folders are not touched."
        )
        sheet = dialogs.Sheet(
            self, f"Delete {self.title.text()}?", label(text, wrap=True), accept="Delete", destroys=True
        )
        sheet.accepted.connect(self._state.remove)
        sheet.open()

    def _show_about(self, about: Description) -> bool:
        """Returns whether it fits."""
        measured = self._preferences.speeds.get(catalogue.version_key(about.model, about.bits))
        for (name, value), fact in zip(
            self.facts,
            wording.model_facts(replace(about, disk_bytes=self._state.size_of(about.model)), measured),
            strict=True,
        ):
            name.setText(fact[0])
            value.setText(fact[1])
        window = min(self._window or about.default_window, about.context_length)
        kv_bits = self.cache_bits.value or None
        self.window_size.set_highest(about.context_length)
        self.window_size.show_value(window)
        self.cost.setText(wording.window_cost(about.cache_sizes[kv_bits], window, about.active_bytes))
        self.forecast.show_forecast(about, window, kv_bits)
        total = about.total_bytes(window, kv_bits)
        self.verdict.setText(wording.verdict(about, total))
        restyle(self.verdict, "tone", "ok" if total <= about.memory_bytes else "error")
        self.bits.setVisible(not about.published_quantised)
        self.bits.choose(self._state.options.bits)
        self.head.setVisible(bool(self._state.head))
        self.head.setChecked(self._state.options.draft_model == self._state.head)
        return total <= about.memory_bytes

    def _show(self) -> None:
        state = self._state
        about = self._state.about
        model = self._model
        fetch = state.fetches.get(state.options.model)
        adapter = state.options.adapter
        self.title.setText(catalogue.display_name(state.options.model))
        self._id.setText(state.options.model)
        entry = catalogue.find(state.options.model)
        self.good_for.setText(entry.good_for if entry else "")
        self.good_for.setVisible(entry is not None)
        for name, badge in self.badges.items():
            badge.setVisible(name in state.badges)
        fits = about is None or self._show_about(about)
        for card in (self._facts, self._forecast):
            card.setVisible(about is not None)
        text = f"With the adapter {adapter.name}." if adapter else "" if about else "Looking up the model…"
        if state.is_gguf:
            text = "This is a GGUF model, which MLX does not run. Most have an MLX version on Hugging Face."
        self.message.setText(fetch.status if fetch else state.problem or text)
        self.message.setVisible(bool(self.message.text()))
        restyle(self.message, "tone", "error" if state.problem and not fetch else "secondary")
        self._bar.setVisible(fetch is not None)
        self._bar.setMaximum(1000 if fetch and fetch.fraction else 0)  # with no maximum, it only shows activity
        self._bar.setValue(round(1000 * fetch.fraction) if fetch else 0)
        self.main.setText(action := self._action())
        self.main.setAccessibleName(action or "Use")
        self.main.setVisible(bool(action))
        self.main.setEnabled(fits or fetch is not None)
        self.unload.setVisible(model.phase == "ready" and model.options.model == state.options.model)
        self.adapter.setText("Remove Adapter" if adapter else "Add Adapter…")
        self.adapter.setAccessibleName(self.adapter.text())
        for button in (self.compare, self.adapter):
            button.setVisible(bool(about and about.downloaded))
        self.delete.setVisible(state.can_remove and fetch is None)
