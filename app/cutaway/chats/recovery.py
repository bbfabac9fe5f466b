"""Putting chats together again from the rows that are left of a damaged database, and saying what was lost."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..records import RecordError
from ..storage.salvage import Row, Rows, SalvagedTable
from ..text.wording import count
from .project import Project
from .schema import add_pictures, chat_from, node_from, project_from
from .tree import Chat, Node, title_from

_MOST_NAMED = 30  # more chats than one page has rows of
_PROSE = {"content", "reasoning", "title", "draft", "instructions"}  # the columns of which a part is worth keeping


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


@dataclass(slots=True)
class Loss:
    """What a chat lost."""

    messages: int = 0
    cut: int = 0  # messages that lost part of their text
    pictures: int = 0
    details: bool = False  # such as its title, draft or settings, or a reply's sources and figures

    def __bool__(self) -> bool:
        return any((self.messages, self.cut, self.pictures, self.details))

    def __str__(self) -> str:
        amounts = {
            count(self.messages, "message"): self.messages,
            f"part of {count(self.cut, 'message')}": self.cut,
            count(self.pictures, "picture"): self.pictures,
            "some details": 2 * self.details,
        }
        words = _listed([words for words, amount in amounts.items() if amount])
        return f"{words[0].upper()}{words[1:]} {'was' if sum(amounts.values()) == 1 else 'were'} lost"


def _total(losses: list[Loss]) -> Loss:
    return Loss(
        sum(loss.messages for loss in losses),
        sum(loss.cut for loss in losses),
        sum(loss.pictures for loss in losses),
        any(loss.details for loss in losses),
    )


@dataclass(slots=True)
class Recovered:
    """The chats that could be read, and what is known of what could not."""

    chats: list[Chat] = field(default_factory=list)
    deleted: set[str] = field(default_factory=set)  # still to be erased, with their caches and attachments
    losses: dict[Chat, Loss] = field(default_factory=dict)
    lost_chats: int = 0  # of which nothing is left
    projects: list[Project] = field(default_factory=list)
    harmed_projects: list[str] = field(default_factory=list)  # their names
    is_exact: bool = True  # False if rows may be gone with every sign of them

    def _named_losses(self) -> list[str]:
        """The worst first."""
        worst = sorted(
            self.losses.items(), key=lambda entry: (-entry[1].messages - entry[1].cut, -entry[1].pictures)
        )
        titles: dict[str, list[str]] = {}
        for chat, loss in worst[:_MOST_NAMED]:
            titles.setdefault(str(loss), []).append(f"“{chat.title}”")
        sentences = [f"{loss} from {'each of ' * (len(of) > 1)}{_listed(of)}." for loss, of in titles.items()]
        if others := [loss for _, loss in worst[_MOST_NAMED:]]:
            sentences.append(f"{_total(others)} from {count(len(others), 'other chat')}.")
        return sentences

    def report(self) -> str:
        sentences = self._named_losses()
        if self.lost_chats:
            sentences.append(f"Nothing is left of {count(self.lost_chats, 'chat')}.")
        sentences += [f"The project “{name}” lost instructions or settings." for name in self.harmed_projects]
        if not self.is_exact:
            sentences.append("Too much of the file is gone to tell whether more was lost.")
        kept = count(len(self.chats) - len(self.deleted), "chat")
        ending = f". {' '.join(sentences)}" if sentences else ", and found nothing missing."
        return f"The chat database was damaged. Cutaway recovered {kept}{ending}"


def _usable(row: Row) -> dict[str, Any]:
    return {column: value for column, value in row.values.items() if column not in row.damaged - _PROSE}


@dataclass(frozen=True, slots=True)
class _RecoveredMessage:
    """One that was found, and what it lacks."""

    node: Node
    chat: str
    is_cut: bool
    lacks_details: bool


def _messages_by_chat(table: SalvagedTable, chats: dict[str, Chat]) -> dict[str, list[_RecoveredMessage]]:
    found: dict[int, _RecoveredMessage] = {}
    for row in table.found:
        with suppress(RecordError):
            node, is_whole = node_from(_usable(row))
            is_cut = bool(row.damaged & _PROSE)
            lacks_details = not is_whole or bool(row.damaged - _PROSE)
            found.setdefault(node.id, _RecoveredMessage(node, str(row.values.get("chat")), is_cut, lacks_details))
    # A message whose chat is garbled belongs where its parent or its child does.
    placed = [message for message in found.values() if message.chat in chats]
    homes = {message.node.parent: message.chat for message in placed if message.node.parent}
    homes |= {message.node.id: message.chat for message in placed}
    grouped: dict[str, list[_RecoveredMessage]] = {}
    for number, message in found.items():
        home = homes.get(number) or homes.get(message.node.parent or 0) or message.chat
        grouped.setdefault(home, []).append(message)
    return grouped


def _by_chat(rows: Iterable[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    grouped: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        grouped.setdefault(str(row.get("chat")), []).append(row)
    return grouped


class _Remains:
    """All that the file says of each chat."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self.chats: dict[str, Chat] = {}
        self.deleted: set[str] = set()
        self._titled_from_first: set[str] = set()
        for row in rows["chats"].found:
            self._add_chat(_usable(row), is_whole=not row.damaged)
        self._messages = _messages_by_chat(rows["messages"], self.chats)
        self._lost_messages = _by_chat(rows["messages"].lost)
        self._lost_pictures = _by_chat(rows["pictures"].lost)
        self._mend_garbled_ids()
        self._pictures = self._pictures_by_chat()
        self.lost_chats = self._add_chats_without_rows()

    def _add_chat(self, row: dict[str, Any], *, is_whole: bool) -> None:
        with suppress(RecordError):
            chat, is_deleted = chat_from(row)
            if self.chats.setdefault(chat.id, chat) is chat:
                chat.unreadable += not is_whole
                if is_deleted:
                    self.deleted.add(chat.id)
                if "titled_from" not in row:  # as a migration takes it
                    self._titled_from_first.add(chat.id)

    def _mend_garbled_ids(self) -> None:
        """A chat with no messages, whose leaf is among messages with no chat, is theirs."""
        emptied = {chat.leaf: chat for chat in self.chats.values() if chat.id not in self._messages}
        for true_id in self._messages.keys() - self.chats.keys():
            for message in self._messages[true_id]:
                if (chat := emptied.pop(message.node.id, None)) and true_id not in self.chats:
                    self.chats[true_id] = self.chats.pop(chat.id)
                    if chat.id in self.deleted:
                        self.deleted ^= {chat.id, true_id}
                    chat.id = true_id

    def _pictures_by_chat(self) -> dict[str, list[dict[str, Any]]]:
        """One whose chat is garbled belongs where its message does."""
        homes: dict[object, str] = {
            message.node.id: chat for chat, messages in self._messages.items() for message in messages
        }
        rows = map(_usable, self._rows["pictures"].found)
        return _by_chat(
            row if row.get("chat") in self.chats else row | {"chat": homes.get(row.get("message"), row.get("chat"))}
            for row in rows
        )

    def _add_chats_without_rows(self) -> int:
        """The indexes still know their projects and times, and which were deleted. Counts those with nothing left."""
        indexed = {row["id"]: row for row in self._rows["chats"].lost if "id" in row}
        named = indexed | self._messages | self._pictures | self._lost_messages | self._lost_pictures
        lost = 0
        for chat_id in [chat_id for chat_id in named if chat_id not in self.chats]:
            row = indexed.get(chat_id, {}) | {"id": chat_id}
            nodes = [message.node for message in self._messages.get(chat_id, ())]
            if nodes:
                made = {"title": title_from(nodes[0].content), "created": nodes[0].created}
                self._add_chat({"updated": nodes[-1].created} | row | made, is_whole=False)
            elif chat_id in self._pictures or row.get("deleted"):
                self._add_chat(row | {"title": "Recovered pictures"}, is_whole=False)
            else:
                lost += 1
        return lost

    def _fill_messages(self, chat: Chat) -> Loss:
        messages = self._messages.get(chat.id, [])
        nodes = [message.node for message in messages]
        lost = {row["id"] for row in self._lost_messages.get(chat.id, ())}
        pictures = [*self._pictures.get(chat.id, ()), *self._lost_pictures.get(chat.id, ())]
        referred_to = {chat.leaf, *(node.parent for node in nodes), *(row.get("message") for row in pictures)}
        missing = referred_to - {None, *(node.id for node in nodes)}
        if not self._rows["messages"].is_accounted_for:
            lost |= missing
        has_garbled_link = bool(missing - lost)
        chat.restore(nodes)
        if chat.id in self._titled_from_first:
            chat.titled_from = min(chat.nodes, default=None)
        return Loss(
            messages=len(lost),
            cut=sum(message.is_cut for message in messages),
            details=bool(chat.unreadable) or has_garbled_link or any(message.lacks_details for message in messages),
        )

    def _fill_pictures(self, chat: Chat) -> int:
        """Returns how many are lost."""
        found = self._pictures.get(chat.id, [])
        indexed = self._lost_pictures.get(chat.id, [])
        lost = add_pictures(chat, found) + len(indexed)
        if not self._rows["pictures"].is_accounted_for:
            places = [row.get("message") for row in (*found, *indexed)]
            lost += sum(
                max(len(node.info.picture_tokens) - places.count(node.id), 0) for node in chat.nodes.values()
            )
        return lost

    def fill(self, chat: Chat) -> Loss:
        """Give a chat its messages and pictures."""
        loss = self._fill_messages(chat)
        loss.pictures = self._fill_pictures(chat)
        return loss


def _projects(table: SalvagedTable) -> dict[Project, bool]:
    """Each with whether it is whole. The indexes keep a lost one's name and id, and so its chats and its files."""
    found = {}
    for row, is_whole in [
        *((_usable(row), not row.damaged) for row in table.found),
        *((row, False) for row in table.lost),
    ]:
        with suppress(RecordError):
            project, is_readable = project_from(row)
            found[project] = is_whole and is_readable
    return found


def recover(rows: Rows) -> Recovered:
    remains = _Remains(rows)
    losses = {chat: remains.fill(chat) for chat in remains.chats.values()}
    projects = _projects(rows["projects"])
    known = {project.name for project in projects}
    unknown = {chat.project.name for chat in losses if chat.project and chat.id not in remains.deleted} - known
    has_lost_rows = bool(rows["projects"].lost) or len(projects) < len(rows["projects"].found)
    return Recovered(
        projects=list(projects),
        harmed_projects=sorted(
            {project.name for project, is_whole in projects.items() if not is_whole}
            | (unknown if has_lost_rows else set())
        ),
        chats=list(losses),
        deleted=remains.deleted,
        losses={chat: loss for chat, loss in losses.items() if loss and chat.id not in remains.deleted},
        lost_chats=remains.lost_chats,
        is_exact=all(table.is_accounted_for for table in rows.values()),
    )
