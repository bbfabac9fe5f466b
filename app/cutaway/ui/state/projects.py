"""The projects: making, changing and deleting them, and moving chats in and out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from PySide6.QtCore import QObject, QTimer, Signal

from ...answering.services import Services
from ...chats.ledger import Deletion
from ...chats.project import NO_PROJECT, Project
from ...chats.tree import Chat
from ...documents.index import File
from ...errors import StorageError
from ...text.wording import count
from .chat_list import ChatList
from .deletions import Deletions
from .notices import Notice, Notices

_SAVE_MS = 500
_RETRY_MS = 5000


class Projects(QObject):
    """Owns the list of them. A change counts at once, and is saved shortly after."""

    changed = Signal()
    replaced = Signal(object, object)  # a project as it was, and as it is now

    def __init__(
        self, parent: QObject, services: Services, chats: ChatList, deletions: Deletions, notices: Notices
    ) -> None:
        super().__init__(parent)
        self._services = services
        self._chats = chats
        self._deletions = deletions
        self._notices = notices
        self.unsaved: dict[str, Project] = {}
        self._saving = QTimer(self, singleShot=True)
        self._saving.timeout.connect(self.save)
        with suppress(StorageError):  # then it is tried at the next launch
            chats.saved.take_over_recall(services.preferences.recall_folders)
            services.preferences.recall_folders = ()

    def all(self) -> list[Project]:
        saved = []
        with suppress(StorageError):  # the list of chats tells of it
            saved = self._chats.saved.projects()
        projects = {project.id: project for project in saved} | self.unsaved
        return sorted(projects.values(), key=lambda project: project.name.casefold())

    def named(self, name: str) -> Project:
        return next((project for project in self.all() if project.name == name), NO_PROJECT)

    def files(self, project: Project) -> list[File]:
        with self._notices.guard():
            if index := self._services.project_files(project):
                return index.files()
        return []

    # Changing one

    def save(self) -> None:
        self._saving.stop()
        with self._notices.guard():
            for project in list(self.unsaved.values()):
                for store in (self._chats.private, self._chats.saved):
                    store.save_project(project)
                del self.unsaved[project.id]
        if self.unsaved:
            self._saving.start(_RETRY_MS)

    def _announce(self, known: Project, now: Project) -> None:
        self._chats.follow_project(known, now)
        self.replaced.emit(known, now)
        self.changed.emit()

    def change(self, project: Project) -> None:
        """Anything but its name."""
        self.unsaved[project.id] = project
        self._saving.start(_SAVE_MS)
        self._announce(project, project)

    def _save_as(self, project: Project, name: str) -> Project:
        """The project under that name, or none if it cannot have it."""
        self.save()
        if any(other.name.casefold() == name.casefold() and other.id != project.id for other in self.all()):
            self._notices.warn(f"There is a project called “{name}” already. Choose another name.")
            return NO_PROJECT
        with self._notices.guard():
            renamed = replace(project, name=name)
            for store in (self._chats.saved, self._chats.private):
                store.save_project(renamed)
            self.unsaved.pop(project.id, None)
            self._announce(project, renamed)
            return renamed
        return NO_PROJECT

    def create(self, name: str) -> Project:
        return self._save_as(Project(name), name)

    def rename(self, project: Project, name: str) -> None:
        if self._save_as(project, name) and project.name in self._services.preferences.collapsed_folders:
            self.toggle_collapsed(project.name)
            self.toggle_collapsed(name)

    def toggle_collapsed(self, name: str) -> None:
        preferences = self._services.preferences
        preferences.collapsed_folders = tuple(sorted({*preferences.collapsed_folders} ^ {name}))

    def follow_collection(self, name: str, new_name: str) -> None:
        for project in self.all():
            if name in project.collections:
                self.change(replace(project, collections=tuple(sorted({*project.collections, new_name} - {name}))))

    # Moving chats

    def _gives(self, project: Project) -> str:
        """What its chats get, as a list in words."""
        files = sum(bool(file.parts) for file in self.files(project))
        has = {
            "instructions": project.instructions.strip(),
            count(files, "file"): files,
            "other chats to recall": project.recall,
        }
        *first, last = [name for name, is_there in has.items() if is_there] or [""]
        return " and ".join(filter(None, [", ".join(first), last]))

    def _what_changes(self, moved: Sequence[str], left: Sequence[Project], project: Project) -> str:
        they, get = ("they", "get") if moved[1:] else ("it", "gets")
        changes = [f"no longer {get} the {gave} of “{old.name}”" for old in left[:3] if (gave := self._gives(old))]
        if gives := self._gives(project):
            changes.append(f"{get} this project’s {gives}")
        if not changes:
            return "Nothing changes in what the model is given."
        text = f"From the next reply on, {they} {', and '.join(changes)}."
        servers = {chat.settings.server for chat in filter(None, map(self._chats.get, moved if gives else ()))}
        return " ".join([text, *(f"Those are sent to the server “{name}”." for name in sorted(servers - {""}))])

    def _put_back(self, before: dict[str, str]) -> None:
        self._chats.move({chat: self.named(name) for chat, name in before.items()})
        self._deletions.delete_stored(*map(Deletion.of_remains, before))
        self.changed.emit()

    def move(self, chat_ids: Sequence[str], project: Project) -> None:
        before = self._chats.move(dict.fromkeys(chat_ids, project))
        if moved := [chat for chat, was in before.items() if was != project.name]:
            left = [self.named(name) for name in sorted(set(before.values()) - {project.name, ""})]
            # Their caches hold what their last project gave, which deleting that project would not reach.
            if leaving := [chat for chat in moved if before[chat]]:
                self._deletions.delete_stored(*map(Deletion.of_remains, leaving))
            where = f"to “{project.name}”" if project else f"out of {'their' if moved[1:] else 'its'} project"
            text = f"Moved {count(len(moved), 'chat')} {where}. {self._what_changes(moved, left, project)}"
            undo = ("Undo", lambda: self._put_back(before))
            self._notices.tell(Notice(text, undo, is_error=False, seconds=15, is_lasting=True))
            self.changed.emit()

    # Deleting

    def _chat_ids(self, project: Project) -> list[str]:
        return [summary.id for summary in self._chats.in_project(project)]

    def _given(self, project: Project, path: str) -> Iterator[Chat]:
        """The chats that may have had this file from the project, also those that have left it since."""
        with self._notices.guard():
            for chat in filter(None, map(self._chats.get, self._chats.saved.citing(path))):
                is_attached = any(node.came_with(path) for node in chat.nodes.values())
                is_shared = chat.project.id != project.id and path in [
                    file.path for file in self.files(chat.project)
                ]
                has_stood = any(
                    source.stands and source.path == path
                    for node in chat.nodes.values()
                    for source in node.info.sources
                )
                is_ours = has_stood or chat.project.id == project.id or not chat.settings.collections
                if is_ours and not (is_attached or is_shared):
                    yield chat

    def remove_file(self, project: Project, path: str, *, from_chats_too: bool = False) -> None:
        """The caches of its chats hold the text, and would have to be read again anyway."""
        ids = self._chat_ids(project)
        self._chats.saved.ledger.add(*map(Deletion.of_remains, ids))
        for chat in self._given(project, path) if from_chats_too else ():
            self._chats.delete(chat, Deletion.of_file(chat.id, path))
        self._deletions.delete_stored(Deletion.of_file(project.id, path))
        self.changed.emit()

    def delete(self, project: Project, *, with_chats: bool) -> None:
        """Its instructions and files go for good. Undo can bring its chats back, outside any project."""
        ids = self._chat_ids(project)
        self.unsaved.pop(project.id, None)
        self._chats.private.delete(gone := Deletion("project", project.id))
        self._chats.follow_project(project, NO_PROJECT)
        self._deletions.delete_stored(gone, *map(Deletion.of_remains, ids))
        if project.name in self._services.preferences.collapsed_folders:
            self.toggle_collapsed(project.name)
        self._announce(project, NO_PROJECT)
        if with_chats:
            self._deletions.delete(*ids, remark=f" Undo cannot bring back the project “{project.name}”.")
