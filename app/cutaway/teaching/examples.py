"""Examples from a project's chats, or from the replies that were marked as good."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from cutaway_engine import FEWEST_EXAMPLES, Example, Request

from ..answering.prompt import Prompt
from ..chats.store import Store
from ..chats.tree import Chat, Node
from ..errors import AppError

_EXCHANGES = 3  # of a chat, that an example holds: its own, and those that lead up to it


def _questions(path: Sequence[Node]) -> list[int]:
    return [place for place, node in enumerate(path) if node.role == "user"][-_EXCHANGES:]


def _flaw(path: Sequence[Node]) -> str:
    """Why the reply at the end of a path is no example, if it is not."""
    reply, questions = path[-1], _questions(path)
    if reply.status == "length":
        return "cut off at the length limit (Continue finishes one)"
    if reply.status != "done":
        return "stopped before the end"
    if not reply.content.strip() or not questions:
        return "with no words or no question"
    return "about a picture" if path[questions[-1]].pictures else ""


def _from_replies(chat: Chat, replies: Iterable[Node], flaws: Counter[str]) -> Iterator[Example]:
    for reply in replies:
        if reply.role != "assistant" or reply.info.calls_tools:
            continue
        path = chat.path(reply.id)
        if flaw := _flaw(path):
            flaws[flaw] += 1
            continue
        # Another chat's words are learnt only if that chat is chosen too.
        nodes = [
            replace(node, pictures=(), info=node.info.with_recalled(lambda found: None if found.chat else found))
            for node in path[_questions(path)[0] :]
        ]
        request = Request(messages=Prompt.of(chat, nodes, chat.settings).request.messages)
        yield Example(
            request=request, label=f"“{chat.title}”, message {len(path)}", group=chat.id, learns_all=False
        )


def _from_chats(chats: Iterable[Chat], replies_of: Callable[[Chat], Iterable[Node]]) -> list[Example]:
    """Raises AppError if too few are left once the flawed replies are left out."""
    flaws: Counter[str] = Counter()
    examples = [example for chat in chats for example in _from_replies(chat, replies_of(chat), flaws)]
    if flaws and len(examples) < FEWEST_EXAMPLES:
        reasons = "; ".join(f"{count:,} {flaw}" for flaw, count in flaws.most_common())
        raise AppError(
            f"Training needs {FEWEST_EXAMPLES} examples, and these chats give {len(examples)}. "
            f"Only whole replies in words are learnt. Left out: {reasons}."
        )
    return examples


def from_project(store: Store, name: str) -> list[Example]:
    """Each whole reply on the shown branches. A private chat is in no store on disk, so it is never among them."""
    if not (listed := store.in_project(name)):
        raise AppError(f"No project called “{name}” has any chats. The sidebar shows the projects.")
    chats = map(store.load, sorted(summary.id for summary in listed))
    return _from_chats(chats, Chat.path)


def marked_good(store: Store) -> list[Example]:
    chats = map(store.load, store.with_good_replies())
    return _from_chats(chats, lambda chat: (node for node in chat.nodes.values() if node.info.good))
