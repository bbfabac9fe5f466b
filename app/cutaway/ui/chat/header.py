"""The bar over the transcript: the model, and where it runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from cutaway_engine import format_bytes

from ... import catalogue
from ...teaching import adapters
from ..state.session import Session
from ..widgets.parts import (
    Button,
    ElidedLabel,
    IconButton,
    Menu,
    Switch,
    label,
    mnemonic_safe,
    restyle,
    row,
    tooltip,
)
from ..widgets.theme import font, icon, theme
from .welcome import destination

_NARROW = 560


class Header(QFrame):
    """Names what answers, offers the others, and says whether the chat leaves this machine."""

    library_asked = Signal()
    servers_asked = Signal()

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
        self._lock = label()
        self.place = label(size=12, weight=500, tone="ok")
        self.title = ElidedLabel(13, "secondary")
        self.title.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.title.setAccessibleName("This chat’s title")
        self.confidence = Switch("Confidence")
        self.confidence.setToolTip(tooltip("Tint each token by the probability that the model gave it."))
        items = (
            self.sidebar_button,
            self.model,
            self.badge,
            8,
            self.title,
            8,
            self.confidence,
            12,
            self._lock,
            self.place,
            6,
            self.panel_button,
        )
        line = row(*items, spacing=4, margins=(14, 0, 12, 0))
        line.setStretchFactor(self.title, 1)
        self.setLayout(line)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        for signal in (
            session.model.changed,
            session.open_chat.opened,
            session.open_chat.branch_changed,
            session.open_chat.settings_changed,
            session.chats.changed,
            theme.changed,
        ):
            signal.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        session = self._session
        turn = self._session.turn
        remote = session.chat.settings.server or (turn and turn.chat is session.chat and turn.settings.server)
        info = None if remote else session.model.info
        is_narrow = self.width() < theme.scaled(_NARROW)
        self.title.setText(session.chat.title)
        name = self.model.fontMetrics().elidedText(
            session.open_chat.answerer, Qt.TextElideMode.ElideMiddle, theme.scaled(120 if is_narrow else 200)
        )
        self.model.setText(f"\u202a{mnemonic_safe(name)} \u202c")
        self.badge.setVisible(info is not None and not is_narrow)
        if info:
            adapter = session.model.adapter_for(session.chat.settings)
            self.badge.setText(
                (f"{info.bits}-bit" if info.bits else "Full")
                + ("" if info.has_template else " · Base model")
                + (f" · {adapter.name[:18]}" if adapter else "")
            )
        self.confidence.setVisible(not (remote or is_narrow))  # the View menu has it too
        glyph, tone = ("arrow-square-out-bold", "error") if remote else ("lock-simple-fill", "ok")
        self._lock.setPixmap(icon(glyph, tone).pixmap(QSize(13, 13), self.devicePixelRatio()))
        restyle(self.place, "tone", tone)
        local = "Private" if session.chat.private else "Offline" if session.preferences.offline else "On device"
        self.place.setText("Leaves this machine" if remote else local)
        self.place.setToolTip(tooltip(destination(session)))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh()

    def choose_model(self, anchor: QWidget) -> None:
        session = self._session
        menu = Menu(self)
        model = session.model
        settings = session.chat.settings
        for choice in model.choices():
            text = catalogue.display_name(choice)
            if not model.is_downloaded(choice):
                entry = catalogue.find(choice)
                text += f"  (download {format_bytes(entry.download_gb * 1e9)})" if entry else "  (download)"
            menu.add(
                text,
                partial(session.open_chat.use_model, choice),
                checked=choice == model.options.model and not settings.server,
            )
        menu.addSeparator()
        for name in adapters.for_model(model.options.model):
            chosen = replace(settings, server="", adapter="" if name == settings.adapter else name)
            menu.add(
                f"With the Adapter “{name}”",
                partial(session.open_chat.set_settings, chosen),
                checked=name == settings.adapter,
            )
        menu.addSeparator()
        for name in sorted(session.preferences.servers):
            use = partial(session.open_chat.set_settings, replace(settings, server=name))
            menu.add(f"{name}  (leaves this machine)", use, checked=name == settings.server)
        menu.addSeparator()
        menu.add("Model Library…", self.library_asked.emit)
        menu.add("Other Servers…", self.servers_asked.emit)
        menu.show_at(anchor)
