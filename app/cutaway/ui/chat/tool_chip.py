"""The composer's Tools chip: what the open chat's model may call, or the schema that it must keep to."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QSize

from cutaway_engine import Engine

from ...errors import AppError
from ...preferences import Preferences
from ...text import schemas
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
        for tool in self._open.tools(replace(settings, tools=True, tools_off=(), web=False, schema="")):
            is_used = tool.names.isdisjoint(settings.tools_off)
            off = {*settings.tools_off, tool.name} if is_used else {*settings.tools_off} - tool.names
            toggled = replace(settings, tools_off=tuple(sorted(off)))
            name = _NAMES.get(tool.name) or tool.permission.replace("/", ": ")
            menu.add(f"    {name}", partial(self._open.set_settings, toggled), checked=is_used, enabled=on)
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
