"""Importing histories. What can be read comes in; what cannot is named."""

import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...errors import AppError, StorageError, explain
from ...records import checked
from ...settings import ChatSettings
from ..project import Project
from ..store import Store
from ..tree import Chat, title_from
from . import ai_studio, chatgpt, claude, gemini, jan, librechat, lm_studio, open_webui, own_json, projects
from .artifacts import NOT_APPLIED
from .fields import NOT_IMPORTED
from .finding import open_sources
from .report import Report
from .sources import HistoryFile, conversations

_BATCH_SECONDS = 0.05  # a short transaction, so that an open window can save between them
_READERS = {  # by a key that only that app's conversations have
    "mapping": chatgpt.read,
    "chat_messages": claude.read,
    "thread_messages": jan.read,
    "chunkedPrompt": ai_studio.read,
    "gemini_activities": gemini.read,
    "messagesTree": librechat.read,
}


def _reader_of(data: Any) -> Callable[[dict[str, Any]], Chat]:
    """By what the conversation holds, whatever its file is called."""
    keys = data if isinstance(data, dict) else {}
    for key, reader in _READERS.items():
        if key in keys:
            return reader
    if isinstance(keys.get("chat"), dict) or isinstance(keys.get("history"), dict):
        return open_webui.read
    if not isinstance(messages := keys.get("messages"), list):
        raise ValueError(
            "it is not a ChatGPT, Claude, Gemini, AI Studio, Jan, LibreChat, LM Studio, Open WebUI "
            "or Cutaway conversation"
        )
    if any(isinstance(entry, dict) and "isCreatedByUser" in entry for entry in messages):
        return librechat.read
    is_lm_studio = "createdAt" in keys or any(isinstance(entry, dict) and "versions" in entry for entry in messages)
    return lm_studio.read if is_lm_studio else own_json.read


def _fill_in_times(chat: Chat, store: Store | None) -> None:
    """A reader leaves 0 where the export has no time.

    A deleted message is remembered by its time, so each gets one that every import of it repeats:
    when the chat first came in, and a part of a second that follows from its text.
    """
    if not chat.created:
        known = store.load(chat.id) if store and store.has(chat.id) else None
        chat.created = known.created if known else time.time()
    chat.updated = chat.updated or chat.created
    for node in chat.nodes.values():
        if not node.created:
            node.created = chat.created + zlib.crc32(ascii(node.content).encode()) / 2**32


def chat_from(data: Any, store: Store | None = None) -> Chat:
    """A conversation in any of the formats. `store` may hold an earlier import of it. Raises ValueError."""
    chat = _reader_of(data)(data)
    _fill_in_times(chat, store)
    chat.named = bool(data.get("named", True))
    if not (chat.title and "titled_from" in data):  # other apps make a title from the first message too
        chat.titled_from = next(iter(chat.nodes), None)
    chat.title = chat.title or next((title_from(node.content) for node in chat.nodes.values()), "")
    # A file must never decide that a chat's text leaves this machine.
    chat.settings = chat.settings.with_reach_of(ChatSettings())
    return chat


def _save(store: Store, batch: list[Chat], report: Report) -> None:
    added, extended = store.merge(batch)
    report.added += added
    report.extended += extended
    report.known += len(batch) - added - extended
    report.attachments += sum(node.content.count(NOT_IMPORTED) for chat in batch for node in chat.nodes.values())
    report.edits += sum(node.content.count(NOT_APPLIED) for chat in batch for node in chat.nodes.values())
    batch.clear()


def _add_project(store: Store, project: Project, exported: projects.ExportedProject, report: Report) -> None:
    if project.name not in report.projects:
        report.projects[project.name] = projects.add(store, project, exported)


def _import_source(store: Store, source: HistoryFile, report: Report) -> Iterator[float]:
    batch: list[Chat] = []
    saved_at = time.monotonic()
    try:
        for number, (data, position) in enumerate(conversations(source, report), start=1):
            try:
                chat = chat_from(data, store)
                if chat.project and "project" in data:
                    _add_project(
                        store, chat.project, checked(projects.ExportedProject, data["project"] or {}), report
                    )
                if chat.nodes or not data.get("only_project"):
                    batch.append(chat)
            except ValueError as error:
                title = isinstance(data, dict) and (data.get("title") or data.get("name"))
                name = f"“{str(title)[:80]}”" if title else f"conversation {number:,}"
                report.problems.append(f"{Path(source.name).name}: {name} was skipped: {error}.")
            if len(batch) >= 50 or time.monotonic() - saved_at > _BATCH_SECONDS:
                _save(store, batch, report)
                yield position
                saved_at = time.monotonic()
    finally:
        _save(store, batch, report)


def import_paths(store: Store, paths: Sequence[Path], report: Report) -> Iterator[float]:
    """Yields the share done, and fills in `report`."""
    for index, path in enumerate(paths):
        with _noting(report), open_sources(path, report) as sources:
            total = max(sum(source.size for source in sources), 1)
            done = 0
            for source in sources:
                with _noting(report):
                    for position in _import_source(store, source, report):
                        yield (index + (done + position) / total) / len(paths)
                done += source.size
                yield (index + done / total) / len(paths)


@contextmanager
def _noting(report: Report) -> Iterator[None]:
    """One unreadable file does not stop the others. A database that cannot be written does."""
    try:
        yield
    except StorageError:
        raise
    except (AppError, OSError) as error:
        report.problems.append(explain(error))
