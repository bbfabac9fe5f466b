"""The library: a list of models beside the selected one."""

from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QWidget

from ... import catalogue
from ...preferences import Preferences
from ..state.model import ModelState
from ..state.model_library import LibraryState, Listing
from ..widgets import dialogs
from ..widgets.pages import page_header
from ..widgets.parts import Button, ElidedLabel, Split, centred, column, frame, label, row
from ..widgets.theme import theme
from ..widgets.zoom import follow_zoom
from .detail import Detail

_ID = Qt.ItemDataRole.UserRole


def _entry(model: Listing) -> QWidget:
    name = ElidedLabel(13, "")
    note = ElidedLabel(11, "secondary")
    name.setText(catalogue.display_name(model.id))
    note.setText(model.note)
    return frame("", column(name, note, spacing=0, margins=(10, 5, 6, 6)))


class LibraryPage(QWidget):
    """Owns the search field and the list."""

    teaching_asked = Signal()

    def __init__(
        self, state: LibraryState, model: ModelState, preferences: Preferences, leave: Callable[[], None]
    ) -> None:
        super().__init__()
        self.state = state
        self._model = model
        self.search = QLineEdit(placeholderText="Search Hugging Face, or paste a link")
        self.search.setAccessibleName("Search Hugging Face, or paste a model’s link or name")
        self.models = QListWidget()
        self.models.setObjectName("models")
        self.models.setAccessibleName("Models")
        self.models.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.detail = Detail(state, model, preferences)
        holder = QWidget()
        holder.setLayout(centred(self.detail, 640, (24, 20, 24, 20)))
        folder = Button(
            "Open a Model’s Folder…",
            lambda: dialogs.pick(self, "Choose a model", lambda found: self.state.enter(str(found[0]))),
        )
        side = frame("list", column(self.search, self.models, folder, margins=(12, 14, 12, 12)))
        self.teach = Button("Teach a Model", self.teaching_asked.emit, "flat", "graduation-cap")
        head = page_header("Models", leave, self.teach)
        self.setLayout(column(head, Split(side, 272, holder), spacing=0))

        self.search.textChanged.connect(self._filter)
        self.search.returnPressed.connect(lambda: self.state.enter(self.search.text()))
        self.models.currentItemChanged.connect(self._chosen)
        self.state.listed.connect(self._list)
        self.detail.used.connect(leave)
        self.detail.search_asked.connect(self._search_for)

    def enter(self) -> None:
        self.state.refresh()
        self.state.select(self._model.options.model)
        self._list()
        self.search.setFocus()

    def _search_for(self, text: str) -> None:
        self.search.setText(text)
        self.state.enter(text)

    def _filter(self) -> None:
        self.state.found = None
        self._list()

    def _chosen(self, item: QListWidgetItem | None) -> None:
        if item:
            self.state.select(item.data(_ID))

    def _list(self) -> None:
        with QSignalBlocker(self.models):
            self.models.clear()
            for entry in self.state.rows("" if "/" in self.search.text() else self.search.text()):
                item = QListWidgetItem(self.models)
                item.setSizeHint(QSize(100, theme.scaled(34 if isinstance(entry, str) else 46)))
                if isinstance(entry, str):
                    item.setFlags(Qt.ItemFlag.NoItemFlags)
                    self.models.setItemWidget(
                        item, frame("", row(label(entry, 11, 600, "dim"), margins=(10, 12, 0, 0)))
                    )
                    continue
                item.setData(_ID, entry.id)
                item.setData(
                    Qt.ItemDataRole.AccessibleTextRole, f"{catalogue.display_name(entry.id)}, {entry.note}"
                )
                self.models.setItemWidget(item, _entry(entry))
                if entry.id == self.state.options.model:
                    self.models.setCurrentItem(item)
        follow_zoom(self.models)
