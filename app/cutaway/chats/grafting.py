"""Bringing another copy of a chat into it, as importing it again does."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from .tree import Chat, Node, relinked


def _is_twin(ours: Node, theirs: Node, text: str, *, has_same_parent: bool) -> bool:
    """Since the copy was made, a reply may have been continued, and a tool's result erased."""
    if ours.role != theirs.role:
        return False
    if ours.created == theirs.created and (ours.content.startswith(text) or ours.call):
        return bool(text or ours.content == text)
    return has_same_parent and ours.content == text


def graft(chat: Chat, other: Chat, as_stored: Callable[[str], str]) -> list[Node]:
    """Add the messages that `chat` lacks, but not those that were deleted from it. Returns all that changed."""
    unmatched = chat.children()
    erased = Counter(chat.erased)
    twins: dict[int | None, int | None] = {}
    # For each of theirs: the message that its children follow here, and the nearest that was here before.
    parents: dict[int | None, int | None] = {None: None}
    anchors: dict[int | None, int | None] = {None: None}
    changed = []
    for node in other.nodes.values():
        parent = parents[node.parent]
        anchor = anchors[node.parent]
        text = as_stored(node.content)
        candidates = unmatched.get(anchor, [])
        matches = [ours for ours in candidates if _is_twin(ours, node, text, has_same_parent=parent == anchor)]
        if twin := min(
            matches, key=lambda ours: (ours.content != text, ours.created != node.created), default=None
        ):
            candidates.remove(twin)
            anchor = twin.id
            if twin.parent != parent:  # what damage took from between them is back
                twin.parent = parent
                changed.append(twin)
        elif erased[node.created]:
            erased[node.created] -= 1
        else:
            twin = chat.nodes[node.id] = replace(node, parent=parent, info=relinked(node.info, twins))
            changed.append(twin)
        twins[node.id] = twin.id if twin else None
        parents[node.id] = twin.id if twin else parent
        anchors[node.id] = anchor
    if changed:
        _show_the_later_branch(chat, other, parents[other.leaf])
    return changed


def _show_the_later_branch(chat: Chat, other: Chat, their_leaf: int | None) -> None:
    """An earlier copy changes the shown branch only by going on from its end."""
    goes_on = chat.leaf is None or any(node.id == chat.leaf for node in chat.path(their_leaf))
    if their_leaf and (goes_on or other.updated > chat.updated):
        chat.leaf = their_leaf
    chat.updated = max(chat.updated, other.updated)
