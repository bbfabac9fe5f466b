"""The form for one MCP server, with its test."""

import shlex
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QWidget

from ...errors import AppError, explain
from ...text import wording
from ...tools import mcp_config
from ...tools.tool import SignInError
from ..state.mcp import McpState
from ..state.worker import Follower
from ..widgets import dialogs
from ..widgets.parts import Button, column, label, restyle
from ..widgets.theme import font

if TYPE_CHECKING:
    from ...tools.mcp_servers import McpServer

_OWN_FIELDS = ("command", "args", "env", "url", "headers")


def tools_of(server: "McpServer") -> str:
    """A paragraph for each."""
    lines = (f"{tool.name}: {(tool.description or '').strip().partition(chr(10))[0]}" for tool in server.tools)
    return "\n\n".join(line.removesuffix(": ") for line in lines)


def _pairs(text: str, mark: str) -> dict[str, str]:
    parts = [line.partition(mark) for line in text.splitlines() if line.strip()]
    if not all(name.strip() and found for name, found, _ in parts):
        raise AppError(f"Each line needs a name, then “{mark}”, then its value.")
    return {name.strip(): value.strip() for name, _, value in parts}


class McpServerSheet(dialogs.Sheet):
    """Adds a server to mcp.json, or changes one. What the form has no field for stays as it is."""

    def __init__(
        self, parent: QWidget, state: McpState, name: str = "", entry: Mapping[str, Any] | None = None
    ) -> None:
        self._state = state
        self._old_name = name
        self._entry = entry or {}
        self._cancel = state.closing.child()
        config = mcp_config.salvage(self._entry)
        self.name = QLineEdit(name, placeholderText="notes")
        self.place = QLineEdit(config.url or shlex.join([config.command, *config.args] if config.command else []))
        self.place.setPlaceholderText("npx -y some-server, or https://example.com/mcp")
        pairs, mark = (config.headers, ": ") if config.url else (config.env, "=")
        # A value that one line cannot hold, such as a certificate, is edited in the JSON.
        self._unshown = {
            key: value for key, value in pairs.items() if value and value.strip().splitlines() != [value]
        }
        lines = [f"{key}{mark}{value}" for key, value in pairs.items() if key not in self._unshown]
        self.extras = QPlainTextEdit("\n".join(lines), tabChangesFocus=True)
        self.extras.setMaximumHeight(70)
        self._extras_title = label(size=13, weight=500)
        self.status = label(size=12, wrap=True)
        self.tools = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.tools.hide()
        for field, title in ((self.name, "Name"), (self.place, "Command or address"), (self.tools, "Its tools")):
            field.setAccessibleName(title)
        self.extras.setFont(font(12, mono=True))
        self.test = Button("Test", self._test)
        super().__init__(
            parent,
            "Edit MCP server" if name else "Add an MCP server",
            column(label("Name", 13, 500), self.name, spacing=4),
            column(label("Command or address", 13, 500), self.place, spacing=4),
            column(self._extras_title, self.extras, spacing=4),
            self.status,
            self.tools,
            accept="Save",
            extra=self.test,
        )
        self.setMinimumWidth(520)
        self.place.textChanged.connect(self._name_extras)
        self.finished.connect(lambda: self._cancel.stop())
        self._name_extras()

    @property
    def _is_remote(self) -> bool:
        return self.place.text().strip().lower().startswith(("http://", "https://"))

    def _name_extras(self) -> None:
        title, example = (
            ("Headers", "Authorization: Bearer …") if self._is_remote else ("Environment", "NAME=value")
        )
        self._extras_title.setText(f"{title} (optional)")
        self.extras.setAccessibleName(title)
        self.extras.setPlaceholderText(example)

    def _tell(self, text: str, *, failed: bool = False) -> None:
        self.status.setText(text)
        restyle(self.status, "tone", "error" if failed else "secondary")

    def _filled_in(self) -> dict[str, Any]:
        """Raises AppError."""
        entry: dict[str, Any] = {name: value for name, value in self._entry.items() if name not in _OWN_FIELDS}
        extras = self.extras.toPlainText()
        unshown = self._unshown if self._is_remote == bool(self._entry.get("url")) else {}
        if self._is_remote:
            entry |= {"url": self.place.text().strip(), "headers": unshown | _pairs(extras, ":")}
        else:
            try:
                command, *arguments = shlex.split(self.place.text())
            except ValueError:
                raise AppError("Give a command, with each of its quotes closed, or an address.") from None
            entry |= {
                "command": command,
                "args": [mcp_config.at_home(word) for word in arguments],
                "env": unshown | _pairs(extras, "="),
            }
        return {name: value for name, value in entry.items() if value}

    def _test(self) -> None:
        from ...tools.mcp_servers import McpServer  # it brings in asyncio, which a launch can do without

        try:
            name = self.name.text().strip() or "This server"
            server = McpServer(name, mcp_config.server(name, self._filled_in()))
        except AppError as error:
            self._tell(str(error), failed=True)
            return

        def connect() -> Iterator[None]:
            try:
                server.connect(self._cancel)
            finally:
                server.end()
                server.join()
            yield

        def ended(error: Exception | None) -> None:
            if self._cancel.stopped:
                return
            self.test.setEnabled(True)
            self.tools.setPlainText(tools_of(server))
            self.tools.setVisible(bool(server.tools))
            if isinstance(error, SignInError):
                self._tell("It answers, and asks you to sign in. Save it, and then choose Sign In.")
            elif error:
                self._tell(explain(error).replace(" Check it under Settings, Tools.", ""), failed=True)
            else:
                self._tell(f"It works, and has {wording.count(len(server.tools), 'tool')}.")

        self.test.setEnabled(False)
        self._tell("Connecting…")
        Follower(self._state, connect(), on_end=ended)

    def accept(self) -> None:
        name = self.name.text().strip()
        try:
            text = mcp_config.read()
            if not name or (name != self._old_name and name in mcp_config.entries(text)):
                raise AppError("Give it a name that no other server has.")
            mcp_config.server(name, entry := self._filled_in())
            self._state.save(mcp_config.changed(text, self._old_name, {name: entry}))
        except (AppError, OSError) as error:
            self._tell(explain(error), failed=True)
        else:
            super().accept()
