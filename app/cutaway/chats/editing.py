"""Copies of a chat, and of the start of a reply."""

from collections.abc import Sequence
from dataclasses import replace

from . import titles
from .reply_info import ReplyInfo
from .tree import Chat, Node, new_id, relinked


def copy(chat: Chat, nodes: Sequence[Node], mark: str) -> Chat:
    """A new chat of these messages, whose parents are among them. The `mark` is added to its title."""
    ids: dict[int | None, int | None] = {node.id: new_id() for node in nodes}
    made = Chat(chat.title, chat.settings, project=chat.project, private=chat.private)
    for node in nodes:
        status = "stopped" if node.status == "writing" else node.status
        twin = replace(node, parent=ids.get(node.parent), status=status, info=relinked(node.info, ids), _trace=None)
        twin.id = ids[node.id] or 0
        made.add(twin)
    made.leaf = ids.get(chat.leaf, made.leaf)
    made.titled_from = ids.get(chat.titled_from)
    source = chat.nodes.get(chat.titled_from or 0)
    if source and not made.titled_from and titles.is_made_from(chat, source):  # deleting that would not reach here
        titles.take_from(made, titles.first_question(made))
    made.title = f"{made.title or 'New chat'} ({mark})"
    made.named = True
    return made


def snapshot(chat: Chat) -> Chat:
    """The chat as it is now, for another thread to read while a reply goes on."""
    return replace(chat, nodes={number: replace(node) for number, node in chat.nodes.items()})


def reply_before(reply: Node, index: int) -> Node:
    """A new version of a reply that holds only its tokens before `index`."""
    assert reply.trace
    text_end, reasoning_end = reply.trace.ends_before(index)
    version = Node("assistant", reply.content[:text_end], reply.parent, reply.reasoning[:reasoning_end])
    version.trace = reply.trace.before(index)
    version.info = reply.info.grounds | reply.info.only("model")
    if repeats := reply.info.repeats_before(text_end, reasoning_end):
        version.info |= ReplyInfo(repeats=repeats)
    if reply.content and reasoning_end == len(reply.reasoning):  # it has all of the thought
        version.info |= reply.info.only("reasoning_s", "thought_cut")
    return version
