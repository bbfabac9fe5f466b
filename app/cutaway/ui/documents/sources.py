"""The passages that a reply was given."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget

from ...documents.citations import Source
from ...text.markup.parser import is_safe_link
from ..widgets.parts import Button, ElidedLabel, column, label, plain_list, row, tooltip
from ..widgets.theme import BODY, font


class SourcesSheet(QDialog):
    """A list of passages, beside the selected one's text."""

    def __init__(self, parent: QWidget, sources: Sequence[Source], number: int) -> None:
        super().__init__(parent.window())
        self.setWindowTitle("Sources")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._sources = sources
        self.list = plain_list("Passages that the model was given")
        self.list.setFixedWidth(min(260, parent.window().width() // 3))
        self.list.addItems([f"{source.number}  {source.title}" for source in sources])
        self.title = label(size=15, weight=600, wrap=True)
        self._path = ElidedLabel(12, "secondary")
        self.text = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.text.setAccessibleName("Passage")
        self.text.setFont(font(BODY))
        self.text.document().setDocumentMargin(10)
        self._open = Button("Show File", self._reveal)
        body = row(self.list, column(self.title, self._path, 4, self.text, spacing=2), spacing=16)
        buttons = row(None, self._open, Button("Done", self.accept, "primary"))
        self.setLayout(column(body, buttons, spacing=12, margins=(16, 20, 20, 16)))
        self.resize(min(780, parent.window().width() - 24), 460)
        self.list.currentRowChanged.connect(self._show)
        self.list.setCurrentRow(next((place for place, source in enumerate(sources) if source.number == number), 0))

    def _show(self, place: int) -> None:
        source = self._sources[place]
        self.title.setText(source.title)
        self._path.setText(source.path)
        self._path.setToolTip(tooltip(source.path))
        self.text.setPlainText(source.text + "…" * source.cut)
        self._open.setText("Open Page" if source.is_web else "Show in Folder")
        self._open.setAccessibleName(self._open.text())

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
