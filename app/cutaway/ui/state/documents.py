"""Attaching files, and keeping collections up to date in the background. No widgets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Job, Prepared

from ...answering.services import Services
from ...chats.project import Project
from ...chats.tree import Chat, title_from
from ...documents import indexing, transcribing
from ...documents.index import File, Index, text_fact
from ...documents.indexing import Progress
from ...documents.readers import folders, pictures
from ...errors import AppError, explain
from ...text import wording
from ...waiting import Cancel
from . import recordings
from .chat_list import ChatList
from .deletions import Deletions
from .model import ModelState
from .notices import Notice, Notices
from .open_chat import OpenChat
from .pictures import DraftPictures
from .speech_model import SpeechModelState
from .worker import Follower

LOOK_EVERY_SECONDS = 60
_BYTES_A_TOKEN = 3.5
DOWNLOAD = "download"  # the key of the embedder's progress; the others are ("chat", id) and ("collection", name)


class DocumentsState(QObject):
    """Owns the indexing that is under way, with its progress and its problems."""

    changed = Signal()  # files came or went
    progressed = Signal()
    transcript_asked = Signal(object, str)  # an index, and the path of a recording in it
    renamed = Signal(str, str)  # a collection

    def __init__(
        self,
        parent: QObject,
        services: Services,
        model: ModelState,
        chats: ChatList,
        deletions: Deletions,
        open_chat: OpenChat,
        pictures: DraftPictures,
        speech: SpeechModelState,
        notices: Notices,
    ) -> None:
        super().__init__(parent)
        self._services = services
        self._model = model
        self._chats = chats
        self._open = open_chat
        self._pictures = pictures
        self._notices = notices
        self.speech = speech
        self.library = services.documents
        self.progress: dict[object, Progress] = {}
        self.problems: dict[object, str] = {}
        self._running: set[object] = set()
        self._cancels: dict[object, Cancel] = {}  # for the reading that can be stopped alone
        self._again: dict[object, Callable[[], None]] = {}
        self._closing = services.closing
        self._download: Job[Prepared] | None = None
        self._look = QTimer(self, interval=LOOK_EVERY_SECONDS * 1000)
        self._look.timeout.connect(self.refresh_all)
        self._look.start()
        QTimer.singleShot(3000, self, self.refresh_all)
        self._rescan = QTimer(self, singleShot=True, interval=1000)  # arrow keys pass through many languages
        self._rescan.timeout.connect(self.refresh_all)
        self._rescan.timeout.connect(self.catch_up)
        services.preferences.watch("scan_language", self._rescan.start)
        open_chat.opened.connect(self.catch_up)
        speech.arrived.connect(self.catch_up)
        speech.arrived.connect(self.refresh_all)
        deletions.erased.connect(self.changed)
        deletions.deleted.connect(self.stop_adding_to)

    @property
    def has_embedder(self) -> bool:
        return self._services.engine.is_downloaded(self._services.preferences.embedder)

    @property
    def _language(self) -> str:
        return self._services.preferences.scan_language

    def _run(
        self, key: object, steps: Callable[[], Iterable[Progress]], then: Callable[[], object] = lambda: None
    ) -> None:
        """One run at a time for each key. Asked again meanwhile, it runs once more."""
        if self._closing.stopped:
            return
        if key in self._running:
            self._again[key] = partial(self._run, key, steps, then)
            return
        self._running.add(key)

        def advanced(batch: list[Progress]) -> None:
            self.progress[key] = batch[-1]
            self.progressed.emit()

        def ended(error: Exception | None) -> None:
            self._running.remove(key)
            self.progress.pop(key, None)
            self.problems[key] = explain(error) if error and not isinstance(error, InterruptedError) else ""
            then()
            self.changed.emit()
            if again := self._again.pop(key, None):
                again()

        Follower(self, steps(), advanced, ended, frame_ms=100)

    def _embed(self, index: Index) -> Iterator[Progress]:
        model = index.fact("chosen embedder") or self._services.preferences.embedder
        if self._services.engine.is_downloaded(model):
            yield from indexing.embed(index, self._services.engine, model, self._closing)

    def _embed_attachments(self, chat: Chat) -> None:
        with self._notices.guard():
            if index := self._services.attachments(chat):
                self._run(("chat", chat.id), partial(self._embed, index))

    def catch_up(self) -> None:
        """For the shown chat and its project: go on with what quitting cut short, or with recordings that wait."""
        chat = self._open.chat
        with self._notices.guard():
            if index := self._services.project_files(chat.project):
                is_read = self.library.reading.get(chat.project.id)
                if not is_read and ((roots := index.fact("pending", [])) or transcribing.waiting(index)):
                    self.add_to_project(chat.project, [Path(root) for root in roots])
                self._embed_project(chat.project)
            index = self._services.attachments(chat)
            is_read = self.library.reading.get(chat.id)
            if index and not is_read and ((roots := index.fact("pending", [])) or transcribing.waiting(index)):
                self._add_to_chat(chat, [Path(root) for root in roots])
            elif index and (files := indexing.outdated(index, self._language)):
                steps = partial(indexing.add_files, index, files, self._closing, self._language)
                self._run(("again", chat.id), steps, partial(self._embed_attachments, chat))
            else:
                self._embed_attachments(chat)

    def attached(self) -> list[File]:
        with self._notices.guard():
            if index := self._services.attachments(self._open.chat):
                return index.files()
        return []

    def attach(self, given: Sequence[Path]) -> None:
        """A picture is shown to the model. All else is read as documents."""
        shown = [path for path in given if path.suffix.lower() in pictures.SUFFIXES and not path.is_dir()]
        self._pictures.add_files(shown)
        if roots := [path for path in given if path not in shown]:
            self._attach_documents(roots)

    def _cancel_of(self, key: object) -> Cancel:
        return self._cancels.setdefault(key, self._closing.child())

    def stop_attaching(self) -> None:
        """The files that were read to their end stay."""
        self.stop_adding_to(self._open.chat.id)

    def stop_adding_to(self, owner: str) -> None:
        """A chat or a project, by its id."""
        for key in self.library.reading.get(owner, set()).copy():
            self._cancel_of(key).stop()

    def stop_reading(self, name: str) -> None:
        """Until the collection is next refreshed by hand, or Cutaway is opened again."""
        self._cancel_of(("collection", name)).stop()

    def _index_to_add_to(self, chat: Chat) -> Index:
        self._services.eraser.finish_files(self._chats.store_of(chat), chat.id)
        index = self.library.attachments(chat.id, private=chat.private, create=True)
        assert index
        return index

    def _attach_documents(self, roots: Sequence[Path]) -> None:
        chat = self._open.chat
        chat.title = chat.title or roots[0].name.encode(errors="replace").decode()
        self._chats.save(chat)  # so that its attachments never outlive it unseen
        self._add_to_chat(chat, roots)

    def _add_to_chat(self, chat: Chat, roots: Sequence[Path]) -> None:
        self._add(chat.id, partial(self._index_to_add_to, chat), roots, partial(self._embed_attachments, chat))

    def _embed_project(self, project: Project) -> None:
        with self._notices.guard():
            if index := self._services.project_files(project):
                self._run(("chat", project.id), partial(self._embed, index))

    def add_to_project(self, project: Project, roots: Sequence[Path]) -> None:
        def index() -> Index:
            self._services.eraser.finish_files(self._chats.saved, project.id)
            made = self.library.project_files(project.id, create=True)
            assert made
            return made

        self._add(project.id, index, roots, partial(self._embed_project, project))

    def _add(
        self, owner: str, index_of: Callable[[], Index], roots: Sequence[Path], then: Callable[[], None]
    ) -> None:
        """Read files, and hear the recordings that wait. Problems are told in the chat or project, `owner`."""
        key = object()
        problems: list[str] = []
        questions: list[Notice | None] = []

        def take_in(index: Index) -> Iterator[Progress]:
            mine = {str(root.absolute()) for root in roots}
            index.set_fact("pending", sorted({*index.fact("pending", []), *mine}))
            try:
                files = [file.absolute() for root in roots for file in folders.files_in(root)]
                yield from indexing.add_files(index, files, self._cancel_of(key), self._language)
            finally:
                if not self._closing.stopped:
                    index.set_fact("pending", sorted({*index.fact("pending")} - mine))
            if roots and not files:
                problems.append(f"{roots[0].name} holds no documents.")
            transcribing.agree(index, [file for file in transcribing.waiting(index) if file.path in mine])
            self.changed.emit()  # so that their chips show while they are heard
            yield from recordings.hear(index, self._services.engine, self.speech, self._cancel_of(key))

        def read() -> Iterator[Progress]:
            try:
                index = index_of()
                try:
                    yield from take_in(index)
                finally:
                    is_unwanted = self._cancel_of(key).stopped and not self._closing.stopped
                    if is_unwanted and (unheard := transcribing.waiting(index)):
                        index.erase([file.path for file in unheard])
                for file in index.files():
                    if not (file.parts or file.is_waiting):
                        problems.append(file.note)
                        index.remove(file.path)
                questions.append(recordings.question(index, self.speech, self.catch_up))
            finally:
                self.library.reading[owner].discard(key)

        def done() -> None:
            failed = list(filter(None, [self.problems.pop(key), *problems]))
            named = failed if len(failed) <= 4 else failed[:3]
            lines = named + [f"And {len(failed) - 3:,} more could not be read."] * (named != failed)
            if question := next(filter(None, questions), None):
                self._notices.tell(replace(question, text="\n".join([*lines, question.text]), chat=owner))
            else:
                self._notices.warn("\n".join(lines), owner)
            then()

        self.library.reading.setdefault(owner, set()).add(key)
        self._run(key, read, done)

    def show_transcript(self, path: str) -> None:
        """Of a recording that the shown chat draws on."""
        with self._notices.guard():
            indexes = self._services.indexes(self._open.chat)
            if index := next((index for index in indexes if (file := index.file_at(path)) and file.parts), None):
                self.transcript_asked.emit(index, path)
            else:
                self._notices.warn(f"{Path(path).name} is no longer among this chat’s files. Attach it again.")

    def is_too_long(self, text: str) -> bool:
        """Whether pasted text would overfill the window, reckoned at once from its bytes."""
        settings = self._open.chat.settings
        model = self._model.described(settings)
        server = self._services.preferences.servers.get(settings.server)
        window = server.window if server else settings.window or (model.window if model else 4096)
        return len(text.encode(errors="replace")) > window * _BYTES_A_TOKEN

    def attach_text(self, text: str, title: str = "") -> None:
        """It is kept as it was pasted too, so that it can be turned back."""
        chat = self._open.chat
        key = object()
        sent = {name for node in chat.nodes.values() for name in node.info.attachments}
        chat.title = chat.title or title_from(title or text)
        self._chats.save(chat)

        def read() -> Iterator[Progress]:
            try:
                index = self._index_to_add_to(chat)
                yield from indexing.add_pasted(index, text, sent, title)
            finally:
                self.library.reading[chat.id].discard(key)

        def done() -> None:
            if problem := self.problems.pop(key):
                self._open.restore_draft(chat, text)
                self._notices.warn(problem, chat.id)
            self._embed_attachments(chat)

        self.library.reading.setdefault(chat.id, set()).add(key)
        self._run(key, read, done)

    def turn_back(self, path: str) -> None:
        with self._notices.guard():
            if index := self._services.attachments(self._open.chat):
                self._open.restore_draft(self._open.chat, index.fact(text_fact(path), ""))
                self.detach(path)

    def attaching(self, owner: str = "") -> Progress | None:
        """To the shown chat, or to the project with this id."""
        owner = owner or self._open.chat.id
        keys = [*self.library.reading.get(owner, set()).copy(), ("chat", owner)]
        return next((self.progress[key] for key in keys if key in self.progress), None)

    def detach(self, path: str) -> None:
        """It is no longer searched. The passages that replies were given stay with them."""
        chat = self._open.chat

        def remove() -> Iterator[Progress]:
            if index := self._services.attachments(chat):
                index.erase([path])
            yield from ()

        if not (chat.nodes or chat.named):  # its title is a file's name, or a paste's first words
            self._chats.change(chat.id, title="")
        key = ("detach", chat.id, path)
        self._run(key, remove, lambda: self._notices.warn(self.problems.pop(key), chat.id))

    def _has_recordings_to_hear(self, name: str) -> bool:
        with suppress(AppError, InterruptedError):  # it has been removed, or its reading has told of the trouble
            return bool(transcribing.waiting(self.library.collection(name)))
        return False

    @property
    def is_transcribing(self) -> bool:
        return any(progress.is_of_sound for progress in self.progress.values())

    def refresh(self, name: str, then: Callable[[], object] = lambda: None) -> None:
        def read() -> Iterator[Progress]:
            cancel = self._cancel_of(("collection", name))
            yield from indexing.refresh(self.library.collection(name), cancel, self._language)

        def embed() -> Iterator[Progress]:
            yield from self._embed(self.library.collection(name))

        def hear() -> Iterator[Progress]:
            cancel = self._cancel_of(("collection", name))
            yield from recordings.hear(self.library.collection(name), self._services.engine, self.speech, cancel)

        def afterwards() -> None:  # apart, so that hours of either do not keep a changed file waiting
            self._run(("embedding", name), embed)
            if self._has_recordings_to_hear(name):
                self._run(("recordings", name), hear, partial(self._run, ("embedding", name), embed))
            then()

        if self._cancel_of(("collection", name)).stopped:
            del self._cancels["collection", name]
        self._run(("collection", name), read, afterwards)

    def refresh_all(self) -> None:
        for name in self.library.names():
            if not self._cancel_of(("collection", name)).stopped:
                self.refresh(name)

    def status_of(self, name: str) -> tuple[Progress | None, str]:
        keys = (("recordings", name), ("collection", name), ("embedding", name))
        progress = next((self.progress[key] for key in keys if key in self.progress), None)
        return progress, next(filter(None, map(self.problems.get, keys)), "")

    def add(self, name: str, roots: Sequence[Path]) -> None:
        with self._notices.guard():
            self.library.add_roots(name, roots)
            self.refresh(name)
        self.changed.emit()

    def rename(self, name: str, new_name: str) -> None:
        """The chats that answer from it follow."""
        chats = self._chats
        with self._notices.guard():
            self.library.rename_collection(name, new_name)
            using = filter(None, map(chats.get, chats.saved.using_collection(name)))
            for chat in {self._open.chat, *using, *chats.in_use()}:
                if name in (names := chat.settings.collections):
                    chat.settings = replace(chat.settings, collections=tuple(sorted({*names, new_name} - {name})))
                    self._open.save(chat=chat)
            self.renamed.emit(name, new_name)
            self._open.review_settings()
            self.refresh(new_name)

    def use_embedder(self, model: str) -> None:
        """Download it if need be. It becomes the one in use only once it has proved to be an embedder."""
        if self._download:
            self._download.stop()
        self._download = job = self._services.engine.prepare_encoder(model)

        def steps() -> Iterator[Progress]:
            for event in job:
                if progress := wording.progress_of(event):
                    yield Progress(progress[0], progress[1] or 0)

        def done() -> None:
            if not (job.stopped or self.problems[DOWNLOAD]):
                self._services.preferences.embedder = model
            self.refresh_all()
            self._embed_attachments(self._open.chat)

        self._run(DOWNLOAD, steps, done)

    def cancel_download(self) -> None:
        if self._download:
            self._download.stop()
