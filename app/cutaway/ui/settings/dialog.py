"""Settings. Each takes effect as it is changed."""

import sys

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QTabWidget, QWidget

from ..state.session import Session
from ..widgets.parts import Button, column, group, row
from ..widgets.theme import theme
from ..widgets.zoom import follow_zoom
from .api import ApiPage
from .controls import MARGINS, control
from .lock import LockSettings
from .models import ModelsPage
from .privacy import PrivacyPage
from .prompts import PromptsPage
from .servers import ServersPage
from .speech import SpeechPage
from .tools import ToolsPage

_GENERAL = (
    ("appearance", "menu_bar_icon", *["quick_key"] * (sys.platform == "darwin")),
    ("read_ahead", "auto_titles", "recall", "recall_all_chats"),
    ("scan_language",),
)


class SettingsDialog(QDialog):
    """The pages, as tabs."""

    def __init__(self, parent: QWidget, session: Session, page: str) -> None:
        super().__init__(parent)
        self.setObjectName("settings")
        self.setWindowTitle("Settings")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        preferences = session.preferences
        general = QWidget()
        cards = [group(*(control(preferences, name) for name in names)) for names in _GENERAL]
        general.setLayout(column(*cards, None, spacing=12, margins=MARGINS))
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Settings")
        self.models = ModelsPage(preferences)
        self.speech = SpeechPage(preferences, session.speech)
        self.prompts = PromptsPage(preferences, session.open_chat.presets)
        self.tools = ToolsPage(preferences, session.mcp)
        self.servers = ServersPage(preferences)
        self.api = ApiPage(preferences, session.model, session.serving)
        self.privacy = PrivacyPage(preferences)
        self.lock = LockSettings(preferences, session.lock_requests)
        pages = {
            "General": general,
            "Models": self.models,
            "Speech": self.speech,
            "Prompts": self.prompts,
            "Tools": self.tools,
            "Servers": self.servers,
            "API": self.api,
            "Privacy": self.privacy,
            "Lock": self.lock,
        }
        for name, widget in pages.items():
            self.tabs.addTab(widget, name)
        self.tabs.setCurrentWidget(pages[page])
        self.setLayout(
            column(self.tabs, row(None, Button("Done", self.accept, "primary")), margins=(20, 16, 20, 16))
        )
        follow_zoom(self)
        self.resize(theme.scaled(680), theme.scaled(700))

    def accept(self) -> None:
        if self.tools.mcp.save_edits():
            super().accept()
        else:
            self.tabs.setCurrentWidget(self.tools)
