"""The composer's Tools chip: what the open chat's model may call, or the schema that it must keep to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QSize

from cutaway_engine import Engine

from ...errors import AppError
from ...preferences import Preferences
from ...text import schemas
from ...tools import mcp_config
from ...tools.tool import Tool
from ..state.model import ModelState
from ..state.notices import Notice, Notices
from ..state.open_chat import OpenChat
from ..state.worker import Follower
from ..widgets import dialogs
from ..widgets.parts import Button, Menu
from ..widgets.theme import font

_NAMES = {
    "calculate": "Calculator",
    "date_and_time": "Date and Time",
    "search_documents": "Search Documents",
    "query_tables": "Query Tables",
}


class ToolChip(Button):
    """Opens the menu of tools, and the schema's editor."""

    def __init__(
        self,
        engine: Engine,
        preferences: Preferences,
        model: ModelState,
        open_chat: OpenChat,
        notices: Notices,
        show_settings: Callable[[], object],
    ) -> None:
        super().__init__("Tools", self._show_menu, "chip", "wrench")
        self._engine = engine
        self._preferences = preferences
        self._open = open_chat
        self._notices = notices
        self._show_settings = show_settings
        self.setCheckable(True)
        self.setFont(font(12, 500))
        self.setIconSize(QSize(14, 14))
        for signal in (open_chat.opened, open_chat.settings_changed, model.changed):
            signal.connect(self._show)
        self._show()

    def _show(self) -> None:
        settings = self._open.chat.settings
        self.setChecked(bool(settings.schema or self._open.tools(settings)))
        self.setText("JSON" if settings.schema else "Tools and web" if settings.web else "Tools")

    def _add_switch(self, menu: Menu, name: str, tools: Sequence[Tool], *, enabled: bool) -> None:
        settings = self._open.chat.settings
        off = set(settings.tools_off)
        is_used = any(tool.names.isdisjoint(off) for tool in tools)
        off = off | {tool.name for tool in tools} if is_used else off.difference(*(tool.names for tool in tools))
        toggled = replace(settings, tools_off=tuple(sorted(off)))
        menu.add(name, partial(self._open.set_settings, toggled), checked=is_used, enabled=enabled)

    def _add_tools(self, menu: Menu, *, enabled: bool) -> None:
        """The built-in ones, and a submenu for each MCP server."""
        served: dict[str, list[Tool]] = {}
        with self._notices.guard():
            served = {name: [] for name in mcp_config.parse(mcp_config.read())[0]}
        for tool in self._open.tools(
            replace(self._open.chat.settings, tools=True, tools_off=(), web=False, schema="")
        ):
            if not tool.permission:
                self._add_switch(menu, f"    {_NAMES[tool.name]}", [tool], enabled=enabled)
            else:
                served.setdefault(tool.permission.rpartition("/")[0], []).append(tool)
        for server, tools in served.items():
            submenu = menu.submenu(f"    {server}")
            if not tools:
                submenu.add("No Tools Listed Yet…", self._show_settings)
                continue
            self._add_switch(submenu, "Use Its Tools", tools, enabled=enabled)
            submenu.addSeparator()
            for tool in tools:
                self._add_switch(submenu, tool.permission.rpartition("/")[2], [tool], enabled=enabled)

    def _show_menu(self) -> None:
        self._show()
        settings = self._open.chat.settings
        menu = Menu(self)
        on = settings.uses_tools(self._open.has_tools)
        free = not settings.schema
        menu.add(
            "Use Tools",
            lambda: self._open.set_settings(replace(settings, tools=not on)),
            checked=on,
            enabled=free,
        )
        self._add_tools(menu, enabled=on)
        menu.addSeparator()
        menu.add(
            "Web Search and Pages" if self._preferences.searxng else "Web Pages You Link To",
            lambda: self._open.set_settings(replace(settings, web=not settings.web)),
            checked=settings.web and free,
            enabled=free,
        )
        if not self._preferences.searxng:
            menu.add("Set Up Web Search…", self._show_settings)
        menu.add("Tool Settings…", self._show_settings)
        menu.addSeparator()
        menu.add("Answer in JSON…", lambda: self.edit_schema(settings.schema), checked=not free)
        menu.show_at(self)

    def edit_schema(self, text: str) -> None:
        hint = 'A JSON Schema that every reply must fit, such as {"type": "object"}. Leave it empty for free text.'
        dialogs.ask_text(self, "Answer in JSON", hint, text, "Save", self._set_schema)

    def _set_schema(self, text: str) -> None:
        chat = self._open.chat

        def checked(error: Exception | None) -> None:
            if error:
                self._notices.tell(Notice(str(error), ("Edit", lambda: self.edit_schema(text))))
            elif chat is self._open.chat:
                self._notices.clear()
                self._open.set_settings(replace(chat.settings, schema=text.strip()))

        if not text.strip():
            checked(None)
            return
        try:
            Follower(self, self._engine.check_schema(schemas.parse(text)), on_end=checked)
        except AppError as error:
            checked(error)
