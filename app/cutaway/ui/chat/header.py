"""The bar over the transcript: the model, and where it runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from cutaway_engine import format_bytes

from ... import catalogue
from ...preferences import Preferences
from ...teaching import adapters
from ..state.chat_list import ChatList
from ..state.model import ModelState
from ..state.open_chat import OpenChat
from ..state.turns import Turns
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
    project_asked = Signal()

    def __init__(
        self,
        open_chat: OpenChat,
        model: ModelState,
        turns: Turns,
        chats: ChatList,
        preferences: Preferences,
        show_sidebar: Callable[[], None],
        show_panel: Callable[[], None],
    ) -> None:
        super().__init__()
        self.setObjectName("header")
        self.setFixedHeight(53)
        self._open = open_chat
        self._model = model
        self._turns = turns
        self._preferences = preferences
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
        self.project = Button("Open this chat’s project", self.project_asked.emit, "flat", "folder-simple")
        self.project.setFont(font(12, 500))
        self.confidence = Switch("Confidence")
        self.confidence.setToolTip(tooltip("Tint each token by the probability that the model gave it."))
        items = (
            self.sidebar_button,
            self.model,
            self.badge,
            4,
            self.project,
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
            model.changed,
            open_chat.opened,
            open_chat.branch_changed,
            open_chat.settings_changed,
            chats.changed,
            theme.changed,
        ):
            signal.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        turn = self._turns.shown
        remote = self._open.chat.settings.server or (turn and turn.settings.server)
        info = None if remote else self._open.loaded
        is_narrow = self.width() < theme.scaled(_NARROW)
        chat = self._open.chat
        self.title.setText(chat.title)
        self.project.setVisible(bool(chat.project and chat.nodes))
        project = self.project.fontMetrics().elidedText(
            chat.project.name, Qt.TextElideMode.ElideRight, theme.scaled(90)
        )
        self.project.setText(mnemonic_safe(project))
        self.project.set_compact(self.width() < theme.scaled(_NARROW + 120))
        name = self.model.fontMetrics().elidedText(
            self._open.answerer, Qt.TextElideMode.ElideMiddle, theme.scaled(120 if is_narrow else 200)
        )
        self.model.setText(f"\u202a{mnemonic_safe(name)} \u202c")
        self.badge.setVisible(info is not None and not is_narrow)
        if info:
            adapter = self._model.adapter_for(self._open.chat.settings)
            self.badge.setText(
                (f"{info.bits}-bit" if info.bits else "Full")
                + ("" if info.has_template else " · Base model")
                + (f" · {adapter.name[:18]}" if adapter else "")
            )
        self.confidence.setVisible(not (remote or is_narrow))  # the View menu has it too
        glyph, tone = ("arrow-square-out-bold", "error") if remote else ("lock-simple-fill", "ok")
        self._lock.setPixmap(icon(glyph, tone).pixmap(QSize(13, 13), self.devicePixelRatio()))
        restyle(self.place, "tone", tone)
        local = "Private" if self._open.chat.private else "Offline" if self._preferences.offline else "On device"
        self.place.setText("Leaves this machine" if remote else local)
        self.place.setToolTip(tooltip(destination(self._open, self._preferences)))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh()

    def choose_model(self, anchor: QWidget) -> None:
        menu = Menu(self)
        model = self._model
        settings = self._open.chat.settings
        own = self._open.model
        can_be_had = model.is_downloaded(own) or not Path(own).is_absolute()  # a lost folder has no download
        for choice in dict.fromkeys([*[own] * can_be_had, *model.choices()]):
            text = catalogue.display_name(choice)
            if not model.is_downloaded(choice):
                entry = catalogue.find(choice)
                text += f"  (download {format_bytes(entry.download_gb * 1e9)})" if entry else "  (download)"
            menu.add(
                text,
                partial(self._open.use_model, choice),
                checked=choice == own and not settings.server,
            )
        menu.addSeparator()
        for name in adapters.for_model(own):
            chosen = replace(settings, server="", adapter="" if name == settings.adapter else name)
            menu.add(
                f"With the Adapter “{name}”",
                partial(self._open.set_settings, chosen),
                checked=name == settings.adapter,
            )
        menu.addSeparator()
        for name in sorted(self._preferences.servers):
            use = partial(self._open.set_settings, replace(settings, server=name))
            menu.add(f"{name}  (leaves this machine)", use, checked=name == settings.server)
        menu.addSeparator()
        menu.add("Model Library…", self.library_asked.emit)
        menu.add("Other Servers…", self.servers_asked.emit)
        menu.show_at(anchor)
