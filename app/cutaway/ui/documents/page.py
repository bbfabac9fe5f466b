"""The Documents page: collections, their folders and problems, and the embedding model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, QTimer
from PySide6.QtWidgets import QLineEdit, QProgressBar, QTreeWidgetItem, QWidget

from cutaway_engine import model_id

from ...chats.project import NO_PROJECT
from ...documents.index import File, Index, contents
from ...errors import AppError
from ...preferences import DEFAULT_EMBEDDER, Preferences
from ...sound.recording import is_recording
from ...text import terms
from ..state import recordings
from ..state.documents import DOWNLOAD, DocumentsState
from ..state.notices import Notice, Notices
from ..state.open_chat import OpenChat
from ..widgets import dialogs
from ..widgets.banner import Banner
from ..widgets.pages import EmptyPage, ListTable, page_header
from ..widgets.parts import (
    Button,
    ElidedLabel,
    Split,
    centred,
    column,
    fit_rows,
    frame,
    label,
    plain_list,
    restyle,
    row,
    tooltip,
)
from ..widgets.theme import font

_MOST_LISTED = 2000


class DocumentsPage(QWidget):
    """The list of collections, beside the selected one."""

    def __init__(
        self,
        state: DocumentsState,
        open_chat: OpenChat,
        preferences: Preferences,
        notices: Notices,
        leave: Callable[[], None],
    ) -> None:
        super().__init__()
        self._state = state
        self._open = open_chat
        self._preferences = preferences
        self._notices = notices
        self._leave = leave
        self.names = plain_list("Collections")
        self.roots = plain_list("Folders")
        self.title = ElidedLabel(20, "")
        self.summary = label(tone="secondary", wrap=True)
        self.title.setFont(font(20, 600))
        self._bar = QProgressBar(textVisible=False, maximum=1000)
        self._bar.setAccessibleName("Indexing")
        self.search = QLineEdit(placeholderText="Search file names and text")
        self.search.setAccessibleName("Search this collection")
        self.search.setClearButtonEnabled(True)
        self.files = ListTable("Files", ["File", "Status"], "No files found.")
        self.files.setWordWrap(True)
        self.files.setColumnWidth(0, 200)
        self.files.setMinimumHeight(180)
        self._listed: list[tuple[str, str, str]] = []
        self._typing = QTimer(self, singleShot=True, interval=200)
        self._typing.timeout.connect(self._show)
        self.search.textChanged.connect(lambda: self._typing.start())
        self.embedder = Banner(closable=False)
        self._stop = Button("Stop", lambda: state.stop_reading(self._chosen))
        self._take_out = Button("Remove Folder", self._remove_root)
        self.recordings = Banner(closable=False)
        self._question: Notice | None = None  # about the recordings that wait
        self.transcript = Button("Transcript", self._show_transcript)
        self._detail = QWidget()
        self._detail.setLayout(
            parts := column(
                row(
                    Button("Start a Chat", self._chat, "primary"),
                    None,
                    Button("Rename…", self._rename),
                    Button("Remove…", self._confirm_removal),
                ),
                8,
                label("Folders", 13, 500),
                frame("card", column(self.roots, margins=(4, 4, 4, 4))),
                row(Button("Add Folder…", lambda: self._choose(self._chosen)), self._take_out, None, self._stop),
                8,
                row(self.search, self.transcript),
                self.files,
            )
        )
        parts.setStretchFactor(self.files, 1)
        holder = QWidget()
        other = row(None, Button("Use Another Embedding Model…", self._ask_embedder, "flat"))
        self._searching = frame("", column(self.embedder, other))
        self._column = column(self.title, self.summary, self._bar, self.recordings, 4, self._detail, 4)
        self._column.setStretchFactor(self._detail, 1)
        holder.setLayout(self._column)
        new = Button("New Collection…", lambda: self._choose(""), glyph="plus")
        side = frame("list", column(new, self.names, margins=(12, 14, 12, 12)))
        body = QWidget()
        body.setLayout(centred(holder, 640, (24, 20, 24, 12)))
        self._filled = Split(side, 200, body)
        self.empty = EmptyPage(
            "folder-simple",
            "Chat with your documents",
            "Choose a folder, and any chat can answer from the files in it and show you its sources. "
            "Cutaway keeps up as the files change.",
            Button("Choose a Folder…", lambda: self._choose(""), "primary"),
        )
        self._empty_column = column(self.empty)
        self._empty_column.setStretch(0, 1)
        self._unfilled = frame("", centred(frame("", self._empty_column), 640, (24, 20, 24, 12)))
        self.setLayout(column(page_header("Documents", leave), self._unfilled, self._filled, spacing=0))
        self.names.currentRowChanged.connect(self._show)
        self.roots.currentRowChanged.connect(lambda place: self._take_out.setEnabled(place >= 0))
        self.files.currentItemChanged.connect(self._offer_transcript)
        self.files.itemActivated.connect(self._show_transcript)
        state.speech.changed.connect(self._show)
        state.changed.connect(self._list)
        state.progressed.connect(self._show_progress)
        self._contents = ""

    @property
    def _chosen(self) -> str:
        return self.names.currentItem().text() if self.names.currentRow() >= 0 else ""

    def enter(self) -> None:
        self._state.refresh_all()
        self._list()
        (self.names if self._chosen else self.empty).setFocus()

    def _list(self, chosen: str = "") -> None:
        chosen = chosen or self._chosen
        names = self._state.library.names()
        with QSignalBlocker(self.names):
            self.names.clear()
            self.names.addItems(names)
            self.names.setCurrentRow(names.index(chosen) if chosen in names else 0)
        self._show()

    def _choose(self, name: str) -> None:
        def named(folder: Path, name: str) -> None:
            self._state.add(name, [folder])
            self._list(name)

        def chosen(folders: list[Path]) -> None:
            if name:
                named(folders[0], name)
            else:
                dialogs.ask_line(
                    self, "Name this collection", folders[0].name, lambda text: named(folders[0], text)
                )

        dialogs.pick(self, "Choose a folder of documents", chosen)

    def _chat(self) -> None:
        name = self._chosen
        self._open.new(NO_PROJECT)
        self._open.set_settings(replace(self._open.chat.settings, collections=(name,)))
        self._leave()

    def _remove_root(self) -> None:
        with self._notices.guard():
            self._state.library.remove_root(self._chosen, Path(self.roots.currentItem().text()))
        self._state.refresh(self._chosen)
        self._show()

    def _confirm_removal(self) -> None:
        name = self._chosen
        sheet = dialogs.Sheet(
            self,
            f"Remove “{name}”?",
            label("Its index is erased. Your files stay as they are."),
            accept="Remove",
            destroys=True,
        )
        sheet.accepted.connect(lambda: self._state.library.remove_collection(name))
        sheet.accepted.connect(lambda: self._list())
        sheet.open()

    def _ask_embedder(self) -> None:
        title = "Embedding model (a BERT model’s Hugging Face id, or its folder)"
        dialogs.ask_line(
            self,
            title,
            self._preferences.embedder,
            lambda text: self._state.use_embedder(model_id(text)),
        )

    def _rename(self) -> None:
        name = self._chosen

        def rename(new_name: str) -> None:
            self._state.rename(name, new_name)
            self._list(new_name)

        dialogs.ask_line(self, "Rename collection", name, rename)

    @property
    def _recording(self) -> str:
        """The path of the selected one, if it has been transcribed."""
        place = self.files.currentIndex().row()
        path = self._listed[place][2] if 0 <= place < len(self._listed) else ""
        return path if is_recording(path) else ""

    def _offer_transcript(self) -> None:
        self.transcript.setVisible(any(is_recording(path) for _, _, path in self._listed))
        self.transcript.setEnabled(bool(self._recording))

    def _show_transcript(self) -> None:
        with self._notices.guard():
            if self._recording:
                self._state.transcript_asked.emit(self._state.library.collection(self._chosen), self._recording)

    def _lines(self, index: Index, files: Sequence[File]) -> list[tuple[str, str, str]]:
        """Each file's name, state and path, those with a problem first. A search keeps some, and adds passages."""
        query = self.search.text().strip()
        named = sorted(
            (file for file in files if terms.fold(query) in terms.fold(file.name)), key=lambda file: not file.note
        )
        hits = [source for _, source in index.search(query, None, 30)] if query else []
        return [(file.name, file.state, file.path if file.parts else "") for file in named] + [
            (source.name, f"{source.location}: {terms.snippet(source.text, query)}", source.path) for source in hits
        ]

    def _show(self) -> None:
        name = self._chosen
        listed = []
        self._question = None
        roots = []
        if name:
            try:
                index = self._state.library.collection(name)
                files = index.files()
                roots = index.fact("roots", [])
                listed = self._lines(index, files)
                self._question = recordings.question(index, self._state.speech, lambda: self._state.refresh(name))
                self._contents = f"{contents(files)}."
            except AppError as error:
                self._contents = str(error)
        self.title.setText(name)
        self._unfilled.setVisible(not name)
        # Attachments and recall use the embedding model too, so it is offered with no collection.
        if (home := self._column if name else self._empty_column).indexOf(self._searching) < 0:
            home.addWidget(self._searching)
            self._searching.show()
        self._filled.setVisible(bool(name))
        if roots != [self.roots.item(place).text() for place in range(self.roots.count())]:
            self.roots.clear()
            self.roots.addItems(roots)
        fit_rows(self.roots, 4)
        self._take_out.setEnabled(self.roots.currentRow() >= 0)
        if listed != self._listed:
            self._listed = listed
            self.files.clear()
            for line in listed[:_MOST_LISTED]:
                item = QTreeWidgetItem(self.files, list(line[:2]))
                item.setToolTip(1, tooltip(line[1]))
        self._offer_transcript()
        self._show_progress()

    def _show_progress(self) -> None:
        state = self._state
        progress, problem = state.status_of(self._chosen)
        self.summary.setText(f"{progress.text}…" if progress else problem or self._contents)
        restyle(self.summary, "tone", "error" if problem and not progress else "secondary")
        self._bar.setVisible(progress is not None)
        self._stop.setVisible(any((work, self._chosen) in state.progress for work in ("collection", "recordings")))
        self.recordings.tell(self._question)
        self._bar.setValue(round(1000 * progress.fraction) if progress else 0)
        model = self._preferences.embedder
        download = (
            "Download · 480 MB" if model == DEFAULT_EMBEDDER else "Download",
            lambda: state.use_embedder(model),
        )
        if fetching := state.progress.get(DOWNLOAD):
            notice = Notice(
                fetching.text, ("Cancel", state.cancel_download), is_error=False, progress=fetching.fraction
            )
        elif failure := state.problems.get(DOWNLOAD):
            notice = Notice(failure, None if state.has_embedder else download)
        elif state.has_embedder:
            notice = Notice(f"Search matches keywords and meaning, using {Path(model).name}.", is_error=False)
        else:
            text = "Search matches keywords. Download a small model to also search by meaning."
            notice = Notice(text, download, is_error=False)
        self.embedder.tell(notice)
