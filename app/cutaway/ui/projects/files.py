"""A project's files and collections, each with how its chats get it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QFrame, QWidget

from ...chats.project import NO_PROJECT, Project
from ...documents.index import File
from ...sound.recording import is_recording
from ..state.documents import DocumentsState
from ..state.project_head import Head, ProjectHead
from ..state.projects import Projects
from ..widgets import dialogs
from ..widgets.parts import Button, ElidedLabel, IconButton, Menu, column, label, row, tooltip

_FIRST_SHOWN = 8
_MOST_SHOWN = 300


def _line(name: str, state: str, tip: str, remove: Callable[[], None], *buttons: QWidget) -> QWidget:
    title = ElidedLabel(13, "")
    title.setText(name)
    line = QWidget()
    line.setToolTip(tooltip(tip))
    box = row(title, label(state, 12, tone="dim"), *buttons, IconButton("x", f"Remove {name}", remove, size=12))
    box.setStretch(0, 1)
    line.setLayout(box)
    return line


class ProjectFiles(QFrame):
    """A card of them, with the button that adds one."""

    def __init__(
        self, projects: Projects, documents: DocumentsState, head: ProjectHead, change: Callable[[Project], None]
    ) -> None:
        super().__init__()
        self.setObjectName("card")
        self._projects = projects
        self._documents = documents
        self._head = head
        self._change = change
        self._project = NO_PROJECT
        self._shows_all = False
        self._shown: object = None
        self._resting = ""  # what the status line says while nothing is being read
        self.lines = column(spacing=2)
        self.status = label(size=12, tone="secondary", wrap=True)
        self.add: Button = Button("Add…", lambda: self._offer().show_at(self.add))
        self.add.setAccessibleName("Add files to the project")
        self._stop = Button("Stop", lambda: documents.stop_adding_to(self._project.id), "flat")
        self._more = Button("Show All", self._show_all, "flat")
        foot = row(self.status, self._more, self._stop, self.add)
        foot.setStretch(0, 1)
        self.setLayout(column(self.lines, foot, spacing=4, margins=(12, 8, 8, 8)))
        for signal in (documents.changed, head.changed):
            signal.connect(self._refresh)
        documents.progressed.connect(self._show_progress)

    def present(self, project: Project) -> None:
        self._shows_all &= project.id == self._project.id
        self._project = project
        self._refresh()

    def _show_all(self) -> None:
        self._shows_all = True
        self._refresh()

    def _offer(self) -> Menu:
        add = partial(self._documents.add_to_project, self._project)
        menu = Menu(self)
        menu.add("Files…", lambda: dialogs.pick(self, "Add files to the project", add, "All files (*)"))
        menu.add("A Folder…", lambda: dialogs.pick(self, "Add a folder’s files to the project", add))
        if names := self._documents.library.names():
            collections = menu.submenu("A Collection")
            for name in names:
                collections.add(name, partial(self._toggle, name), checked=name in self._project.collections)
        return menu

    def _toggle(self, collection: str) -> None:
        project = self._project
        self._change(replace(project, collections=tuple(sorted({*project.collections} ^ {collection}))))

    def confirm_removal(self, file: File) -> None:
        remove = partial(self._projects.remove_file, self._project, file.path)
        text = "Earlier replies keep the passages that they were given, unless you erase those too. Your own file stays."
        erase = Button("Erase from Its Chats Too")
        sheet = dialogs.Sheet(self, f"Remove “{file.name}”?", label(text, wrap=True), accept="Remove", extra=erase)
        sheet.accepted.connect(lambda: remove())
        erase.clicked.connect(sheet.reject)
        erase.clicked.connect(lambda: remove(from_chats_too=True))
        sheet.open()

    @staticmethod
    def _state_of(file: File, head: Head | None) -> str:
        if file.is_waiting:
            return file.state
        if not file.parts:
            return "Could not be read"
        if not head:
            return ""
        return "Whole, in every chat" if file.path in head.whole else "Too long to fit, so it is searched"

    def _buttons_for(self, file: File) -> list[QWidget]:
        if file.is_waiting:
            return [IconButton("hourglass", f"Transcribe {file.name}", self._documents.catch_up, size=12)]
        show = partial(self._documents.show_transcript, file.path)
        is_heard = file.parts and is_recording(file.path)
        return (
            [IconButton("speaker-high", f"Show the transcript of {file.name}", show, size=12)] if is_heard else []
        )

    def _refresh(self) -> None:
        project = self._project
        head = self._head.current if project else None
        files = {file: self._state_of(file, head) for file in self._projects.files(project)}
        collections = [name for name in project.collections if name in self._documents.library.names()]
        most = _MOST_SHOWN if self._shows_all else _FIRST_SHOWN
        if (files, collections, most) != self._shown:
            self._shown = (files, collections, most)
            while item := self.lines.takeAt(0):
                if widget := item.widget():
                    widget.hide()
                    widget.deleteLater()
            for name in collections:
                self.lines.addWidget(_line(name, "A collection, for new chats", name, partial(self._toggle, name)))
            for file, state in list(files.items())[:most]:
                tip = f"{file.path}\n{file.note}".strip()
                self.lines.addWidget(
                    _line(file.name, state, tip, partial(self.confirm_removal, file), *self._buttons_for(file))
                )
        self._more.setVisible(len(files) > most and not self._shows_all)
        self._resting = (
            "" if files or collections else "Add what every chat here should know, or drop it on this page."
        )
        if len(files) > most:
            self._resting = f"And {len(files) - most:,} more."
        self._show_progress()

    def _show_progress(self) -> None:
        progress = self._documents.attaching(self._project.id) if self._project else None
        self.status.setText(f"{progress.text}…" if progress else self._resting)
        self._stop.setVisible(bool(self._documents.library.reading.get(self._project.id)))
