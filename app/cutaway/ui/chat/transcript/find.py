"""Find in the open chat."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QFrame, QLineEdit

from ....text import terms
from ...widgets.parts import Button, IconButton, label, row
from .selection import Place
from .view import Transcript


class FindBar(QFrame):
    """Owns the query, and which of its matches is current."""

    def __init__(self, view: Transcript) -> None:
        super().__init__()
        self.setObjectName("bar")
        self.setVisible(False)
        self._view = view
        self.hits: list[Place] = []
        self.field = QLineEdit(placeholderText="Find in this chat")
        self.field.setAccessibleName("Find in this chat")
        self.count = label(size=12, tone="dim")
        previous = IconButton("caret-up", "Previous match", lambda: self.step(-1), size=14)
        following = IconButton("caret-down", "Next match", lambda: self.step(1), size=14)
        self.setLayout(
            row(self.field, self.count, previous, following, Button("Done", self.finish), margins=(16, 6, 12, 6))
        )
        self.field.textChanged.connect(lambda: self._begin(None))
        self.field.returnPressed.connect(lambda: self.step(1))
        QShortcut(
            QKeySequence("Shift+Return"),
            self.field,
            lambda: self.step(-1),
            context=Qt.ShortcutContext.WidgetShortcut,
        )

    def start(self) -> None:
        self.show()
        self.field.selectAll()
        self.field.setFocus()
        self._begin(None)

    def jump_to(self, message: int | None, query: str) -> None:
        """Show a hit from the search over all chats, whose words need not be next to each other."""
        nodes = self._view.rows.nodes
        index = next((index for index, node in enumerate(nodes) if node.id == message), None)
        if index is not None:
            words = [query.strip(), *query.split(), *terms.terms(query).split()]
            self.show()
            self.field.setText(next((word for word in words if terms.find(nodes[index].content, word)), ""))
            self._view.reveal(index)
            self._begin(index)

    def finish(self) -> None:
        self.hide()
        self.refresh()

    def refresh(self) -> None:
        view = self._view
        query = "" if self.isHidden() else self.field.text()
        spans = (terms.find(node.content, query) for node in view.rows.nodes) if query else ()
        view.found = {index: found for index, found in enumerate(spans) if found}
        self.hits = [(index, start) for index, found in view.found.items() for start, _ in found]
        place = self.hits.index(view.current_hit) + 1 if view.current_hit in self.hits else 0
        self.count.setText(f"{place} of {len(self.hits):,}" if self.hits else "No matches" if query else "")
        view.viewport().update()

    def _begin(self, index: int | None) -> None:
        self.refresh()
        self._go(next((hit for hit in self.hits if hit[0] == index), self.hits[0]) if self.hits else None)

    def step(self, direction: int) -> None:
        if self.hits:
            current = self._view.current_hit
            self._go(
                self.hits[(self.hits.index(current) + direction) % len(self.hits) if current in self.hits else 0]
            )

    def _go(self, hit: Place | None) -> None:
        self._view.current_hit = hit
        if hit:
            self.count.setText(f"{self.hits.index(hit) + 1} of {len(self.hits):,}")
            self._view.reveal(*hit)
