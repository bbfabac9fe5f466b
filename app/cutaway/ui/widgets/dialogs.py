"""Sheets that ask for one thing. None blocks the event loop, so a reply streams on behind them."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent, QTextCursor
from PySide6.QtWidgets import QDialog, QFileDialog, QLineEdit, QPlainTextEdit, QWidget

from .parts import Button, Item, column, label, row
from .theme import BODY, font
from .zoom import follow_zoom


class Sheet(QDialog):
    """A title, a body, and the button that accepts. Cancel is beside it, unless there is nothing to cancel."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        *body: Item,
        accept: str = "OK",
        extra: Item = 0,
        only_informs: bool = False,
        destroys: bool = False,
    ) -> None:
        super().__init__(parent.window())
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        confirm = Button(accept, self.accept, "destructive" if destroys else "primary")
        cancel = Button("Cancel", self.reject)
        (cancel if destroys else confirm).setDefault(True)  # so that Return never erases anything
        buttons = row(extra, None, 0 if only_informs else cancel, confirm)
        self.setLayout(column(label(title, 15, 600), *body, 4, buttons, spacing=10, margins=(20, 20, 20, 16)))
        self.setMinimumWidth(440)
        QShortcut(QKeySequence("Ctrl+Return"), self, self.accept)

    def showEvent(self, event: QShowEvent) -> None:
        follow_zoom(self)
        super().showEvent(event)


def secret_field(name: str) -> QLineEdit:
    field = QLineEdit(placeholderText=name, echoMode=QLineEdit.EchoMode.Password)
    field.setAccessibleName(name)
    return field


def ask_line(parent: QWidget, title: str, text: str, done: Callable[[str], object]) -> None:
    field = QLineEdit(text, maxLength=200)
    field.setAccessibleName(title)
    sheet = Sheet(parent, title, field, accept="Save")
    sheet.accepted.connect(lambda: field.text().strip() and done(field.text().strip()))
    field.selectAll()
    field.setFocus()
    sheet.open()


def ask_text(parent: QWidget, title: str, hint: str, text: str, accept: str, done: Callable[[str], object]) -> None:
    editor = QPlainTextEdit(text, tabChangesFocus=True)
    editor.setAccessibleName(title)
    editor.setFont(font(BODY))
    editor.setMinimumSize(440, 220)
    editor.moveCursor(QTextCursor.MoveOperation.End)
    sheet = Sheet(parent, title, label(hint, 12, tone="secondary", wrap=True), editor, accept=accept)
    sheet.accepted.connect(lambda: done(editor.toPlainText()))
    editor.setFocus()
    sheet.open()


def confirm(parent: QWidget, title: str, text: str, accept: str, done: Callable[[], object]) -> None:
    sheet = Sheet(parent, title, label(text, wrap=True), accept=accept, destroys=True)
    sheet.accepted.connect(lambda: done())
    sheet.open()


def show_text(parent: QWidget, title: str, text: str) -> None:
    view = QPlainTextEdit(text, readOnly=True, tabChangesFocus=True)
    view.setAccessibleName(title)
    view.setMinimumSize(440, 220)
    Sheet(parent, title, view, accept="Done", only_informs=True).open()


def pick(
    parent: QWidget,
    title: str,
    done: Callable[[list[Path]], object],
    kinds: str = "",
    save_as: str = "",
    *,
    show: bool = True,
) -> QFileDialog:
    """Choose files of the given kinds to open, a file to save as, or with neither a folder."""
    dialog = QFileDialog(parent.window(), title, str(Path.home()), kinds)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    if save_as:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(Path(save_as).suffix)
        dialog.selectFile(save_as)
    else:
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles if kinds else QFileDialog.FileMode.Directory)
    dialog.filesSelected.connect(lambda names: done([Path(name) for name in names]))
    if show:
        dialog.open()
    return dialog
