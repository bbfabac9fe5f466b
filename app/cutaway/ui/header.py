"""The bar over the transcript: the model, and where it runs."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QFrame, QWidget

from cutaway_engine.units import format_bytes

from .. import catalogue
from .session import Session
from .theme import font, icon, theme
from .widgets import Button, IconButton, Menu, Switch, label, mnemonic_safe, row, tooltip


class Header(QFrame):
    library_asked = Signal()

    def __init__(self, session: Session, show_sidebar: Callable[[], None], show_panel: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("header")
        self.setFixedHeight(53)
        self._session = session
        self.sidebar_button = IconButton("msc.layout-sidebar-left-off", "Show the sidebar", show_sidebar)
        self.panel_button = IconButton("msc.layout-sidebar-right-off", "Show the engine panel", show_panel)
        self.model: Button = Button("Choose a model", lambda: self.choose_model(self.model), "flat", "caret-down")
        self.model.setLayoutDirection(Qt.LayoutDirection.RightToLeft)
        self.model.setIconSize(QSize(12, 12))
        self.model.setFont(font(14, 600))
        self.badge = label(size=11, weight=500, tone="badge")
        self.badge.setFixedHeight(19)
        self._lock, self.place = label(), label(size=12, weight=500, tone="ok")
        self.place.setToolTip(tooltip("The model runs on this machine, and nothing you type leaves it."))
        self.confidence = Switch("Confidence")
        self.confidence.setToolTip(tooltip("Tint each token by the probability that the model gave it."))
        items = (
            self.sidebar_button,
            self.model,
            self.badge,
            None,
            self.confidence,
            12,
            self._lock,
            self.place,
            6,
            self.panel_button,
        )
        self.setLayout(row(*items, spacing=4, margins=(14, 0, 12, 0)))
        for signal in (session.model.changed, session.opened, theme.changed):
            signal.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        session, info = self._session, self._session.model.info
        name = self.model.fontMetrics().elidedText(session.model.name, Qt.TextElideMode.ElideMiddle, 200)
        self.model.setText(f"\u202a{mnemonic_safe(name)} \u202c")
        self.badge.setVisible(info is not None)
        if info:
            self.badge.setText(
                (f"{info.bits}-bit" if info.bits else "Full") + ("" if info.has_template else " · Base model")
            )
        self._lock.setPixmap(icon("lock-simple-fill", "ok").pixmap(QSize(13, 13), self.devicePixelRatio()))
        self.place.setText(
            "Private" if session.chat.private else "Offline" if session.preferences.offline else "On device"
        )

    def choose_model(self, anchor: QWidget) -> None:
        model, menu = self._session.model, Menu(self)
        for choice in model.choices():
            text = catalogue.display_name(choice)
            if not model.is_downloaded(choice):
                entry = catalogue.find(choice)
                text += f"  (download {format_bytes(entry.download_gb * 1e9)})" if entry else "  (download)"
            menu.add(text, partial(model.choose, choice), checked=choice == model.options.model)
        menu.addSeparator()
        menu.add("Model Library…", self.library_asked.emit)
        menu.show_at(anchor)
