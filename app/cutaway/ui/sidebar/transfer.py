"""Import and export from the window, in the background."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from ...chats.editing import snapshot
from ...chats.project import NO_PROJECT, Project
from ...chats.transfer import exporting
from ...chats.transfer.report import Report
from ...chats.tree import Chat
from ...errors import StorageError, explain
from ...storage import paths
from ...waiting import Cancel
from ..state.chat_list import ChatList
from ..state.deletions import Deletions
from ..state.notices import Notice, Notices
from ..state.worker import Follower
from ..widgets import dialogs

Form = exporting.Format | Literal["pdf"]
FORMATS: dict[str, Form] = {"Markdown": "md", "HTML": "html", "JSON": "json"}
FORMATS_OF_ONE: dict[str, Form] = {"PDF": "pdf", **FORMATS}


class Transfer(QObject):
    """Asks for the files, and reports progress as notices."""

    def __init__(
        self,
        window: QWidget,
        chats: ChatList,
        deletions: Deletions,
        notices: Notices,
        write_pdf: Callable[[Chat, Path], None],
    ) -> None:
        super().__init__(window)
        self._window = window
        self._chats = chats
        self._deletions = deletions
        self._notices = notices
        self._write_pdf = write_pdf
        self._cancel = Cancel()

    def cancel(self) -> None:
        self._cancel.stop()

    def choose_import(self, *, folder: bool = False) -> None:
        kinds = "" if folder else "Chat exports (*)"  # AI Studio's files have no extension
        dialogs.pick(self._window, "Import chats", self.import_files, kinds)

    def import_files(self, files: list[Path]) -> None:
        report = Report()
        self._cancel = cancel = Cancel()
        # An import may hold a chat that was just deleted, and only what is in the file is to come back.
        self._deletions.make_final()
        erase = self._deletions.round_of_erasing()

        def work() -> Iterator[float]:
            from ...chats.transfer.importing import import_paths  # not at launch, which it would slow

            with suppress(StorageError):  # which the window tells of
                erase()
            with closing(self._chats.saved.another()) as store:
                for fraction in import_paths(store, files, report):
                    yield fraction
                    if cancel.stopped:
                        return

        def advanced(fractions: list[float]) -> None:
            text = f"Importing: {report.added:,} chats so far"
            self._notices.tell(
                Notice(text, ("Stop", self.cancel), is_error=False, progress=fractions[-1], is_lasting=True)
            )

        def ended(error: Exception | None) -> None:
            self._chats.look_for_outside_changes()
            text = explain(error) if error else report.problems[0] if report.failed else report.summary()
            details = ("Details", lambda: dialogs.show_text(self._window, "Skipped", "\n\n".join(report.problems)))
            has_more = len(report.problems) > report.failed
            self._notices.tell(Notice(text, details if has_more else None, is_error=bool(error) or report.failed))

        Follower(self, work(), advanced, ended)

    def choose_export(self, chat_ids: Sequence[str] | None, form: Form, project: Project = NO_PROJECT) -> None:
        """None is every chat but the private ones, or every chat of the `project`."""
        chat = self._chats.get(chat_ids[0]) if chat_ids and not chat_ids[1:] else None
        name = (
            re.sub(r"[^\w ,-]+", " ", chat.title if chat else project.name or "Cutaway chats").strip()[:60]
            or "Chat"
        )
        dialogs.pick(
            self._window,
            "Export",
            lambda files: self.export(chat_ids, form, files[0], project),
            save_as=f"{name}.{form}",
        )

    def export(self, chat_ids: Sequence[str] | None, form: Form, file: Path, project: Project = NO_PROJECT) -> None:
        chats = [snapshot(chat) for chat in map(self._chats.get, chat_ids or ()) if chat]
        if chat_ids is not None and not chats:
            return
        unsaved = {chat.id: snapshot(chat) for chat in self._chats.unsaved.values()}

        def work() -> Iterator[None]:
            if form == "pdf":
                self._write_pdf(chats[0], file)
            elif chats:
                paths.write_atomically(file, exporting.export(chats if chats[1:] else chats[0], form))
            else:
                with closing(self._chats.saved.another()) as store:
                    saved = (chat for chat in store.everything(project.name) if chat.id not in unsaved)
                    every = chain(unsaved.values(), saved)
                    chosen = (chat for chat in every if not project or chat.project.name == project.name)
                    whole = [project] if project else store.projects()
                    paths.write_atomically(file, exporting.export(chosen, form, store, whole))
            yield

        done = Notice(f"Exported to {file.name}.", is_error=False, seconds=5)
        self._notices.tell(Notice("Exporting…", is_error=False))
        Follower(self, work(), on_end=lambda error: self._notices.tell(Notice(explain(error)) if error else done))
