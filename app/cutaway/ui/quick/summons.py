"""The ways to a quick question from outside the window: the menu bar's icon and, on a Mac, a key."""

import sys
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject, QTimer
from PySide6.QtGui import QGuiApplication, QIcon
from PySide6.QtWidgets import QMenu, QSystemTrayIcon

from ...preferences import Preferences
from ..widgets.theme import icon

_AFTER_LAUNCH_MS = 2000


def _register_key(choice: str, pressed: Callable[[], None]) -> Any:
    """Carbon's hot keys need no Accessibility permission, and see no other key."""
    from quickmachotkey import constants, mask, quickHotKey

    modifiers = [constants.optionKey, *[constants.shiftKey] * (choice == "option-shift")]

    def handler() -> None:  # a plain function, since the library sets attributes on it
        pressed()

    return quickHotKey(virtualKey=constants.kVK_Space, modifierMask=mask(*modifiers))(handler)


class Summons(QObject):
    """Owns the icon and the key. They outlive a window that is closed to lock, and then lead to the lock's page."""

    has_key = sys.platform == "darwin"

    def __init__(self, parent: QObject, ask: Callable[[], None], show_window: Callable[[], None]) -> None:
        super().__init__(parent)
        self._ask = ask
        self._show_window = show_window
        self.tray: QSystemTrayIcon | None = None
        self._menu: QMenu | None = None
        self._key: Any = None

    def follow(self, preferences: Preferences) -> None:
        def apply() -> None:
            self._set_icon(preferences.menu_bar_icon and QSystemTrayIcon.isSystemTrayAvailable())
            self._set_key(preferences.quick_key if self.has_key else "off")

        for name in ("menu_bar_icon", "quick_key"):
            preferences.watch(name, apply)
        QTimer.singleShot(_AFTER_LAUNCH_MS, self, apply)

    def _set_key(self, choice: str) -> None:
        if self._key:
            self._key.unregister()
        self._key = None if choice == "off" else _register_key(choice, self._ask)

    def _set_icon(self, is_shown: bool) -> None:
        if is_shown and self.tray is None:
            glyph = QIcon(icon("chat-circle-dots").pixmap(44, 44))
            glyph.setIsMask(True)  # so that a Mac tints it to suit its menu bar
            self.tray = QSystemTrayIcon(glyph if self.has_key else QGuiApplication.windowIcon(), self)
            self.tray.setToolTip("Cutaway")
            self._menu = QMenu()
            self._menu.addAction("Quick Question").triggered.connect(lambda: self._ask())
            self._menu.addAction("Open Cutaway").triggered.connect(lambda: self._show_window())
            self.tray.setContextMenu(self._menu)
        if self.tray:
            self.tray.setVisible(is_shown)
