"""Import and export from the window, in the background."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from ...chats.store import Store
from ...chats.transfer import exporting
from ...chats.transfer.importing import Report, import_paths
from ...errors import AppError, explain
from ...storage import paths
from ..state.chat_list import ChatList
from ..state.worker import Follower
from ..widgets import dialogs
from ..widgets.banner import Notice

FORMATS: dict[str, exporting.Format] = {"Markdown": "md", "HTML": "html", "JSON": "json"}


class Transfer(QObject):
    def __init__(self, window: QWidget, chats: ChatList) -> None:
        super().__init__(window)
        self._window = window
        self._shelf = chats
        self._cancelled = False

    def cancel(self) -> None:
        self._cancelled = True

    def _own_store(self) -> closing[Store]:
        """A connection for another thread, so that the window's is never kept waiting."""
        if self._shelf.saved.file is None:
            raise AppError("The chat database is not open, so chats cannot be imported or exported together.")
        return closing(Store(self._shelf.saved.file))

    def choose_import(self, *, folder: bool = False) -> None:
        kinds = "" if folder else "ChatGPT, LM Studio or Cutaway (*.zip *.json)"
        dialogs.pick(self._window, "Import chats", self.import_files, kinds)

    def import_files(self, files: list[Path]) -> None:
        report = Report()
        self._cancelled = False

        def work() -> Iterator[float]:
            with self._own_store() as store:
                for fraction in import_paths(store, files, report):
                    yield fraction
                    if self._cancelled:
                        return

        def advanced(fractions: list[float]) -> None:
            text = f"Importing: {report.added:,} chats so far"
            self._shelf.notice.emit(Notice(text, ("Stop", self.cancel), is_error=False, progress=fractions[-1]))

        def ended(error: Exception | None) -> None:
            self._shelf.changed.emit()
            text = explain(error) if error else report.problems[0] if report.failed else report.summary()
            details = ("Details", lambda: dialogs.show_text(self._window, "Skipped", "\n\n".join(report.problems)))
            has_more = len(report.problems) > report.failed
            self._shelf.notice.emit(
                Notice(text, details if has_more else None, is_error=bool(error) or report.failed)
            )

        Follower(self, work(), advanced, ended)

    def choose_export(self, chat_id: str | None, form: exporting.Format) -> None:
        """None is every saved chat."""
        chat = self._shelf.get(chat_id) if chat_id else None
        name = re.sub(r"[^\w ,-]+", " ", chat.title if chat else "Cutaway chats").strip()[:60] or "Chat"
        dialogs.pick(
            self._window, "Export", lambda files: self.export(chat_id, form, files[0]), save_as=f"{name}.{form}"
        )

    def export(self, chat_id: str | None, form: exporting.Format, file: Path) -> None:
        chat = self._shelf.get(chat_id) if chat_id else None
        if chat_id and chat is None:
            return
        pieces = list(exporting.export(chat, form)) if chat else None  # now, since a reply may still change it

        def work() -> Iterator[None]:
            if pieces is not None:
                paths.write_atomically(file, pieces)
            else:
                with self._own_store() as store:
                    paths.write_atomically(file, exporting.export(store.everything(), form))
            yield

        done = Notice(f"Exported to {file.name}.", is_error=False, seconds=5)
        self._shelf.notice.emit(Notice("Exporting…", is_error=False))
        Follower(
            self, work(), on_end=lambda error: self._shelf.notice.emit(Notice(explain(error)) if error else done)
        )
