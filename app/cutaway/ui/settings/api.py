"""The API page of Settings: the switch, what other programs need, and their requests."""

import time

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import (
    QHeaderView,
    QLineEdit,
    QPlainTextEdit,
    QTreeWidgetItem,
    QWidget,
)

from ...api.host import Served
from ...api.recipes import recipes
from ...api.server import api_key
from ...errors import AppError
from ...preferences import Preferences
from ...settings import ChatSettings, check_origin
from ..state.model import ModelState
from ..state.serving import Serving
from ..widgets.pages import ListTable
from ..widgets.parts import Button, Chips, Switch, column, group, label, restyle, row
from ..widgets.theme import font
from .controls import MARGINS, control, number

_COLUMNS = ("Time", "Program", "Route", "Reused", "Read", "Written", "State", "Last message")
_LONGEST_NAME = 28
_HIDDEN_KEY = "KEY"  # a screen may be shared, so only Copy gives the real one


def _cells(served: Served) -> list[str]:
    stats = served.stats
    counts = (
        [f"{count:,}" for count in (stats.reused_tokens, stats.prefill_tokens, stats.completion_tokens)]
        if stats
        else [""] * 3
    )
    moment = time.strftime("%H:%M:%S", time.localtime(served.arrived))
    program = served.program.partition(" ")[0][:_LONGEST_NAME] or "Unnamed"  # the rest tells of its system
    route = served.route.removeprefix("/v1/")
    return [moment, program, route, *counts, served.state, " ".join(served.question.split())]


class ApiPage(QWidget):
    """Draws `Serving`."""

    def __init__(self, preferences: Preferences, model: ModelState, serving: Serving) -> None:
        super().__init__()
        self._preferences = preferences
        self._model = model
        self._serving = serving
        self.port = number("Port", preferences.api_port, 1024, 65535)
        self.origins = QLineEdit(
            ", ".join(preferences.api_origins), placeholderText="None. For example, http://localhost:3000"
        )
        self.origins.setAccessibleName("Web pages that may use the API")
        self.status = label(size=12, tone="secondary", wrap=True)
        self._copy_key = Button("Copy Key", lambda: QGuiApplication.clipboard().setText(api_key()))
        self._renew = Button("New Key", self._renew_key)
        self.program = Chips("Connect", {name: name for name in self._recipes("")}, lambda _: self._show())
        self.program.choose(self.program.value)
        self.recipe = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.recipe.setAccessibleName("Command")
        self.recipe.setFont(font(11, mono=True))
        self.recipe.setFixedHeight(84)
        self.copy = Button(
            "Copy", lambda: QGuiApplication.clipboard().setText(self._recipes(api_key())[self.program.value])
        )
        self.text = Switch("Show message text from now on")
        self.text.setChecked(serving.keeps_text)
        self.requests = ListTable("Requests, with their tokens", list(_COLUMNS), "No program has called yet.")
        self.requests.setFont(font(12, tabular=True))
        self.requests.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        titles = [label("Port"), label("Web origins")]
        for title in titles:
            title.setFixedWidth(84)
        self.setLayout(
            column(
                group(
                    column(control(preferences, "api"), self.status, spacing=4),
                    column(
                        row(titles[0], self.port, None, self._copy_key, self._renew), row(titles[1], self.origins)
                    ),
                    column(control(preferences, "api_no_key"), control(preferences, "api_disk_cache")),
                ),
                4,
                row(self.program, self.copy),
                self.recipe,
                row(label("Requests", 13, 500), label("with their tokens", 12, tone="dim"), None, self.text),
                self.requests,
                margins=MARGINS,
            )
        )
        self.port.editingFinished.connect(self._set_port)
        self.origins.editingFinished.connect(self._set_origins)
        self.text.toggled.connect(serving.keep_text)
        serving.changed.connect(self._show)
        model.changed.connect(self._show)
        serving.requests_changed.connect(self._list)
        self._show()
        self._list()

    def _recipes(self, key: str) -> dict[str, str]:
        model = self._model
        server = self._serving.server
        url = server.url if server else f"http://127.0.0.1:{self._preferences.api_port}/v1"
        known = model.described(ChatSettings())  # also while it is unloaded
        return recipes(url, key, model.options.model, known.window if known else model.options.window or 4096)

    def _set_port(self) -> None:
        self._preferences.api_port = self.port.value()

    def _set_origins(self) -> None:
        try:
            self._preferences.api_origins = tuple(map(check_origin, self.origins.text().replace(",", " ").split()))
        except AppError as error:
            self._show(str(error))
        else:
            self._show()

    def _renew_key(self) -> None:
        api_key(renew=True)
        self._serving.apply()

    def _show(self, problem: str = "") -> None:
        server = self._serving.server
        problem = problem or self._serving.problem
        self.status.setText(problem or (f"Serving at {server.url}" if server else "Not serving."))
        restyle(self.status, "tone", "error" if problem else "secondary")
        self.recipe.setPlainText(self._recipes(_HIDDEN_KEY)[self.program.value])
        for button in (self._copy_key, self._renew, self.copy):
            button.setEnabled(server is not None)

    def _list(self) -> None:
        self.requests.clear()
        self.requests.addTopLevelItems(
            [QTreeWidgetItem(_cells(served)) for served in reversed(self._serving.requests.values())]
        )
        self.requests.setColumnHidden(len(_COLUMNS) - 1, not self._serving.keeps_text)
