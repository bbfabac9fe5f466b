"""The MCP servers' card in Settings."""

from typing import Any

from PySide6.QtWidgets import QPlainTextEdit, QStackedWidget, QWidget

from ...errors import AppError, explain
from ...text import wording
from ...tools import mcp_config
from ..state.mcp import McpState
from ..widgets import dialogs
from ..widgets.parts import Button, column, frame, label, plain_list, restyle, row
from ..widgets.theme import font
from .mcp_form import McpServerSheet, tools_of

_HINT = (
    "An MCP server gives the model more tools. Add only those you trust: "
    "they can use the network even when Cutaway works offline."
)


class McpServers(QWidget):
    """The servers as a list, or as the JSON of mcp.json."""

    def __init__(self, state: McpState, extra: QWidget) -> None:
        super().__init__()
        self._state = state
        self._entries: dict[str, Any] = {}
        self._problem = ""  # with the file as a whole
        self.names = plain_list("MCP servers")
        self.tools = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.tools.setAccessibleName("Its tools")
        self.tools.setFont(font(12))
        self.edit = Button("Edit…", lambda: McpServerSheet(self, state, self._chosen, self._entry).open())
        self.remove = Button("Remove…", self._confirm_removal)
        self.sign = Button("Sign In", self._sign)
        self.add = Button("Add…", lambda: McpServerSheet(self, state).open())
        buttons = row(self.add, self.edit, self.remove, self.sign, None, Button("Connect", state.connect_all))
        self.config = QPlainTextEdit(placeholderText=mcp_config.EXAMPLE, tabChangesFocus=True)
        self.config.setAccessibleName("MCP servers, as JSON")
        self.config.setFont(font(12, mono=True))
        self.save = Button("Save and Connect", lambda: self._save(self.config.toPlainText()))
        self._views = QStackedWidget()
        self._views.addWidget(frame("", column(row(self.names, self.tools), buttons)))
        self._views.addWidget(frame("", column(self.config, row(None, self.save))))
        self.as_json = Button("JSON", self._switch_view, "chip")
        self.as_json.setCheckable(True)
        self.status = label(size=12, tone="dim", wrap=True)
        head = row(label("MCP servers", 13, 500), None, extra, self.as_json)
        self.setLayout(column(head, label(_HINT, 12, tone="dim", wrap=True), self._views, self.status, spacing=6))
        self.names.currentRowChanged.connect(self._show_chosen)
        state.changed.connect(self._show)
        self._show()

    @property
    def _chosen(self) -> str:
        return list(self._entries)[place] if (place := self.names.currentRow()) >= 0 else ""

    @property
    def _entry(self) -> dict[str, Any]:
        return entry if isinstance(entry := self._entries.get(self._chosen), dict) else {}

    def _tell(self, text: str, *, failed: bool = False) -> None:
        self.status.setText(text)
        self.status.setVisible(bool(text))
        restyle(self.status, "tone", "error" if failed else "dim")

    def _switch_view(self) -> None:
        self._views.setCurrentIndex(self.as_json.isChecked())

    def _state_of(self, name: str) -> str:
        server = self._state.toolbox.servers.get(name)
        if name in self._state.signing_in:
            return "waiting for your browser"
        if server is None:
            is_off = isinstance(entry := self._entries[name], dict) and entry.get("disabled")
            return "off" if is_off else "not valid"
        if server.problem:
            return "needs you to sign in" if server.needs_sign_in else "failed"
        if server.is_listed:
            return wording.count(len(server.tools), "tool")
        return "connecting…" if self._state.is_connecting else "starts when it is needed"

    def _show(self) -> None:
        chosen = self._chosen
        self._problem = "\n".join(self._state.toolbox.configure())
        try:
            text = mcp_config.read()
            if not self.config.document().isModified():
                self.config.setPlainText(text)
            entries = mcp_config.entries(text)
        except (AppError, OSError):  # which `configure` has told of
            entries = {}
        self.names.blockSignals(True)
        self.names.clear()
        self._entries = entries
        self.names.addItems([f"{name}  ·  {self._state_of(name)}" for name in entries])
        self.names.setCurrentRow(list(entries).index(chosen) if chosen in entries else len(entries) - 1)
        self.names.blockSignals(False)
        self._show_chosen()

    def _is_signed_in(self) -> bool:
        from ...tools import mcp_sign_in  # it brings in asyncio, which a launch can do without

        return mcp_sign_in.is_signed_in(str(self._entry.get("url")))

    def _show_chosen(self) -> None:
        server = self._state.toolbox.servers.get(self._chosen)
        self.tools.setPlainText(tools_of(server) if server else "")
        without = "It is off, or not valid. Click Edit." if self._chosen else "No servers yet. Click Add."
        self.tools.setPlaceholderText("Its tools show here once it has connected." if server else without)
        for button in (self.edit, self.remove):
            button.setEnabled(bool(self._chosen))
        needs_it = bool(server and server.needs_sign_in)
        text = "Cancel" if self._chosen in self._state.signing_in else "Sign In" if needs_it else "Sign Out"
        self.sign.setText(text)
        self.sign.setAccessibleName(text)
        self.sign.setVisible(needs_it or bool(server and self._is_signed_in()))
        own = server.problem if server and not needs_it else ""
        self._tell("\n".join(filter(None, [self._state.problem, self._problem, own])), failed=True)

    def _sign(self) -> None:
        name = self._chosen
        if signing_in := self._state.signing_in.get(name):
            signing_in.stop()
        else:
            self._state.sign_in(name) if self.sign.text() == "Sign In" else self._state.sign_out(name)

    def _save(self, text: str) -> None:
        try:
            self._state.save(text)
        except (AppError, OSError) as error:
            self._tell(explain(error), failed=True)
        else:
            self.config.document().setModified(False)
            self.as_json.setChecked(False)
            self._switch_view()
            self._show()

    def save_edits(self) -> bool:
        """Of the JSON, if there are any. False if they could not be saved, and the card then says why."""
        if self.config.document().isModified():
            self._save(self.config.toPlainText())
        return not self.config.document().isModified()

    def _confirm_removal(self) -> None:
        name = self._chosen
        text = "Its permissions and its sign-in go with it."
        dialogs.confirm(
            self,
            f"Remove “{name}”?",
            text,
            "Remove",
            lambda: self._save(mcp_config.changed(mcp_config.read(), name, {})),
        )
