"""What can be done to chats and projects: their menus, and the questions that those ask."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from ...chats.listing import Summary
from ...chats.project import NO_PROJECT, Project
from ...text.wording import count
from ..state.chat_list import ChatList
from ..state.deletions import Deletions
from ..state.messages import Messages
from ..state.open_chat import OpenChat
from ..state.projects import Projects
from ..widgets import dialogs
from ..widgets.parts import Menu
from .transfer import FORMATS, FORMATS_OF_ONE


class ChatMenus(QObject):
    """For the sidebar and the menu bar alike."""

    export_asked = Signal(object, str, object)  # chats' ids or None, the format, and the project to keep whole

    def __init__(
        self,
        window: QWidget,
        chats: ChatList,
        open_chat: OpenChat,
        projects: Projects,
        deletions: Deletions,
        messages: Messages,
    ) -> None:
        super().__init__(window)
        self._window = window
        self._chats = chats
        self._open = open_chat
        self._projects = projects
        self._deletions = deletions
        self._messages = messages

    def create_project(self, ids: Sequence[str] = ()) -> None:
        """With these chats in it, or else to open its page."""

        def named(name: str) -> None:
            if project := self._projects.create(name):
                self._projects.move(ids, project) if ids else self._open.new(project)

        dialogs.ask_line(self._window, "Name the new project", "", named)

    def rename_project(self, project: Project) -> None:
        dialogs.ask_line(self._window, "Rename project", project.name, partial(self._projects.rename, project))

    def confirm_deletion(self, project: Project, *, with_chats: bool = True) -> None:
        text = "Its instructions and its copies of files are erased for good. Your own files stay where they are."
        if chats := len(self._chats.in_project(project)):
            fate = "deleted too" if with_chats else "kept, with the passages that the replies were given"
            text += f"\n\nIts {count(chats, 'chat')} will be {fate}."
        delete = partial(self._projects.delete, project, with_chats=with_chats)
        dialogs.confirm(self._window, f"Delete “{project.name}”?", text, "Delete", delete)

    def rename(self, chat: str, title: str) -> None:
        def renamed(text: str) -> None:
            if text != title:  # or a title that was made from a message would pass for the person's
                self._chats.change(chat, title=text, named=True, titled_from=None)

        dialogs.ask_line(self._window, "Rename chat", title, renamed)

    def _add_exports(self, menu: Menu, ids: Sequence[str] | None, project: Project = NO_PROJECT) -> None:
        exports = menu.submenu("Export As")
        for name, form in (FORMATS_OF_ONE if ids and not ids[1:] else FORMATS).items():
            exports.add(f"{name}…", partial(self.export_asked.emit, ids, form, project))

    def fill_menu(self, menu: Menu, chats: Sequence[Summary]) -> None:
        ids = [chat.id for chat in chats]
        if len(chats) == 1:
            [chat] = chats
            menu.add("Rename…", lambda: self.rename(chat.id, chat.title))
            menu.add("Unpin" if chat.pinned else "Pin", lambda: self._chats.change(chat.id, pinned=not chat.pinned))
            menu.add("Duplicate", lambda: self._messages.duplicate(chat.id))
        projects = menu.submenu("Move to Project")
        for project in [NO_PROJECT, *self._projects.all()]:
            is_there = all(chat.project == project.name for chat in chats)
            projects.add(project.name or "No Project", partial(self._projects.move, ids, project), checked=is_there)
        projects.add("New Project…", partial(self.create_project, ids))
        self._add_exports(menu, ids)
        menu.addSeparator()
        menu.add(f"Delete {len(ids):,} Chats" if ids[1:] else "Delete", lambda: self._deletions.delete(*ids))

    def fill_project_menu(self, menu: Menu, project: Project) -> None:
        menu.add("Rename…", partial(self.rename_project, project))
        self._add_exports(menu, None, project)
        menu.addSeparator()
        if self._chats.in_project(project):
            menu.add("Delete Project, Keep Its Chats…", partial(self.confirm_deletion, project, with_chats=False))
            menu.add("Delete Project and Its Chats…", partial(self.confirm_deletion, project))
        else:
            menu.add("Delete Project…", partial(self.confirm_deletion, project))
