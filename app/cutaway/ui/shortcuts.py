"""The sheet that lists every keyboard shortcut."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QMenuBar, QScrollArea, QWidget

from .widgets import dialogs
from .widgets.parts import column, frame, label, row, shortcut_text
from .widgets.theme import theme

_WIDTH = 680
_OTHER_KEYS = {
    "Message box": {"Return": "Send", "Shift+Return": "New line", "Up": "Edit the last question", "Esc": "Stop"},
    "Conversation": {
        "Up": "Earlier message",
        "Down": "Later message",
        "Left": "Earlier version",
        "Right": "Later version",
        "Shift+Left": "Scroll to the left",
        "Shift+Right": "Scroll to the right",
        "Space": "Fold or unfold",
        "Return": "Open the message’s menu",
    },
    "Sidebar": {"Space": "Fold or unfold", "Backspace": "Delete what is selected"},
}


def _keys_in(menu: QMenu) -> dict[str, str]:
    submenus = {submenu.menuAction(): submenu for submenu in menu.findChildren(QMenu)}
    found: dict[str, str] = {}
    for entry in menu.actions():
        if entry in submenus:
            found |= _keys_in(submenus[entry])
        elif entry.shortcuts():
            found[entry.shortcut().toString()] = entry.text().rstrip("…")
    return found


def shortcuts(bar: QMenuBar) -> dict[str, dict[str, str]]:
    """By group, what each key does. Read from the menus, so that none is left out."""
    menus = bar.findChildren(QMenu, options=Qt.FindChildOption.FindDirectChildrenOnly)
    return {menu.title(): keys for menu in menus if (keys := _keys_in(menu))} | _OTHER_KEYS


def _group(title: str, keys: dict[str, str]) -> QWidget:
    lines = [row(label(text), None, label(shortcut_text(key), 12, 500, "badge")) for key, text in keys.items()]
    return frame("card", column(label(title, 12, 600, "dim"), *lines, spacing=6, margins=(14, 12, 12, 12)))


def show_shortcuts(bar: QMenuBar) -> None:
    window = bar.window()
    sides = [column(spacing=10) for _ in range(2 if window.width() >= theme.scaled(_WIDTH) else 1)]
    lines = [0] * len(sides)
    for title, keys in shortcuts(bar).items():
        shortest = lines.index(min(lines))
        lines[shortest] += len(keys) + 2
        sides[shortest].addWidget(_group(title, keys))
    for side in sides:
        side.addStretch(1)
    scroll = QScrollArea(widgetResizable=True)
    scroll.setAccessibleName("Keyboard shortcuts")
    scroll.setWidget(frame("", row(*sides, spacing=10)))
    sheet = dialogs.Sheet(window, "Keyboard shortcuts", scroll, accept="Done", only_informs=True)
    sheet.resize(min(theme.scaled(_WIDTH), window.width()), window.height() - 60)
    scroll.setFocus()
    sheet.open()
