"""The Tools page of Settings: web search, MCP servers, and the tools that run without asking."""

from collections.abc import Iterator
from functools import partial

from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QWidget

from ...answering.services import Services
from ...errors import AppError, explain
from ...settings import check_address
from ...text import wording
from ...tools import mcp_config
from ..state.worker import Follower
from ..widgets.parts import Button, Menu, column, group, label, restyle, row
from ..widgets.theme import font
from .controls import MARGINS


class ToolsPage(QWidget):
    """Edits the search address and mcp.json, and shows whether each server connects."""

    def __init__(self, services: Services) -> None:
        super().__init__()
        self._preferences = services.preferences
        self._closing = services.closing
        self._toolbox = services.toolbox
        self.address = QLineEdit(self._preferences.searxng, placeholderText="http://localhost:8080")
        self.address.setAccessibleName("SearXNG address")
        self.address.editingFinished.connect(self._set_address)
        self._address_note = label(size=12, tone="dim", wrap=True)
        self.config = QPlainTextEdit(placeholderText=mcp_config.EXAMPLE, tabChangesFocus=True)
        self.config.setAccessibleName("MCP servers, as JSON")
        self.config.setFont(font(12, mono=True))
        self.status = label(size=12, tone="dim", wrap=True)
        self.save = Button("Save and Connect", self._save)
        self._allowed: Button = Button("Always Allowed  ▾", self._show_allowed)
        hint = (
            "An MCP server gives the model more tools. Add only those you trust: "
            "they can use the network even when Cutaway works offline."
        )
        search = column(label("Web search", 13, 500), self._address_note, self.address, spacing=6)
        servers = column(
            label("MCP servers", 13, 500),
            label(hint, 12, tone="dim", wrap=True),
            self.config,
            self.status,
            row(self._allowed, None, self.save),
            spacing=6,
        )
        self.setLayout(column(group(search), group(servers), spacing=12, margins=MARGINS))
        self._set_address()
        try:
            self.config.setPlainText(mcp_config.read())
            self._show_servers()
        except (AppError, OSError) as error:
            self._tell(explain(error), failed=True)

    def _set_address(self) -> None:
        note = "Your SearXNG server’s address. Turn search on in a chat’s Tools menu; you approve each query."
        tone = "dim"
        try:
            self._preferences.searxng = check_address(self.address.text()) if self.address.text().strip() else ""
        except AppError as error:
            note = str(error)
            tone = "error"
        self._address_note.setText(note)
        restyle(self._address_note, "tone", tone)

    def _tell(self, text: str, *, failed: bool = False) -> None:
        self.status.setText(text)
        self.status.setVisible(bool(text))
        restyle(self.status, "tone", "error" if failed else "dim")

    def _show_servers(self) -> None:
        servers = self._toolbox.servers.values()
        lines = [
            server.problem or f"{server.name}: {wording.count(len(server.tools), 'tool')}." for server in servers
        ]
        self._tell("\n".join(lines), failed=any(server.problem for server in servers))

    def _save(self) -> None:
        try:
            configs = mcp_config.parse(self.config.toPlainText())
            mcp_config.write(self.config.toPlainText())
        except (AppError, OSError) as error:
            self._tell(explain(error), failed=True)
            return
        # Or another program that took a removed server's name would inherit its permissions.
        self._preferences.allowed_tools = tuple(
            name for name in self._preferences.allowed_tools if name.rpartition("/")[0] in configs
        )

        def connect() -> Iterator[str]:
            yield from self._toolbox.start(self._closing, retry=True)

        self._tell("Connecting…")
        Follower(self, connect(), on_end=lambda _: self._show_servers())

    def _ask_again(self, tool: str) -> None:
        preferences = self._preferences
        preferences.allowed_tools = tuple(name for name in preferences.allowed_tools if name != tool)

    def _show_allowed(self) -> None:
        allowed = self._preferences.allowed_tools
        menu = Menu(self)
        for name in allowed:
            menu.add(f"Ask Again Before {name}", partial(self._ask_again, name))
        if not allowed:
            menu.add("Cutaway asks before every call", lambda: None, enabled=False)
        menu.show_at(self._allowed)
