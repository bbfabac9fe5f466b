"""Settings. Each takes effect as it is changed."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QTabWidget, QWidget

from ..state.serving import Serving
from ..state.session import Session
from ..widgets.parts import Button, column, row
from ..widgets.theme import theme
from ..widgets.zoom import follow_zoom
from .api import ApiPage
from .controls import control
from .models import ModelsPage
from .privacy import PrivacyPage
from .prompts import PromptsPage
from .servers import ServersPage
from .tools import ToolsPage

_GENERAL = ("appearance", "read_ahead", "auto_titles", "recall", "recall_all_chats")


class SettingsDialog(QDialog):
    """The pages, as tabs."""

    def __init__(self, parent: QWidget, session: Session, serving: Serving, page: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("Settings")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        general = QWidget()
        controls = [control(session.preferences, name) for name in _GENERAL]
        general.setLayout(column(*controls, None, spacing=14, margins=(4, 24, 4, 0)))
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Settings")
        self.models = ModelsPage(session)
        self.prompts = PromptsPage(session)
        self.tools = ToolsPage(session)
        self.servers = ServersPage(session)
        self.api = ApiPage(session, serving)
        self.privacy = PrivacyPage(session)
        pages = {
            "General": general,
            "Models": self.models,
            "Prompts": self.prompts,
            "Tools": self.tools,
            "Servers": self.servers,
            "API": self.api,
            "Privacy": self.privacy,
        }
        for name, widget in pages.items():
            self.tabs.addTab(widget, name)
        self.tabs.setCurrentWidget(pages[page])
        self.setLayout(
            column(self.tabs, row(None, Button("Done", self.accept, "primary")), margins=(20, 16, 20, 16))
        )
        follow_zoom(self)
        self.resize(theme.scaled(580), theme.scaled(600))
