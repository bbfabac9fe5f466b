"""Choosing examples, watching the training, and using what came of it."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QLineEdit, QScrollArea, QSpinBox, QWidget

from cutaway_engine import Comparison

from ... import catalogue
from ...teaching import adapters
from ..state.chat_list import ChatList
from ..state.model import ModelState
from ..state.notices import Notices
from ..state.teaching import Teaching
from ..widgets import dialogs
from ..widgets.pages import EmptyPage, page_header
from ..widgets.parts import (
    Button,
    ElidedLabel,
    Menu,
    centred,
    column,
    fit_rows,
    frame,
    group,
    label,
    plain_list,
    restyle,
    row,
)
from ..widgets.zoom import follow_zoom
from .loss_plot import LossPlot

_MOST_LISTED = 300
_ACTIONS = {
    "done": "Start a Chat",
    "forecasting": "Stop",
    "training": "Stop",
    "stopping": "Saving…",
}


def _line(text: str) -> str:
    return " ".join(text[:200].split())[:70]


def _field(title: str, hint: str, control: QWidget) -> QBoxLayout:
    line = row(column(label(title, 13, 500), label(hint, 12, tone="dim", wrap=True), spacing=2), control)
    line.setStretch(0, 1)
    return line


def _side_by_side(comparison: Comparison) -> QWidget:
    sides = [
        frame(
            "card",
            column(
                label(title, 12, 500, "secondary"),
                label(text.strip(), wrap=True),
                None,
                spacing=4,
                margins=(12, 10, 12, 10),
            ),
        )
        for title, text in (("Before", comparison.before), ("After", comparison.after))
    ]
    both = row(*sides)
    for side in sides:
        both.setStretchFactor(side, 1)
    return frame("", column(label(comparison.question[-300:], 13, 500, wrap=True), both, spacing=6))


class TeachingPage(QWidget):
    """Draws `Teaching`."""

    def __init__(
        self, state: Teaching, model: ModelState, chats: ChatList, notices: Notices, leave: Callable[[], None]
    ) -> None:
        super().__init__()
        self._model = model
        self._chats = chats
        self._notices = notices
        self.state = state
        self._listed: object = None
        self._compared: object = None
        self._adapter_names: list[str] = []
        self._about = label(tone="secondary", wrap=True)
        self._title = label(size=20, weight=600, wrap=True)
        self._origin = ElidedLabel(12, "dim")
        self.source = Button("Change…", lambda: self._offer_sources(self.source))
        first: Button = Button("Choose Examples…", lambda: self._offer_sources(first), "primary")
        self.empty = EmptyPage("graduation-cap", "", "", first)
        self.examples = plain_list("Examples")
        self.name = QLineEdit("My adapter", maxLength=60)
        self.name.setAccessibleName("The adapter’s name")
        self.steps = QSpinBox(minimum=1, maximum=100_000, value=200)
        self.steps.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
        self.steps.setAccessibleName("Steps")
        self.steps.setFixedWidth(80)
        self.name.setFixedWidth(200)
        self.action = Button("Start Teaching", self._act, "primary")
        self.estimate = Button("Estimate the Time", lambda: state.forecast(*self._choices))
        self.status = label(wrap=True)
        self.plot = LossPlot()
        self.comparisons = column(spacing=14)
        self.adapters = plain_list("Adapters")
        self._use = Button("Start a Chat", lambda: state.use(self._chosen_adapter()))
        self._delete = Button("Delete…", self._confirm_deletion)
        self._lay_out(leave)
        state.changed.connect(self._show)
        for signal in (self.name.textChanged, self.steps.valueChanged):
            signal.connect(lambda: state.revise())
        self.adapters.currentRowChanged.connect(self._enable)

    def _lay_out(self, leave: Callable[[], None]) -> None:
        self._shelf = frame(
            "",
            column(
                label("Your adapters", 13, 600),
                label(adapters.STILL_TAUGHT, 12, tone="secondary", wrap=True),
                frame("card", column(self.adapters, margins=(4, 4, 4, 4))),
                row(self._use, self._delete, None),
            ),
        )
        origin = row(label("Examples", 13, 500), self._origin, self.source)
        origin.setStretch(1, 1)
        parts = (
            column(self._title, self._about, spacing=4),
            group(origin, self.examples),
            group(
                _field("Name", "What it is called in the model menu.", self.name),
                _field("Steps", "More steps learn more, and take longer.", self.steps),
            ),
            row(self.action, self.estimate, None),
        )
        self._lesson = frame("", column(*parts, spacing=12))
        page = column(
            self.empty, self._lesson, self.status, self.plot, self.comparisons, 8, self._shelf, None, spacing=12
        )
        page.setStretchFactor(self.empty, 1000)
        holder = QWidget()
        holder.setLayout(centred(frame("", page), 640, (24, 20, 24, 20)))
        scroll = QScrollArea(widgetResizable=True)
        scroll.setWidget(holder)
        scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(column(page_header("Teach a Model", leave), scroll, spacing=0))

    def enter(self) -> None:
        self._show()
        (self.action if self.state.examples else self.empty).setFocus()

    @property
    def _choices(self) -> tuple[str, int]:
        return self.name.text().strip(), self.steps.value()

    def _offer_sources(self, button: Button) -> None:
        menu = Menu(self)
        menu.add("Replies Marked as Good", self.state.choose_good)
        with self._notices.guard():
            for project in self._chats.saved.projects():
                menu.add(f"The Project “{project.name}”", partial(self.state.choose_project, project.name))
        menu.add("A File…", partial(self._choose_file, "Examples (*.jsonl *.json *.ndjson *.csv *.tsv *.txt)"))
        menu.add("A Folder with train.jsonl…", self._choose_file)
        menu.show_at(button)

    def _choose_file(self, kinds: str = "") -> None:
        dialogs.pick(self, "Choose examples", lambda files: self.state.choose_file(files[0]), kinds)

    def _act(self) -> None:
        state = self.state
        if state.is_busy:
            state.stop()
        elif state.phase == "done" and state.lesson:
            state.use(state.lesson.output.name)
        else:
            state.start(*self._choices)

    def _chosen_adapter(self) -> str:
        return self._adapter_names[self.adapters.currentRow()]

    def _confirm_deletion(self) -> None:
        name = self._chosen_adapter()
        text = "What it has learnt is erased, and chats that use it go back to the original model."
        dialogs.confirm(self, f"Delete “{name}”?", text, "Delete", partial(self.state.delete, name))

    def _list_examples(self) -> None:
        state = self.state
        lesson = state.lesson if state.lesson and state.lesson.examples is state.examples else None
        if self._listed != (id(state.examples), id(lesson)):
            self._listed = (id(state.examples), id(lesson))
            held_out = set(map(id, lesson.split()[1])) if lesson else set()
            self.examples.clear()
            for example in state.examples[:_MOST_LISTED]:
                shown = "  →  ".join(_line(message.content) for message in example.request.messages[-2:])
                self.examples.addItem("Held out:  " * (id(example) in held_out) + shown)
        fit_rows(self.examples, 4)

    def _compare(self) -> None:
        if self._compared is not (trained := self.state.trained):
            self._compared = trained
            while (item := self.comparisons.takeAt(0)) and (shown := item.widget()):
                shown.deleteLater()
            for comparison in trained.comparisons if trained else ():
                self.comparisons.addWidget(shown := _side_by_side(comparison))
                follow_zoom(shown)

    def _list_adapters(self) -> None:
        installed = adapters.installed()
        self._adapter_names = [adapter.name for adapter in installed]
        self.adapters.clear()
        self.adapters.addItems(
            [f"{adapter.name}  ·  {catalogue.display_name(adapter.model)}" for adapter in installed]
        )
        fit_rows(self.adapters, 5)
        self._shelf.setVisible(bool(installed))

    def _enable(self) -> None:
        state = self.state
        for control in (self.empty, self.source, self.name, self.steps):
            control.setEnabled(not state.is_busy)
        for button in (self._use, self._delete):
            button.setEnabled(not state.is_busy and self.adapters.currentRow() >= 0)
        self.action.setEnabled(state.phase not in ("empty", "reading", "stopping"))

    def _show(self) -> None:
        state = self.state
        title = f"Teach {self._model.name} by example"
        self._title.setText(title)
        self._about.setText(
            "What it learns is saved as an adapter, a small add-on that you can turn on for any chat. "
            "The model cannot chat while it is learning."
        )
        self.empty.title.setText(title)
        self.empty.text.setText(
            "Show it replies you like, and it picks up their style or task. "
            "It all happens on this machine, and private chats are never used."
        )
        self.empty.setVisible(not state.examples)
        self._lesson.setVisible(bool(state.examples))
        self._origin.setText(f"{len(state.examples):,} from {state.source}")
        self.estimate.setVisible(state.phase == "chosen")
        self.action.setText(_ACTIONS.get(state.phase, "Start Teaching"))
        self.action.setAccessibleName(self.action.text())
        self.status.setText(state.problem or state.status)
        self.status.setAlignment(Qt.AlignmentFlag.AlignLeft if state.examples else Qt.AlignmentFlag.AlignHCenter)
        restyle(self.status, "tone", "error" if state.problem else "")
        self.plot.show_steps(state.steps, state.lesson.steps if state.lesson else 1)
        self._list_examples()
        self._compare()
        if not state.is_busy:
            self._list_adapters()
        self._enable()
