"""Settings. Each takes effect as it is changed."""

import sys

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QTabWidget, QWidget

from ...answering.services import Services
from ..state.lock import LockRequests
from ..state.model import ModelState
from ..state.presets import Presets
from ..state.serving import Serving
from ..state.speech_model import SpeechModelState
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

    def __init__(
        self,
        parent: QWidget,
        services: Services,
        model: ModelState,
        presets: Presets,
        serving: Serving,
        speech: SpeechModelState,
        lock_requests: LockRequests,
        page: str,
    ) -> None:
        super().__init__(parent)
        self.setObjectName("settings")
        self.setWindowTitle("Settings")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        preferences = services.preferences
        general = QWidget()
        cards = [group(*(control(preferences, name) for name in names)) for names in _GENERAL]
        general.setLayout(column(*cards, None, spacing=12, margins=MARGINS))
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Settings")
        self.models = ModelsPage(preferences)
        self.speech = SpeechPage(preferences, speech)
        self.prompts = PromptsPage(preferences, presets)
        self.tools = ToolsPage(services)
        self.servers = ServersPage(preferences)
        self.api = ApiPage(preferences, model, serving)
        self.privacy = PrivacyPage(preferences)
        self.lock = LockSettings(preferences, lock_requests)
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
        self.resize(theme.scaled(680), theme.scaled(620))
