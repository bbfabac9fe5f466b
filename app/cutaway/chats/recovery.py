"""Putting chats together again from the rows that are left of a damaged database."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..records import RecordError
from ..storage.salvage import Rows
from ..text.wording import count
from .schema import add_pictures, chat_from, node_from
from .tree import Chat, Node, title_from

_MOST_NAMED = 5


@dataclass(slots=True)
class Recovered:
    """The chats that could be read, and what is known of what could not."""

    chats: list[Chat] = field(default_factory=list)
    deleted: set[str] = field(default_factory=set)  # still to be erased, with their caches and attachments
    incomplete: list[Chat] = field(default_factory=list)

    def report(self) -> str:
        text = (
            f"The chat database was damaged. Cutaway recovered {count(len(self.chats) - len(self.deleted), 'chat')}"
        )
        if not self.incomplete:
            return f"{text}, and found nothing missing from them." if self.chats else f"{text}."
        names = ", ".join(f"“{chat.title}”" for chat in self.incomplete[:_MOST_NAMED])
        more = len(self.incomplete) - _MOST_NAMED
        return f"{text}. Messages or details were lost from {names}" + (f" and {more:,} more." if more > 0 else ".")


def _messages_by_chat(rows: Rows, chats: dict[str, Chat]) -> tuple[dict[str, list[Node]], set[str]]:
    """Also the chats in which a message was read only in part."""
    nodes: dict[int, tuple[Node, str, bool]] = {}
    for row in rows["messages"]:
        with suppress(RecordError):
            node, is_whole = node_from(row)
            if is_whole or node.content:
                nodes.setdefault(node.id, (node, str(row.get("chat")), is_whole))
    # A message whose chat is garbled belongs where its parent or its child does.
    homes = {node.parent: chat for node, chat, _ in nodes.values() if node.parent and chat in chats}
    homes |= {node.id: chat for node, chat, _ in nodes.values() if chat in chats}
    grouped: dict[str, list[Node]] = {}
    partial = set()
    for _, (node, chat, is_whole) in sorted(nodes.items()):
        home = homes.get(node.id) or homes.get(node.parent or 0) or chat
        grouped.setdefault(home, []).append(node)
        if not is_whole:
            partial.add(home)
    return grouped, partial


def recover(rows: Rows) -> Recovered:
    recovered = Recovered()
    chats: dict[str, Chat] = {}
    for row in rows["chats"]:
        with suppress(RecordError):
            chat, is_deleted = chat_from(row)
            if chats.setdefault(chat.id, chat) is chat and is_deleted:
                recovered.deleted.add(chat.id)
    grouped, partial = _messages_by_chat(rows, chats)
    emptied = {chat.leaf: chat for chat in chats.values() if chat.leaf and chat.id not in grouped}
    for lost_id in grouped.keys() - chats.keys():
        nodes = grouped[lost_id]
        if renamed := next((emptied.pop(node.id) for node in nodes if node.id in emptied), None):
            chats[lost_id] = chats.pop(renamed.id)  # it was the chat's own id that was garbled
            recovered.deleted.discard(renamed.id)
            renamed.id = lost_id
        else:
            title = title_from(nodes[0].content)
            chats[lost_id] = Chat(
                title, id=lost_id, created=nodes[0].created, updated=nodes[-1].created, unreadable=1
            )
    pictures: dict[str, list[dict[str, Any]]] = {}
    for row in rows["pictures"]:
        pictures.setdefault(str(row.get("chat")), []).append(row)
    for chat in chats.values():
        nodes = grouped.get(chat.id, [])
        known = {None, *(node.id for node in nodes)}
        has_gaps = chat.leaf not in known or any(node.parent not in known for node in nodes)
        chat.restore(nodes)
        chat.unreadable += add_pictures(chat, pictures.get(chat.id, ()))
        recovered.chats.append(chat)
        if (has_gaps or chat.unreadable or chat.id in partial) and chat.id not in recovered.deleted:
            recovered.incomplete.append(chat)
    return recovered
