"""The passages that a reply was given."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QImage
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from ...documents import originals
from ...documents.citations import Source
from ...text.markup.parser import is_safe_link
from ..state.worker import Follower
from ..widgets.parts import Button, ElidedLabel, column, label, plain_list, row, tooltip
from ..widgets.picture import PictureView
from ..widgets.theme import BODY, font


class Sources(QWidget):
    """A list of passages, over the selected one's text or its page."""

    def __init__(self) -> None:
        super().__init__()
        self._sources: Sequence[Source] = ()
        self.list = plain_list("Passages that the model was given")
        self.list.setProperty("zooms itself", True)
        self.title = label(size=15, weight=600, wrap=True)
        self._path = ElidedLabel(12, "secondary")
        self.text = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.text.setAccessibleName("Passage")
        self.text.setFont(font(BODY))
        self.text.setMinimumHeight(140)
        self.text.document().setDocumentMargin(10)
        self.page = PictureView("The page")
        self._open = Button("Show File", self._reveal)
        parts = (self.list, 4, self.title, self._path, self.page, self.text, row(None, self._open))
        self.setLayout(column(*parts, spacing=6, margins=(16, 0, 16, 16)))
        self.list.currentRowChanged.connect(self._show)

    def present(self, sources: Sequence[Source], number: int) -> None:
        self.list.clear()
        self._sources = sources
        self.list.addItems([f"{source.number}  {source.title}" for source in sources])
        self.list.setFixedHeight(self.list.sizeHintForRow(0) * min(len(sources), 5) + 4)
        self.list.setCurrentRow(next((place for place, source in enumerate(sources) if source.number == number), 0))

    def _show(self, place: int) -> None:
        if place < 0:
            return
        source = self._sources[place]
        self.title.setText(source.title)
        self._path.setText(source.path)
        self._path.setToolTip(tooltip(source.path))
        self.text.setPlainText(source.text + "…" * (source.cut and not source.notes))
        self._open.setText("Open Page" if source.is_web else "Show in Folder")
        self._open.setAccessibleName(self._open.text())
        self.page.show_image(QImage())

        def drawn(pictures: list[bytes]) -> None:
            if self.list.currentRow() >= 0 and self._sources[self.list.currentRow()] is source:
                self.page.show_image(QImage.fromData(pictures[0]))

        Follower(self, originals.page_of(source), drawn)

    def _reveal(self) -> None:
        source = self._sources[self.list.currentRow()]
        folder = Path(source.path).parent
        if source.is_web and is_safe_link(source.path):
            QDesktopServices.openUrl(QUrl(source.path))
        # The folder, never the file nor a bundle: opening a script or an app would run it.
        elif (
            source.parts
            and Path(source.path).is_file()
            and not (folder / "Contents").exists()
            and folder.suffix != ".app"
        ):
            QDesktopServices.openUrl(QUrl.fromLocalFile(folder))
        else:
            self._path.setText(f"It is no longer at {source.path}")
