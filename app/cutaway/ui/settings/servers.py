"""The Servers page of Settings: the other servers that a chat can use."""

from collections.abc import Callable

from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from ...errors import AppError
from ...preferences import Preferences
from ...settings import RemoteServer, check_address
from ..widgets import dialogs
from ..widgets.pages import EmptyPage
from ..widgets.parts import Button, column, fit_rows, frame, label, plain_list, row
from .controls import MARGINS, number


class ServerSheet(dialogs.Sheet):
    """Asks for a server's address and key."""

    def __init__(
        self, parent: QWidget, name: str, server: RemoteServer, save: Callable[[str, RemoteServer], None]
    ) -> None:
        self.fields = {
            "Name": QLineEdit(name, placeholderText="Studio Macs", maxLength=60),
            "Address": QLineEdit(server.url, placeholderText="http://192.168.1.20:8080/v1"),
            "Model": QLineEdit(server.model, placeholderText="The server’s default"),
            "Key": QLineEdit(server.key, placeholderText="None", echoMode=QLineEdit.EchoMode.Password),
        }
        self._window = number("Window, in tokens", server.window, 512, 10**7)
        self.problem = label(size=12, tone="error", wrap=True)
        self._window.setSuffix(" tokens")
        self._window.setGroupSeparatorShown(True)
        form = QFormLayout()
        form.setContentsMargins(0, 0, 0, 0)
        for title, field in (*self.fields.items(), ("Window", self._window)):
            field.setAccessibleName(title)
            form.addRow(label(title), field)
        hint = label(
            "A chat that uses this server sends it every message, and passages from the chat’s files.",
            12,
            tone="secondary",
            wrap=True,
        )
        super().__init__(parent, "An OpenAI-compatible server", hint, frame("", form), self.problem, accept="Save")
        self._save = save

    def accept(self) -> None:
        name, url, model, key = (field.text().strip() for field in self.fields.values())
        try:
            url = check_address(url).removesuffix("/chat/completions")
            if not (key.isascii() and key.isprintable()):
                raise AppError("A key has only plain letters, digits and punctuation. Paste it again.")
        except AppError as error:
            self.problem.setText(str(error))
            return
        server = RemoteServer(url if url.count("/") > 2 else f"{url}/v1", model, key, self._window.value())
        self._save(name or server.host, server)
        super().accept()


class ServersPage(QWidget):
    """Lists them, and opens a sheet for each."""

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self._preferences = preferences
        self.names = plain_list("Other servers")
        self._edit = Button("Edit…", lambda: self.edit(self.names.currentItem().text()))
        self._remove = Button("Remove", self._forget)
        others = "Choose one from a chat’s model menu. That chat then leaves this machine, and says so."
        self._filled = frame(
            "",
            column(
                label("Other servers", 13, 500),
                label(others, 12, tone="dim", wrap=True),
                frame("card", column(self.names, margins=(4, 4, 4, 4))),
                row(Button("Add…", lambda: self.edit("")), self._edit, self._remove, None),
                None,
            ),
        )
        self.empty = EmptyPage(
            "hard-drives",
            "No other servers",
            "Chat with a model on another computer, through any OpenAI-compatible server. "
            "Only the chats you point at it leave this machine.",
            Button("Add a Server…", lambda: self.edit(""), "primary"),
        )
        self.setLayout(column(self.empty, self._filled, margins=MARGINS))
        self.names.currentRowChanged.connect(self._show)
        self._list()

    def _without(self, name: str) -> dict[str, RemoteServer]:
        return {other: server for other, server in self._preferences.servers.items() if other != name}

    def edit(self, name: str) -> ServerSheet:
        def save(new_name: str, server: RemoteServer) -> None:
            self._preferences.servers = self._without(name) | {new_name: server}
            self._list()

        sheet = ServerSheet(self, name, self._preferences.servers.get(name) or RemoteServer(""), save)
        sheet.open()
        return sheet

    def _forget(self) -> None:
        self._preferences.servers = self._without(self.names.currentItem().text())
        self._list()

    def _list(self) -> None:
        self.names.clear()
        self.names.addItems(sorted(self._preferences.servers))
        self.names.setCurrentRow(0)
        fit_rows(self.names, 10)
        self.empty.setVisible(not self.names.count())
        self._filled.setVisible(bool(self.names.count()))
        self._show()

    def _show(self) -> None:
        for button in (self._edit, self._remove):
            button.setEnabled(self.names.currentRow() >= 0)
