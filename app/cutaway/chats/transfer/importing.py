"""Importing histories. What can be read comes in; what cannot is named."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...errors import AppError, StorageError, explain
from ...settings import ChatSettings
from ...text.wording import count
from ..store import Store
from ..tree import Chat, title_from
from . import chatgpt, claude, jan, lm_studio, open_webui, own_json
from .fields import NOT_IMPORTED
from .sources import HistoryFile, conversations, open_sources

_BATCH_SECONDS = 0.05  # a short transaction, so that an open window can save between them


@dataclass(slots=True)
class Report:
    """What came of an import."""

    added: int = 0
    extended: int = 0  # already here, and given the messages that they lacked
    known: int = 0
    problems: list[str] = field(default_factory=list)
    attachments: int = 0  # left out, each with a line in its message that says so
    passed_over: list[str] = field(default_factory=list)  # JSON files that hold no conversations

    @property
    def failed(self) -> bool:
        return bool(self.problems) and not (self.added or self.extended or self.known)

    def summary(self) -> str:
        counts = {"updated": self.extended, "already here": self.known, "skipped": len(self.problems)}
        rest = "".join(f", {number:,} {name}" for name, number in counts.items() if number)
        sentences = [f"Imported {count(self.added, 'chat')}{rest}."]
        if self.attachments:
            sentences.append(f"Left out {count(self.attachments, 'attachment')}, marked in their messages.")
        if names := self.passed_over:
            listed = ", ".join(names[:5]) + "…" * (len(names) > 5)
            sentences.append(f"Passed over {count(len(names), 'file')} with no conversations: {listed}.")
        return " ".join(sentences)


def _reader_of(data: Any) -> Callable[[dict[str, Any]], Chat]:
    """By what the conversation holds, whatever its file is called."""
    keys = data if isinstance(data, dict) else {}
    for key, app in (("mapping", chatgpt), ("chat_messages", claude), ("thread_messages", jan)):
        if key in keys:
            return app.read  # type: ignore[no-any-return]
    if isinstance(keys.get("chat"), dict) or isinstance(keys.get("history"), dict):
        return open_webui.read
    if not isinstance(messages := keys.get("messages"), list):
        raise ValueError("it is not a ChatGPT, Claude, Jan, LM Studio, Open WebUI or Cutaway conversation")
    is_lm_studio = "createdAt" in keys or any(isinstance(entry, dict) and "versions" in entry for entry in messages)
    return lm_studio.read if is_lm_studio else own_json.read


def chat_from(data: Any) -> Chat:
    """A conversation in any of the formats. Raises ValueError."""
    chat = _reader_of(data)(data)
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
    batch.clear()


def _import_source(store: Store, source: HistoryFile, report: Report) -> Iterator[int]:
    batch: list[Chat] = []
    saved_at = time.monotonic()
    try:
        for number, (data, position) in enumerate(conversations(source), start=1):
            try:
                batch.append(chat_from(data))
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
        with _noting(report), open_sources(path, report.passed_over) as sources:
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
