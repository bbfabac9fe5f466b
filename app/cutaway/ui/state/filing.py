"""Folders of chats. A folder is only a name that its chats share."""

from collections.abc import Sequence

from ...preferences import Preferences
from ...text.wording import count
from .chat_list import ChatList
from .notices import Notice, Notices


class Filing:
    """Moves chats, and keeps what is set for a folder with its name."""

    def __init__(self, preferences: Preferences, chats: ChatList, notices: Notices) -> None:
        self._preferences = preferences
        self._chats = chats
        self._notices = notices

    def move(self, chat_ids: Sequence[str], folder: str) -> None:
        before = self._chats.move(dict.fromkeys(chat_ids, folder))
        if moved := sum(was != folder for was in before.values()):
            text = f"Moved {count(moved, 'chat')} " + (f"to “{folder}”." if folder else "out of any folder.")
            undo = ("Undo", lambda: self._chats.move(before))
            self._notices.tell(Notice(text, undo, is_error=False, seconds=15, is_lasting=True))

    def rename(self, folder: str, name: str) -> None:
        """Into another folder's name, it joins that one, and takes its settings."""
        preferences = self._preferences
        is_new = not self._chats.in_folder(name)
        for setting in ("recall_folders", "collapsed_folders") if name != folder else ():
            names = set(getattr(preferences, setting))
            names = (names - {name} | ({name} if folder in names else set())) if is_new else names
            setattr(preferences, setting, tuple(sorted(names - {folder})))
        self._chats.move(dict.fromkeys(self._chats.in_folder(folder), name))

    def toggle_collapsed(self, folder: str) -> None:
        self._preferences.collapsed_folders = tuple(sorted({*self._preferences.collapsed_folders} ^ {folder}))
