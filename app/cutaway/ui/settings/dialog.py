"""Settings. Each takes effect as it is changed."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QTabWidget, QWidget

from ..state.serving import Serving
from ..state.session import Session
from ..widgets.parts import Button, Chips, column, label, row, switch
from ..widgets.theme import theme
from .privacy import PrivacyPage
from .servers import ServersPage
from .tools import ToolsPage


class SettingsDialog(QDialog):
    def __init__(self, parent: QWidget, session: Session, serving: Serving, page: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("Settings")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session = session
        preferences = session.preferences
        general = QWidget()
        general.setLayout(
            column(
                self._choice(
                    "Appearance", "appearance", {"system": "System", "light": "Light", "dark": "Dark"}, theme.apply
                ),
                self._choice("Cache", "kv_bits", {0: "Full", 8: "8-bit", 4: "4-bit"}, lambda _: self._reload()),
                label(
                    "An 8-bit cache takes about half the memory and loses little. A 4-bit one loses more.",
                    12,
                    tone="dim",
                    wrap=True,
                ),
                self._choice(
                    "Unload an idle model",
                    "unload_minutes",
                    {5: "5 min", 30: "30 min", 0: "Never"},
                    lambda _: session.note_activity(),
                ),
                switch(
                    "Read ahead",
                    "The engine reads the chat and your draft while you type, so replies start sooner. "
                    "It rests in Low Power Mode.",
                    preferences.read_ahead,
                    partial(setattr, preferences, "read_ahead"),
                ),
                switch(
                    "Name chats automatically",
                    "The model writes a title when it has nothing else to do.",
                    preferences.auto_titles,
                    partial(setattr, preferences, "auto_titles"),
                ),
                None,
                spacing=14,
                margins=(4, 24, 4, 0),
            )
        )
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Settings")
        self.tools = ToolsPage(session)
        self.servers = ServersPage(session, serving)
        self.privacy = PrivacyPage(session)
        pages = {"General": general, "Tools": self.tools, "Servers": self.servers, "Privacy": self.privacy}
        for name, widget in pages.items():
            self.tabs.addTab(widget, name)
        self.tabs.setCurrentWidget(pages[page])
        self.setLayout(
            column(self.tabs, row(None, Button("Done", self.accept, "primary")), margins=(20, 16, 20, 16))
        )
        self.resize(580, 520)

    def _reload(self) -> None:
        if self._session.model.takes_requests:
            self._session.model.load()

    def _choice(self, name: str, field: str, options: dict[Any, str], changed: Callable[[Any], object]) -> Chips:
        def choose(value: object) -> None:
            setattr(self._session.preferences, field, value)
            changed(value)

        chips = Chips(name, options, choose)
        chips.choose(getattr(self._session.preferences, field))
        return chips
