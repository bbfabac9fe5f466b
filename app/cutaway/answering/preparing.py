"""Getting a question ready to be answered: its files and pictures are noted, and its reply is briefed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..chats.reply_info import ReplyInfo
from ..chats.tree import Node
from ..text import wording
from ..waiting import POLL_SECONDS
from . import standing
from .approvals import Approval, Approvals
from .briefing import Briefing
from .changes import Changed
from .context import Context
from .erase import hide_deleted_files
from .saving import Saver

WAITING_FOR_FILES = "Waiting for its files"


def _new_attachments(context: Context, path: Sequence[Node]) -> dict[str, str]:
    """A question is sent with the files that no question before it was, or that have changed. Gives their editions."""
    attached = context.services.attachments(context.chat)
    return {
        file.path: file.edition
        for file in (attached.files() if attached else [])
        if not file.is_waiting
        and not any(node.came_with(file.path) and node.edition_of(file.path) in ("", file.edition) for node in path)
    }


def _note_what_came(context: Context, saver: Saver, path: Sequence[Node]) -> None:
    question = path[-1]
    before = question.info
    if new := _new_attachments(context, path):
        editions = {name: question.edition_of(name) for name in question.info.attachments} | new
        question.info |= ReplyInfo(attachments=tuple(editions), editions=tuple(editions.values()))
    if question.pictures and not context.settings.server:
        question.info |= ReplyInfo(
            picture_tokens=context.services.engine.count_pictures(question.pictures).result().each
        )
    if question.info != before:
        saver.save(question)


def _ask_about_other_chats(approvals: Approvals, reply: Node, server: str) -> Iterator[Changed]:
    if not (foreign := [found for found in reply.info.recalled if found.chat]):
        return
    question = f"Send {wording.count(len(foreign), 'recalled message')} from other chats to “{server}”?"
    is_allowed = False
    try:
        is_allowed = yield from approvals.ask(Approval(reply, question))
    finally:
        reply.info = reply.info.with_recalled(
            lambda found: replace(found, sent_to=server) if is_allowed or not found.chat else None
        )


def _wait_for_files(context: Context) -> Iterator[Changed]:
    def are_being_read() -> bool:
        return any(map(context.services.documents.reading.get, (context.chat.id, context.chat.project.id)))

    if are_being_read():
        yield Changed(WAITING_FOR_FILES)
    while are_being_read():
        context.cancel.check(POLL_SECONDS)


def prepare(context: Context, saver: Saver, approvals: Approvals, reply: Node, *, whole: bool) -> Iterator[Changed]:
    """Leaves on `reply` all that it brings into the prompt. With `whole`, every file is read to its end."""
    path = context.chat.path(reply.id)[:-1]
    if path[-1].role != "user":  # it follows tool calls, and its exchange has been briefed
        return
    yield from _wait_for_files(context)
    yield from (Changed(progress.text, progress.fraction) for progress in standing.catch_up(context))
    hide_deleted_files(context.services.documents, saver.store, context.chat.id)
    _note_what_came(context, saver, path)
    briefing = Briefing(context, saver.store, path)
    try:
        yield from briefing.steps(whole=whole)
    finally:
        reply.info = reply.info.without_grounds | briefing.given
    if server := context.settings.server:
        yield from _ask_about_other_chats(approvals, reply, server)
    yield Changed()
