"""Examples from a JSON Lines file, a folder of chats, or the replies that were marked as good."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from cutaway_engine import Example, Request, RequestError

from ..answering.prompt import Prompt
from ..chats.store import Store
from ..chats.tree import Chat, Node
from ..errors import AppError
from ..protocols import chat_completions
from ..text import textfile

_MOST_NAMED = 5
_EXCHANGES = 3  # of a chat, that an example holds: its own, and those that lead up to it


def _from_line(line: str, number: int) -> Example:
    try:
        body = json.loads(line)
    except (ValueError, RecursionError):
        raise RequestError('It is not JSON. Give one {"messages": [...]} on each line.') from None
    return Example(request=chat_completions.read(body).request(), label=f"line {number}")


def from_file(file: Path) -> list[Example]:
    """Raises AppError, with the number of each bad line."""
    with file.open("rb") as stream:
        lines = textfile.read(stream, file.name).split("\n")
    examples = []
    faults = []
    for number, line in enumerate(lines, start=1):
        try:
            examples += [_from_line(line.lstrip("\ufeff"), number)] if line.strip() else []
        except RequestError as error:
            faults.append(f"{file.name}, line {number}: {error}")
    if faults:
        more = f" And {len(faults) - _MOST_NAMED:,} more lines." if faults[_MOST_NAMED:] else ""
        raise AppError(" ".join(faults[:_MOST_NAMED]) + more)
    return examples


def _is_answer(node: Node) -> bool:
    return (
        node.role == "assistant"
        and node.status == "done"
        and bool(node.content.strip())
        and not node.info.calls_tools
    )


def _from_replies(chat: Chat, replies: Iterable[Node]) -> Iterator[Example]:
    for reply in filter(_is_answer, replies):
        path = chat.path(reply.id)
        questions = [place for place, node in enumerate(path) if node.role == "user"][-_EXCHANGES:]
        if not questions or path[questions[-1]].pictures:
            continue
        # Another chat's words are learnt only if that chat is chosen too.
        nodes = [
            replace(node, pictures=(), info=node.info.with_recalled(lambda found: None if found.chat else found))
            for node in path[questions[0] :]
        ]
        request = Request(messages=Prompt.of(chat, nodes, chat.settings).request.messages)
        yield Example(
            request=request, label=f"“{chat.title}”, message {len(path)}", group=chat.id, learns_all=False
        )


def from_folder(store: Store, folder: str) -> list[Example]:
    """Each whole reply on the shown branches. A private chat is in no store on disk, so it is never among them."""
    if folder not in store.folders():
        raise AppError(f"There is no folder of chats called “{folder}”. The sidebar shows those that there are.")
    chats = (
        store.load(chat) for chat in sorted(summary.id for summary in store.summaries() if summary.folder == folder)
    )
    return [example for chat in chats for example in _from_replies(chat, chat.path())]


def marked_good(store: Store) -> list[Example]:
    chats = map(store.load, store.with_good_replies())
    return [
        example
        for chat in chats
        for example in _from_replies(chat, (node for node in chat.nodes.values() if node.info.good))
    ]
