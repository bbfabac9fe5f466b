"""Changes to a chat's tree that are more than adding to it: taking messages out, and copying."""

from collections.abc import Sequence
from dataclasses import replace

from .reply_info import ReplyInfo
from .tree import Chat, Node, new_id, relinked, title_from


def version_of(chat: Chat, node: Node) -> set[int]:
    """A message with all that follows it."""
    ids = {node.id}
    for other in chat.nodes.values():  # parents come first
        if other.parent in ids:
            ids.add(other.id)
    return ids


def message_of(chat: Chat, node: Node) -> set[int]:
    """A message with the results of its calls, which mean nothing without it."""
    ids = {node.id}
    for other in chat.nodes.values():
        if other.parent in ids and other.call:
            ids.add(other.id)
    return ids


def remove(chat: Chat, ids: set[int]) -> list[Node]:
    """What followed them closes up. Returns the messages that changed."""
    gone = {number: chat.nodes[number] for number in ids}
    places = [place for place, node in enumerate(chat.path()) if node.id in ids]
    changed: list[Node] = []

    def kept_above(number: int | None) -> int | None:
        while number in gone:
            number = gone[number].parent
        return number

    for node in chat.path():
        if (cache := node.info.cache) and (earlier := sum(place < cache.remembered_from for place in places)):
            node.info |= ReplyInfo(
                cache=cache.model_copy(update={"remembered_from": cache.remembered_from - earlier})
            )
            changed.append(node)
    if not chat.named and any(chat.title == title_from(node.content) for node in gone.values()):
        chat.title = ""
    chat.nodes = {number: node for number, node in chat.nodes.items() if number not in ids}
    for node in [node for node in chat.nodes.values() if node.parent in ids]:
        node.parent = kept_above(node.parent)
        changed.append(node)
    if chat.leaf in ids:
        chat.leaf = kept_above(chat.leaf)
        if versions := chat.children().get(chat.leaf):
            chat.show(versions[-1])
    return [node for node in dict.fromkeys([*changed, *chat.withdraw(ids)]) if node.id not in ids]


def copy(chat: Chat, nodes: Sequence[Node], title: str) -> Chat:
    """A new chat of these messages, whose parents are among them."""
    ids: dict[int | None, int | None] = {node.id: new_id() for node in nodes}
    made = Chat(title, chat.settings, folder=chat.folder, named=True, private=chat.private)
    for node in nodes:
        status = "stopped" if node.status == "writing" else node.status
        twin = replace(node, parent=ids.get(node.parent), status=status, info=relinked(node.info, ids), _trace=None)
        twin.id = ids[node.id] or 0
        made.add(twin)
    made.leaf = ids.get(chat.leaf, made.leaf)
    return made


def reply_before(reply: Node, index: int) -> Node:
    """A new version of a reply that holds only its tokens before `index`."""
    assert reply.trace
    text_end, reasoning_end = reply.trace.ends_before(index)
    version = Node("assistant", reply.content[:text_end], reply.parent, reply.reasoning[:reasoning_end])
    version.trace = reply.trace.before(index)
    version.info = reply.info.grounds | reply.info.only("model")
    return version
