"""The Privacy page: the offline switch, every request made, and where the data lives."""

from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QBoxLayout, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from ...chats import database
from ...storage import network_log, paths
from ..state.session import Session
from ..widgets.parts import Button, ElidedLabel, column, label, row, switch, tooltip
from ..widgets.theme import font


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
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.heading = label(size=13, weight=500)
        self.requests = QTreeWidget()
        self.requests.setAccessibleName("Requests")
        self.requests.setRootIsDecorated(False)
        self.requests.setHeaderLabels(["When", "Request"])
        self.requests.setFont(font(12))
        self.requests.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.requests.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        folders = {"Chats": paths.data_dir(), "Caches": paths.cache_dir(), "Models": paths.models_dir()}
        places = [_place(name, path) for name, path in folders.items()]
        self.remove_buttons = []
        for damaged in database.damaged_files(paths.database_file()):
            remove = Button("Remove", kind="flat")
            remove.clicked.connect(partial(self._remove, damaged, remove))
            self.remove_buttons.append(remove)
            places.append(_place("Damaged", damaged, remove))
        hint = "Blocks every request. Cutaway reaches only the Hub and the servers that you name, and has no telemetry."
        offline = switch("Work offline", hint, session.preferences.offline, self._set_offline)
        where = column(label("Where your data lives", 13, 500), *places, spacing=2)
        self.setLayout(column(offline, 4, self.heading, self.requests, 4, where, margins=(4, 24, 4, 0)))
        self._timer = QTimer(self, interval=1000)
        self._timer.timeout.connect(self._list_requests)
        self._timer.start()
        self._list_requests()

    def _set_offline(self, offline: bool) -> None:
        self._session.preferences.offline = offline
        if offline and self._session.model.phase == "downloading":
            self._session.model.cancel()

    def _remove(self, file: Path, button: Button) -> None:
        file.unlink(missing_ok=True)
        button.setText("Removed")
        button.setEnabled(False)

    def _list_requests(self) -> None:
        entries = network_log.entries()
        self.heading.setText(f"Requests Cutaway has made: {sum(not entry.blocked for entry in entries) or 'none'}")
        for entry in entries[self.requests.topLevelItemCount() :]:
            what = f"{'Blocked: ' * entry.blocked}{entry.method} {entry.url}"
            item = QTreeWidgetItem([f"{datetime.fromtimestamp(entry.time):%Y-%m-%d %H:%M}", what])
            item.setToolTip(1, tooltip(what))
            self.requests.insertTopLevelItem(0, item)
