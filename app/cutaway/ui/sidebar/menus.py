"""What can be done to chats and folders: their menus, and the questions that those ask."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from ...chats.listing import Summary
from ...preferences import Preferences
from ...text.wording import count
from ..state.chat_list import ChatList
from ..state.deletions import Deletions
from ..state.filing import Filing
from ..state.messages import Messages
from ..state.recall import RecallState
from ..widgets import dialogs
from ..widgets.parts import Menu
from .transfer import FORMATS


class ChatMenus(QObject):
    """For the sidebar and the menu bar alike."""

    export_asked = Signal(object, str)  # chats' ids, and the format

    def __init__(
        self,
        window: QWidget,
        preferences: Preferences,
        chats: ChatList,
        filing: Filing,
        deletions: Deletions,
        messages: Messages,
        recall: RecallState,
    ) -> None:
        super().__init__(window)
        self._window = window
        self._preferences = preferences
        self._chats = chats
        self._filing = filing
        self._deletions = deletions
        self._messages = messages
        self._recall = recall

    def confirm_deletion(self, folder: str) -> None:
        chats = self._chats.in_folder(folder)
        text = f"This deletes the {count(len(chats), 'chat')} in it."
        dialogs.confirm(self._window, f"Delete “{folder}”?", text, "Delete", lambda: self._deletions.delete(*chats))

    def rename(self, chat: str, title: str) -> None:
        def renamed(text: str) -> None:
            if text != title:  # or a title that was made from a message would pass for the person's
                self._chats.change(chat, title=text, named=True, titled_from=None)

        dialogs.ask_line(self._window, "Rename chat", title, renamed)

    def _add_exports(self, menu: Menu, ids: Sequence[str]) -> None:
        exports = menu.submenu("Export As")
        for name, form in FORMATS.items():
            exports.add(f"{name}…", partial(self.export_asked.emit, ids, form))

    def fill_menu(self, menu: Menu, chats: Sequence[Summary]) -> None:
        ids = [chat.id for chat in chats]
        if len(chats) == 1:
            [chat] = chats
            menu.add("Rename…", lambda: self.rename(chat.id, chat.title))
            menu.add("Unpin" if chat.pinned else "Pin", lambda: self._chats.change(chat.id, pinned=not chat.pinned))
            menu.add("Duplicate", lambda: self._messages.duplicate(chat.id))
        folders = menu.submenu("Move to Folder")
        for name in ["", *self._chats.folders()]:
            is_there = all(chat.folder == name for chat in chats)
            folders.add(name or "None", partial(self._filing.move, ids, name), checked=is_there)
        folders.add(
            "New Folder…", lambda: dialogs.ask_line(self._window, "New folder", "", partial(self._filing.move, ids))
        )
        self._add_exports(menu, ids)
        menu.addSeparator()
        menu.add(f"Delete {len(ids):,} Chats" if ids[1:] else "Delete", lambda: self._deletions.delete(*ids))

    def fill_folder_menu(self, menu: Menu, folder: str) -> None:
        menu.add(
            "Rename…",
            lambda: dialogs.ask_line(self._window, "Rename folder", folder, partial(self._filing.rename, folder)),
        )
        shares = folder in self._preferences.recall_folders
        menu.add("Recall Across This Folder", lambda: self._recall.toggle_folder(folder), checked=shares)
        self._add_exports(menu, self._chats.in_folder(folder))
        menu.addSeparator()
        menu.add("Remove Folder, Keep Its Chats", lambda: self._filing.move(self._chats.in_folder(folder), ""))
        menu.add("Delete Folder and Its Chats…", lambda: self.confirm_deletion(folder))
