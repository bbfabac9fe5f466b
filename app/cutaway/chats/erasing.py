"""Taking messages and files out of a chat's tree, with all that was made from them.

The store does this to what it holds, and the window to what it shows, so the two agree.
"""

from collections.abc import Callable, Collection, Container, Iterable
from dataclasses import dataclass, field
from pathlib import PurePath

from ..documents.citations import Source, as_data
from . import titles
from .ledger import Deletion
from .reply_info import ReplyInfo
from .tree import Chat, Node


@dataclass(slots=True)
class Erased:
    """What came of a deletion."""

    messages: set[int] = field(default_factory=set)
    changed: list[Node] = field(default_factory=list)  # of those that stay


def _with_descendants(
    chat: Chat, ids: Iterable[int], follows: Callable[[Node], object] = lambda _: True
) -> set[int]:
    found = set(ids)
    for node in chat.nodes.values():  # parents come first
        if node.parent in found and follows(node):
            found.add(node.id)
    return found


def messages_of(chat: Chat, deletion: Deletion) -> set[int]:
    """A message takes the results of its calls, which mean nothing without it. A version takes all that follows."""
    named = [number for number in chat.nodes if str(number) == deletion.target]
    return _with_descendants(chat, named, lambda node: node.call or deletion.kind == "version")


def files_of(chat: Chat, messages: Collection[int], attached: Iterable[str]) -> list[str]:
    """The paths of the files of which an edition came with these messages and no other. Some may not be `attached`."""
    senders = [node for node in chat.nodes.values() if node.info.attachments]
    known = {*attached, *(source.path for node in chat.nodes.values() for source in node.info.sources)}
    names = {PurePath(path).name for path in known}
    known |= {entry for node in senders for entry in node.info.attachments if entry not in names}

    def is_only_theirs(path: str) -> bool:
        sent = [(node.edition_of(path), node.id in messages) for node in senders if node.came_with(path)]
        staying = {edition for edition, is_going in sent if not is_going}
        going = {edition for edition, is_going in sent if is_going}
        is_known = "" not in staying | going
        return bool(going - staying) and (is_known or not staying)

    return list(filter(is_only_theirs, sorted(known)))


def checked_after(chat: Chat, messages: Collection[int]) -> list[Node]:
    """The later replies whose checks would go with these messages."""
    later = _with_descendants(chat, messages).difference(messages)
    return [node for node in chat.nodes.values() if node.id in later and node.info.check]


def _drop_what_was_derived(chat: Chat, roots: Iterable[int]) -> list[Node]:
    """From these messages on, prompts held the text. A check's other answers may quote it, and a digest betray it."""
    affected = _with_descendants(chat, roots)
    nodes = [node for node in chat.nodes.values() if node.id in affected]
    for node in nodes:
        node.info = node.info.without("check")
        if record := node.info.prompt:
            node.info |= ReplyInfo(prompt=record.model_copy(update={"digest": ""}))
    return nodes


def withdraw(chat: Chat, messages: Container[int]) -> list[Node]:
    """Take messages out of what a chat's replies recalled. Returns those that changed."""
    replies = [
        node for node in chat.nodes.values() if any(found.message in messages for found in node.info.recalled)
    ]
    for node in replies:
        node.info = node.info.with_recalled(lambda found: None if found.message in messages else found)
    return _drop_what_was_derived(chat, [node.id for node in replies]) if replies else []


def _drop_sources(chat: Chat, is_going: Callable[[Node, Source], bool]) -> list[int]:
    """Returns the messages that brought any of them in."""
    gone_above: dict[int | None, set[int]] = {None: set()}
    bringers = []
    for node in chat.nodes.values():
        own = {source.number for source in node.info.sources if is_going(node, source)}
        gone = gone_above[node.id] = gone_above[node.parent] | own if own else gone_above[node.parent]
        if own:
            bringers.append(node.id)
            sources = tuple(source for source in node.info.sources if source.number not in own)
            node.info = node.info.without("whole") | ReplyInfo(sources=sources)
            if node.call:
                node.content = as_data(sources) if sources else "The result has been erased."
        if gone.intersection(node.info.given):
            node.info |= ReplyInfo(given=tuple(number for number in node.info.given if number not in gone))
    return bringers


def _remove_file(chat: Chat, deletion: Deletion) -> Erased:
    def is_going(_: Node, source: Source) -> bool:
        is_of_many_files = source.notes and not source.signature
        return is_of_many_files or any(map(deletion.is_of_path, source.paths))

    changed = _drop_what_was_derived(chat, _drop_sources(chat, is_going))
    for node in chat.nodes.values():
        if any(map(deletion.is_of_name, node.info.unseen)):
            node.info |= ReplyInfo(unseen=tuple(name for name in node.info.unseen if not deletion.is_of_name(name)))
            changed.append(node)
    return Erased(changed=changed)


def _shifted(info: ReplyInfo, gone: Collection[int]) -> ReplyInfo:
    """Its places in the branch, once those in `gone` have closed up."""

    def shift(place: int) -> int:
        return place - sum(other < place for other in gone)

    if cache := info.cache:
        info |= ReplyInfo(cache=cache.model_copy(update={"remembered_from": shift(cache.remembered_from)}))
    if prompt := info.prompt:
        info |= ReplyInfo(prompt=prompt.model_copy(update={"first": shift(prompt.first)}))
    return info


@dataclass(frozen=True, slots=True)
class _Above:
    """What a message inherits from the branch above it."""

    kept: int | None = None  # the nearest message that stays
    length: int = 0
    gone: tuple[int, ...] = ()  # the places of those that go
    passages: tuple[Source, ...] = ()  # that those brought in, and no later reply has taken over


def _close_up(chat: Chat, ids: Container[int]) -> int | None:
    """Returns the nearest message that stays on the shown branch.

    A file's passages outlast the reply that brought them in: the next that was given them takes them over.
    """
    states: dict[int | None, _Above] = {None: _Above()}
    for node in chat.nodes.values():
        above = states[node.parent]
        if node.id in ids:
            passages = above.passages + node.info.sources
            states[node.id] = _Above(above.kept, above.length + 1, (*above.gone, above.length), passages)
            continue
        taken = tuple(source for source in above.passages if source.number in node.info.given)
        if taken:
            node.info |= ReplyInfo(sources=taken + node.info.sources)
        if above.gone:
            node.info = _shifted(node.info, above.gone)
        node.parent = above.kept
        left = tuple(source for source in above.passages if source not in taken)
        states[node.id] = _Above(node.id, above.length + 1, above.gone, left)
    return states[chat.leaf].kept


def _remove_messages(chat: Chat, ids: set[int]) -> Erased:
    def is_going(node: Node, source: Source) -> bool:
        """A tool's passages are its message's own text, and notes and queries were written with the question in mind."""
        return bool(node.call and node.id in ids) or (
            source.is_made_for_a_question and not ids.isdisjoint({node.id, node.parent})
        )

    gone = [chat.nodes[number] for number in sorted(ids)]
    takes_title = any(titles.is_made_from(chat, node) for node in gone)
    withdraw(chat, ids)  # only later messages can have recalled them
    changed = [node for node in _drop_what_was_derived(chat, ids) if node.id not in ids]
    _drop_sources(chat, is_going)
    nearest = _close_up(chat, ids)
    chat.nodes = {number: node for number, node in chat.nodes.items() if number not in ids}
    chat.erased += tuple(node.created for node in gone)
    if chat.leaf in ids:
        chat.leaf = nearest
        if versions := chat.children().get(nearest):
            chat.show(versions[-1])
    if takes_title:
        titles.take_from(chat, titles.first_question(chat))
    return Erased(ids, changed)


def carry_out(chat: Chat, deletion: Deletion) -> Erased:
    """Of a message, a version or a file. Doing it again changes nothing."""
    if deletion.kind == "file":
        return _remove_file(chat, deletion)
    ids = messages_of(chat, deletion)
    return _remove_messages(chat, ids) if ids else Erased()
