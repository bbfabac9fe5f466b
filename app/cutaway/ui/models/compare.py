"""The Compare sheet."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QGridLayout, QPlainTextEdit, QProgressBar, QWidget

from cutaway_engine import Engine, Event

from ... import catalogue
from ...errors import AppError, explain
from ...evaluation import compare
from ...text import textfile, wording
from ..state.model import ModelState
from ..state.model_library import LibraryState
from ..state.turns import Turns
from ..state.worker import Follower
from ..widgets import dialogs
from ..widgets.parts import Button, Picker, column, label, row

_MOST_CHARACTERS = 200_000
_ABOUT = "See what a smaller version costs in quality, and saves in time and memory, on a text of your own."


class CompareDialog(QDialog):
    """Chooses two versions of a model, and shows how they compare."""

    def __init__(
        self, parent: QWidget, state: LibraryState, engine: Engine, model: ModelState, turns: Turns
    ) -> None:
        super().__init__(parent.window())
        self.setWindowTitle("Compare")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._engine = engine
        self._model = model
        self._turns = turns
        self._reload = False
        self._running: compare.VersionComparison | None = None
        chosen = replace(state.options, window=None)
        widths = [4] if state.about and state.about.published_quantised else [4, 6, 8, None]
        name = catalogue.display_name(chosen.model)
        self._versions = {
            f"{name}, {wording.bits(bits)}" if len(widths) > 1 else name: replace(chosen, bits=bits)
            for bits in widths
        }
        for other in state.installed.values():
            if not other.gguf and other.id != chosen.model:
                self._versions[other.id] = replace(chosen, model=other.id, bits=4, adapter=None)
        self.pickers = [Picker(f"{which} version", self._versions) for which in ("First", "Second")]
        self.pickers[1].setCurrentIndex(min(max(len(widths) - 1, 1), len(self._versions) - 1))
        self.text = QPlainTextEdit(placeholderText="Paste a few paragraphs of the kind of text you work with.")
        self.text.setAccessibleName("Text to measure on")
        self.text.setTabChangesFocus(True)
        self.status = label("", 12, tone="dim", wrap=True)
        self._bar = QProgressBar(textVisible=False, maximum=1000)
        self._bar.setAccessibleName("Progress")
        self._bar.hide()
        self.cells = [[label(weight=400 if line and place else 500) for place in range(3)] for line in range(7)]
        self._table = QWidget()
        grid = QGridLayout()
        for line, cells in enumerate(self.cells):
            for place, cell in enumerate(cells):
                grid.addWidget(cell, line, place)
        self._table.setLayout(grid)
        self._table.hide()
        self.button = Button("Compare", self._start, "primary")
        opener = Button("Open a Text File…", lambda: dialogs.pick(self, "Choose a text", self._read, "Text (*)"))
        buttons = row(opener, None, Button("Close", self.reject), self.button)
        parts = (
            label("Compare two versions", 15, 600),
            label(_ABOUT, 12, tone="secondary", wrap=True),
            row(*self.pickers),
            self.text,
            self._table,
            self._bar,
            self.status,
        )
        self.setLayout(column(*parts, buttons, spacing=10, margins=(20, 20, 20, 16)))
        self.resize(600, 490)
        self.finished.connect(self._stop)

    def _read(self, files: list[Path]) -> None:
        try:
            with files[0].open("rb") as source:
                text = textfile.read(source, files[0].name)
        except (AppError, OSError) as error:
            self.status.setText(explain(error))
            return
        self.text.setPlainText(text[:_MOST_CHARACTERS])
        if len(text) > _MOST_CHARACTERS:
            self.status.setText(f"The first {_MOST_CHARACTERS:,} characters are used.")

    def _start(self) -> None:
        if self._turns.local or not self.text.toPlainText().strip():
            self.status.setText(
                "Wait for the replies to finish first." if self._turns.local else "Paste or open a text first."
            )
            return
        self._reload = self._model.takes_requests
        self._model.unload()
        versions = [self._versions[picker.currentText()] for picker in self.pickers]
        self._running = compare.VersionComparison(self._engine, versions, self.text.toPlainText())
        self.button.setEnabled(False)
        self._bar.show()
        Follower(self, self._running.events(), self._advance, self._end)

    def _advance(self, events: list[Event]) -> None:
        if self._running and (progress := wording.progress_of(events[-1])):
            self.status.setText(f"{self._running.stage}: {progress[0]}")
            self._bar.setValue(round(1000 * (progress[1] or 0)))

    def _end(self, error: Exception | None) -> None:
        if self._running and self._running.results:
            for cells, texts in zip(self.cells, compare.table(self._running.results), strict=True):
                for cell, text in zip(cells, texts, strict=True):
                    cell.setText(text)
            self._table.show()
            self.status.setText(compare.caveats(self._running.results))
        elif error:
            self.status.setText(explain(error))
        self._bar.hide()
        self.button.setEnabled(True)
        self._stop()

    def _stop(self) -> None:
        """Give the engine back to the chat."""
        if self._running:
            self._running.stop()
            self._running = None
            if self._reload:
                self._model.load()
            else:
                self._model.unload()
