"""Choosing an MCP server's prompt, resource or instructions for the message box."""

import textwrap
from collections.abc import Generator, Iterator
from typing import Any, TypeVar

from PySide6.QtWidgets import QLineEdit, QTreeWidgetItem, QWidget

from ...errors import AppError, explain
from ...text import terms
from ...tools.mcp_offerings import Offering, offerings
from ...tools.tool import Question, Report, ToolResult
from ..state.documents import DocumentsState
from ..state.mcp import McpState
from ..state.open_chat import OpenChat
from ..state.worker import Follower
from ..widgets import dialogs
from ..widgets.form import SchemaForm
from ..widgets.pages import ListTable
from ..widgets.parts import column, label, restyle
from ..widgets.theme import theme
from .question_sheet import QuestionSheet

Result = TypeVar("Result")


class OfferingsSheet(dialogs.Sheet):
    """A resource is attached. The rest go into the message box, to be read before they are sent."""

    def __init__(self, parent: QWidget, mcp: McpState, open_chat: OpenChat, documents: DocumentsState) -> None:
        self._mcp = mcp
        self._open = open_chat
        self._documents = documents
        self._cancel = mcp.closing.child()
        self._is_busy = True
        self.offerings: list[Offering] = []
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setAccessibleName("Search prompts and resources")
        self.table = ListTable("Prompts and resources", ["Name", "Kind", "Server"], "Nothing is offered.")
        self.table.setColumnWidth(0, 280)
        self.status = label("Connecting…", 12, tone="secondary", wrap=True)
        self.form = SchemaForm({})
        self._below = column(self.status, self.form)
        super().__init__(parent, "Add from an MCP server", self.search, self.table, self._below, accept="Add")
        self.resize(
            min(theme.scaled(600), parent.window().width()), min(theme.scaled(560), parent.window().height())
        )
        self.search.textChanged.connect(self._filter)
        self.table.currentItemChanged.connect(self._select)
        self.finished.connect(lambda: self._cancel.stop())
        self._problems: list[str] = []
        Follower(mcp, self._list(), self._take, self._listed)

    def _awaited(self, steps: Generator[Report, None, Result]) -> Generator[Question, None, Result]:
        """On a thread. It passes on the server's questions, and waits for their answers."""
        while True:
            try:
                report = next(steps)
            except StopIteration as end:
                result: Result = end.value
                return result
            if isinstance(report, Question):
                yield report
                while not report.answered.is_set():
                    self._cancel.check(0.05)

    def _list(self) -> Iterator[Offering | Question | str]:
        toolbox = self._mcp.toolbox
        yield from toolbox.start(self._cancel, retry=True)
        if not toolbox.servers:
            yield "No MCP server is set up. Add one under Settings, Tools."
        for server in [server for server in toolbox.servers.values() if not server.problem]:
            try:
                yield from (yield from self._awaited(offerings(server, self._cancel)))
            except AppError as error:
                yield str(error)

    def _take(self, found: list[Any]) -> None:
        for item in [] if self._cancel.stopped else found:
            if isinstance(item, Offering):
                self.offerings.append(item)
                QTreeWidgetItem(self.table, [item.title, item.kind, item.server.name])
            elif isinstance(item, Question):
                sheet = QuestionSheet(self, item)
                sheet.rejected.connect(lambda question=item: question.reply(None))
                sheet.open()
            elif isinstance(item, ToolResult):
                self._add(item)
            else:
                self._problems.append(item)

    def _tell(self, text: str, *, failed: bool = False) -> None:
        self.status.setText(text)
        restyle(self.status, "tone", "error" if failed else "secondary")

    def _listed(self, error: Exception | None) -> None:
        if not self._cancel.stopped:
            self._is_busy = False
            problems = [*self._problems, *([explain(error)] if error else [])]
            self._problems = []
            self._tell("\n".join(problems), failed=bool(problems))

    def _filter(self, query: str) -> None:
        for place, offering in enumerate(self.offerings):
            text = f"{offering.title} {offering.description} {offering.server.name}"
            self.table.setRowHidden(
                place, self.table.rootIndex(), terms.fold(query.strip()) not in terms.fold(text)
            )

    @property
    def _chosen(self) -> Offering | None:
        return self.offerings[place] if (place := self.table.currentIndex().row()) >= 0 else None

    def _select(self) -> None:
        if chosen := self._chosen:
            self._tell(textwrap.shorten(chosen.description, 300, placeholder="…"))
            self.form.hide()
            self.form.deleteLater()
            self.form = SchemaForm(chosen.form)
            self._below.addWidget(self.form)

    def accept(self) -> None:
        if self._is_busy or not (chosen := self._chosen) or (values := self.form.values()) is None:
            return

        def fetch() -> Iterator[Question | ToolResult]:
            yield (yield from self._awaited(chosen.fetch(values, self._cancel)))

        self._is_busy = True
        self._fetched = chosen
        self._tell("Fetching…")
        Follower(self._mcp, fetch(), self._take, self._listed)

    def _add(self, result: ToolResult) -> None:
        is_attached = self._fetched.kind == "Resource" or self._documents.is_too_long(result.text)
        if is_attached and result.text.strip():
            self._documents.attach_text(result.text, self._fetched.title)
        self._open.restore_draft(self._open.chat, "" if is_attached else result.text, result.pictures)
        super().accept()
