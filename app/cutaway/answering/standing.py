"""A project's files that stand, whole, before the first question of each of its chats.

They are passages like any others: a reply brings them in, and later ones name them by their numbers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..chats.reply_info import NO_INFO, ReplyInfo
from ..chats.tree import Node
from ..documents import indexing
from ..documents.citations import Source
from ..documents.indexing import Progress
from . import grounding
from .budget import Budget
from .context import Context

WINDOW_SHARE = 0.6  # the most that they take, with the instructions and tools. The rest is the conversation's


def catch_up(context: Context) -> Iterator[Progress]:
    """Read again those of the project's files that have changed."""
    services = context.services
    if index := services.project_files(context.chat.project):
        yield from indexing.follow(index, context.cancel, services.preferences.scan_language)


def passages(context: Context) -> tuple[Source, ...]:
    """Those of the files that fit. They do not depend on the conversation, so all the chats share one cache of them."""
    index = context.services.project_files(context.chat.project)
    if not (index and (files := [file for file in index.files() if file.parts])):
        return ()
    room = context.backend.measure(replace(context.prompt([Node("user")]).request, chat=None)).result()
    budget = Budget(context.backend, room.window, int(room.window * WINDOW_SHARE) - room.pinned, context.cancel)
    return tuple(
        replace(source, stands=True) for source in grounding.whole_files(budget, index, files, budget.free)
    )


def brought_in(wanted: Sequence[Source], path: Sequence[Node]) -> ReplyInfo:
    """What the reply to `path` records of them. One that the branch has already keeps its number."""
    known = {
        replace(source, number=0): source.number for node in path for source in node.info.sources if source.stands
    }
    new = grounding.arranged([], path, [source for source in wanted if source not in known])
    numbers = [*(known[source] for source in wanted if source in known), *(source.number for source in new)]
    return ReplyInfo(sources=tuple(new), standing=tuple(sorted(numbers))) if wanted else NO_INFO


def unwritten_reply(wanted: Sequence[Source], path: Sequence[Node]) -> Node:
    """For the prompt that the next reply will begin with."""
    return Node("assistant", info=brought_in(wanted, path))
