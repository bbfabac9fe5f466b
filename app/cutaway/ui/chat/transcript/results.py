"""Carries out what is asked of a query's result: showing it another way, copying it and saving it."""

from functools import partial
from pathlib import Path

from PySide6.QtGui import QGuiApplication

from ....chats.tree import Node
from ....documents.tables.result import QueryResult
from ....errors import explain
from ....storage import paths
from ...state.notices import Notice, Notices
from ...widgets import dialogs
from ...widgets.parts import Menu
from .query_card import VIEWS, views_of
from .view import Transcript

ACTIONS = (*VIEWS, "copy result", "copy query", "save result")


class ResultActions:
    """A result is known by its message, and by the number of its source."""

    def __init__(self, view: Transcript, notices: Notices) -> None:
        self._view = view
        self._notices = notices

    def act(self, action: str, node: Node, number: int) -> None:
        source = next((source for source in node.info.sources if source.number == number), None)
        if not (source and (result := source.result)):  # it was erased while its menu was open
            return
        if action in VIEWS:
            self._view.rows.query_views[node.id] = action
            self._view.hold_place()
            self._view.settle()
        elif action == "save result":
            name = f"{source.table} result.csv"
            dialogs.pick(self._view, "Save the Result", lambda files: self.save(result, files[0]), save_as=name)
        else:
            QGuiApplication.clipboard().setText(result.sql if action == "copy query" else result.as_csv("\t"))

    def save(self, result: QueryResult, file: Path) -> None:
        try:
            paths.write_atomically(file, ["\ufeff", result.as_csv()])  # without the mark, Excel garbles accents
        except OSError as error:
            self._notices.tell(Notice(f"{explain(error)} Choose another place."))

    def add_to(self, menu: Menu, node: Node) -> None:
        """So that all of it works from the keyboard."""
        for source in node.info.sources:
            if source.result and source.result.columns:
                entries = {"copy result": "Copy Table", "copy query": "Copy Query", "save result": "Save as CSV…"}
                entries |= {view: f"Show as {name}" for view, name in views_of(source.result).items()}
                submenu = menu.submenu("Query")
                for action, name in entries.items():
                    submenu.add(name, partial(self.act, action, node, source.number))
