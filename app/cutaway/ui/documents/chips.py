"""The open chat's attachments and collections, in the composer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from ...documents.indexing import PASTED
from ...sound.recording import is_recording
from ..state.documents import DocumentsState
from ..state.open_chat import OpenChat
from ..widgets import dialogs
from ..widgets.parts import Button, ElidedLabel, IconButton, Menu, row, tooltip
from ..widgets.theme import font

_CHIP_WIDTH = 210


class Attachments(QWidget):
    """A chip for each file and collection, and the button that adds one."""

    page_asked = Signal()
    offerings_asked = Signal()
    stopping = Signal()  # just before the reading of files is stopped

    def __init__(self, state: DocumentsState, open_chat: OpenChat) -> None:
        super().__init__()
        self._state = state
        self._open = open_chat
        self.button = IconButton("paperclip", "Attach files or a collection", self._show_menu, size=16)
        self.chips: list[Button] = []
        self._shown: object = None
        self.status = ElidedLabel()
        self.stop = Button("Stop", self.stopping.emit, "flat")
        self.stop.clicked.connect(state.stop_attaching)
        self._row = row(self.status, self.stop, spacing=6)
        self._row.setStretch(0, 1)
        self.setLayout(self._row)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        for signal in (state.changed, open_chat.opened, open_chat.settings_changed):
            signal.connect(self._show)
        state.progressed.connect(self._show_progress)
        self.hide()

    def choose_files(self) -> None:
        dialogs.pick(self.button, "Attach files", self._state.attach, "All files (*)")

    def toggle_collection(self, name: str) -> None:
        settings = self._open.chat.settings
        self._open.set_settings(replace(settings, collections=tuple(sorted({*settings.collections} ^ {name}))))

    def _show_menu(self) -> None:
        menu = Menu(self.button)
        menu.add("Attach Files…", self.choose_files)
        menu.add("From an MCP Server…", self.offerings_asked.emit)
        menu.addSeparator()
        for name in self._state.library.names():
            menu.add(
                name, partial(self.toggle_collection, name), checked=name in self._open.chat.settings.collections
            )
        menu.add("Collections…", self.page_asked.emit)
        menu.show_at(self.button)

    def _offer(self, chip: Button, entries: list[tuple[str, Callable[[], None]]]) -> None:
        menu = Menu(self)
        pasted = {file.path for file in self._state.attached() if file.signature.startswith(PASTED)}
        recordings = {file.name: file for file in self._state.attached() if is_recording(file.path)}
        for name, remove in entries[:50]:
            if (file := recordings.get(name)) and file.is_waiting:
                menu.add(f"Transcribe “{name}”", self._state.catch_up)
            elif file:
                menu.add(f"Show the Transcript of “{name}”", partial(self._state.show_transcript, file.path))
            menu.add(f"Remove “{name}” from This Chat", remove)
            if name in pasted:
                menu.add(f"Turn “{name}” Back into Text", partial(self._state.turn_back, name))
        menu.show_at(chip)

    def _add_chip(self, text: str, glyph: str, tip: str, entries: list[tuple[str, Callable[[], None]]]) -> None:
        chip = Button(
            self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, _CHIP_WIDTH - 50),
            kind="chip",
            glyph=glyph,
        )
        chip.setFont(font(12, 500))
        chip.setIconSize(QSize(14, 14))
        chip.setAccessibleName(text)
        chip.setToolTip(tooltip(tip))
        chip.clicked.connect(partial(self._offer, chip, entries))
        self._row.insertWidget(len(self.chips), chip)
        self.chips.append(chip)

    def _show(self) -> None:
        files = self._state.attached()
        names = self._open.chat.settings.collections
        room = max(self.width() // _CHIP_WIDTH, 2)
        if (files, names, room) != self._shown:
            self._shown = (files, names, room)
            while self.chips:
                self._row.removeWidget(chip := self.chips.pop())
                chip.deleteLater()
            entries = [
                (name, "folder-simple", "A collection", partial(self.toggle_collection, name)) for name in names
            ]
            entries += [
                (
                    file.name,
                    "hourglass" if file.is_waiting else "speaker-high" if is_recording(file.path) else "file-text",
                    f"{file.path}\n{file.state if file.is_waiting else file.note}".strip(),
                    partial(self._state.detach, file.path),
                )
                for file in reversed(files)
                if file.parts or file.is_waiting
            ]
            room -= len(entries) > room
            for name, glyph, tip, remove in entries[:room]:
                self._add_chip(name, glyph, tip, [(name, remove)])
            if rest := entries[room:]:
                self._add_chip(f"{len(rest):,} more", "files", "", [(name, remove) for name, _, _, remove in rest])
        self._show_progress()

    def _show_progress(self) -> None:
        progress = self._state.attaching()
        self.status.setText(f"{progress.text}…" if progress else "")
        self.stop.setVisible(bool(self._state.library.reading.get(self._open.chat.id)))
        self.setVisible(bool(self.chips or progress))

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event.size().width() // _CHIP_WIDTH != event.oldSize().width() // _CHIP_WIDTH:
            self._show()
