"""The Privacy page: the offline switch, every request made, and where the data lives."""

from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QBoxLayout, QHeaderView, QTreeWidgetItem, QWidget

from ...locking import STAYS_READABLE
from ...preferences import Preferences
from ...storage import network_log, paths, sqlite
from ...storage.lock import vault
from ..widgets.pages import ListTable
from ..widgets.parts import Button, ElidedLabel, column, group, label, row, tooltip
from ..widgets.theme import font
from .controls import MARGINS, control


def _place(name: str, path: Path, *buttons: Button) -> QBoxLayout:
    title = label(name, 12, 500)
    where = ElidedLabel(12, "secondary")
    title.setFixedWidth(64)
    where.setText(str(path))
    where.setToolTip(tooltip(str(path)))
    folder = path if path.is_dir() else next(parent for parent in path.parents if parent.is_dir())
    show = Button("Show", partial(QDesktopServices.openUrl, QUrl.fromLocalFile(folder)), "flat")
    show.setAccessibleName(f"Show {name}")
    line = row(title, where, *buttons, show)
    line.setStretch(1, 1)
    return line


class PrivacyPage(QWidget):
    """Shows the network log as it grows."""

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self._listed: list[network_log.LoggedRequest] = []
        self.heading = label(size=13, weight=500)
        self.requests = ListTable("Requests", ["When", "Request"], "Every request Cutaway makes is listed here.")
        self.requests.setFont(font(12))
        self.requests.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.requests.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        folders = {"Chats": paths.data_dir(), "Caches": paths.cache_dir(), "Models": paths.models_dir()}
        places = [_place(name, path) for name, path in folders.items()]
        self.remove_buttons = []
        for damaged in sqlite.damaged_files(paths.database_file()):
            remove = Button("Remove", kind="flat")
            remove.clicked.connect(partial(self._remove, damaged, remove))
            self.remove_buttons.append(remove)
            places.append(_place("Damaged", damaged, remove))
        offline = group(control(preferences, "offline"))
        is_open = vault.state() == "off"
        readable = "All of it can be read by any program that you run. The Lock page changes that."
        self.readable = label(
            readable if is_open else f"These stay readable: {STAYS_READABLE}", 12, tone="dim", wrap=True
        )
        where = group(column(label("Where your data lives", 13, 500), *places, self.readable, spacing=2))
        self.setLayout(column(offline, 4, self.heading, self.requests, 4, where, margins=MARGINS))
        self._timer = QTimer(self, interval=1000)
        self._timer.timeout.connect(self._list_requests)
        self._timer.start()
        self._list_requests()

    def _remove(self, file: Path, button: Button) -> None:
        file.unlink(missing_ok=True)
        button.setText("Removed")
        button.setEnabled(False)

    def _list_requests(self) -> None:
        entries = network_log.entries()
        self.heading.setText(f"Requests Cutaway has made: {sum(not entry.blocked for entry in entries) or 'none'}")
        if entries[: len(self._listed)] != self._listed:  # the log has rotated
            self.requests.clear()
        self._listed = entries
        for entry in entries[self.requests.topLevelItemCount() :]:
            what = f"{'Blocked: ' if entry.blocked else ''}{entry.method} {entry.url}"
            item = QTreeWidgetItem([f"{datetime.fromtimestamp(entry.time):%Y-%m-%d %H:%M}", what])
            item.setToolTip(1, tooltip(what))
            self.requests.insertTopLevelItem(0, item)
