"""The Tools page of Settings: web search, MCP servers, and the tools that run without asking."""

from functools import partial

from PySide6.QtWidgets import QLineEdit, QWidget

from ...errors import AppError
from ...preferences import Preferences
from ...settings import check_address
from ..state.mcp import McpState
from ..widgets.parts import Button, Menu, column, group, label, restyle
from .controls import MARGINS
from .mcp import McpServers


class ToolsPage(QWidget):
    """Edits the search address, and holds the MCP servers' card."""

    def __init__(self, preferences: Preferences, mcp: McpState) -> None:
        super().__init__()
        self._preferences = preferences
        self.address = QLineEdit(self._preferences.searxng, placeholderText="http://localhost:8080")
        self.address.setAccessibleName("SearXNG address")
        self.address.editingFinished.connect(self._set_address)
        self._address_note = label(size=12, tone="dim", wrap=True)
        self._allowed: Button = Button("Always Allowed  ▾", self._show_allowed, "flat")
        self.mcp = McpServers(mcp, self._allowed)
        search = column(label("Web search", 13, 500), self._address_note, self.address, spacing=6)
        self.setLayout(column(group(search), group(self.mcp), spacing=12, margins=MARGINS))
        self._set_address()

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
