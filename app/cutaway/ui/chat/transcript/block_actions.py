"""Carries out what is asked of a message's code, diagrams and tables."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QMimeData, QUrl
from PySide6.QtGui import QDesktopServices, QGuiApplication

from ....chats.tree import Node
from ....errors import explain
from ....storage import paths
from ....text.markup import tables
from ....text.markup.blocks import Block, code_of, pieces_from
from ....text.markup.highlight import file_name
from ...state.notices import Notice, Notices
from ...widgets import dialogs
from . import code
from .diagrams import Diagram
from .message import REASONING_BASE
from .view import Transcript

_NAMES = {
    "copy table": "Copy Table",
    "copy code": "Copy Code",
    "save code": "Save Code As…",
    "save diagram": "Save Diagram As…",
    "as source": "Show Source",
    "as diagram": "Show Diagram",
    "open page": "Open in Browser",
}
ACTIONS = tuple(_NAMES)
_PICTURE_KINDS = {"PNG picture (*.png)": "png", "SVG drawing (*.svg)": "svg"}


class BlockEntries(NamedTuple):
    """What a menu offers for one block."""

    title: str
    entries: dict[str, Callable[[], None]]


def _title(head: Block, pieces: Sequence[Block], diagram: Diagram | None) -> str:
    if head.kind == "table":
        return "Table: " + ", ".join("".join(run.text for run in cell) for cell in head.rows[0])
    first_line = code_of(pieces[:1]).strip().partition("\n")[0]
    return f"{code.name_of(head, diagram) or 'Code'}: {first_line}"


def _actions(head: Block, diagram: Diagram | None) -> list[str]:
    if head.kind == "table":
        return ["copy table"]
    actions = ["copy code", "save code"]
    if diagram and diagram.drawn:
        actions += ["save diagram", "as diagram" if diagram.shows_source else "as source"]
    return actions + ["open page"] * code.is_page(head)


class BlockActions:
    """A block is known by its message, and by where it starts."""

    def __init__(self, view: Transcript, notices: Notices) -> None:
        self._view = view
        self._notices = notices

    def _blocks(self, node: Node) -> Iterator[tuple[int, Sequence[Block], Diagram | None]]:
        rows = self._view.rows
        if node not in rows.nodes:  # it was deleted while its menu was open
            return
        layout = rows.layout(rows.nodes.index(node))
        thoughts = layout.reasoning.blocks if node.id in rows.unfolded else []
        for base, blocks in ((REASONING_BASE, thoughts), (0, layout.answer.blocks)):
            for index, block in enumerate(blocks):
                if block.first and block.kind in ("code", "table"):
                    start = base + block.start
                    yield start, pieces_from(blocks, index), layout.diagrams.shown.get(start)

    def listed(self, node: Node) -> list[BlockEntries]:
        """All that the buttons of a message's blocks do, for a menu, and so for the keyboard."""
        return [
            BlockEntries(
                " ".join(_title(pieces[0], pieces, diagram)[:48].split()),
                {_NAMES[action]: partial(self.act, action, node, start) for action in _actions(pieces[0], diagram)},
            )
            for start, pieces, diagram in self._blocks(node)
        ]

    def act(self, action: str, node: Node, start: int) -> None:
        if not (found := next((found for found in self._blocks(node) if found[0] == start), None)):
            return
        _, pieces, diagram = found
        if action == "copy table":
            rows = [row for piece in pieces for row in piece.rows]
            data = QMimeData()
            data.setText(tables.as_text(rows))
            data.setHtml(tables.as_html(rows))
            QGuiApplication.clipboard().setMimeData(data)
        elif action == "copy code":
            QGuiApplication.clipboard().setText(code_of(pieces))
        elif action == "save code":
            text = code_of(pieces) + "\n"
            name = file_name(pieces[0].language)
            dialogs.pick(self._view, "Save the Code", lambda files: self._save(files[0], text), save_as=name)
        elif action == "save diagram" and diagram:
            self._save_diagram(diagram)
        elif action == "open page":
            self._open_page(code_of(pieces))
        else:
            self._view.show_source(node, start, action == "as source")

    def _save_diagram(self, diagram: Diagram) -> None:
        if not (drawn := diagram.drawn):
            return

        def save(files: list[Path]) -> None:
            self._save(files[0], drawn.svg if files[0].suffix.lower() == ".svg" else drawn.png)

        def follow(kind: str) -> None:
            suffix = _PICTURE_KINDS[kind]
            dialog.setDefaultSuffix(suffix)
            dialog.selectFile(f"{Path(''.join(dialog.selectedFiles()[:1])).stem or 'Diagram'}.{suffix}")

        dialog = dialogs.pick(self._view, "Save the Diagram", save, ";;".join(_PICTURE_KINDS), "Diagram.png")
        dialog.filterSelected.connect(follow)

    def _save(self, file: Path, content: str | bytes) -> None:
        try:
            paths.write_atomically(file, [content] if isinstance(content, str) else content)
        except OSError as error:
            self._notices.tell(Notice(f"{explain(error)} Choose another place."))

    def _open_page(self, html: str) -> None:
        from ....previews import pages

        try:
            has_opened = QDesktopServices.openUrl(QUrl(pages.serve(html)))
        except OSError:
            has_opened = False
        if not has_opened:
            self._notices.tell(Notice("Your browser could not be opened. Use Save As to keep the page as a file."))
