"""A chat's shown branch as Markdown."""

from collections.abc import Iterator

from ..tree import Chat
from .captions import SPEAKERS, notes_of
from .fields import fenced


def write(chat: Chat) -> Iterator[str]:
    yield f"# {' '.join(chat.title.split())}\n\n"
    if chat.instructions:
        yield f"## System\n\n{chat.instructions}\n\n"
    for node in chat.path():
        yield f"## {SPEAKERS[node.role]}\n\n"
        yield from (f"![A picture]({picture.data_url})\n\n" for picture in node.pictures)
        if node.reasoning:
            yield from (f"> {line}\n" for line in ["**Reasoning**", "", *node.reasoning.strip().splitlines()])
            yield "\n"
        if node.call:
            yield fenced("\n".join([*notes_of(chat, node), node.content])) + "\n\n"
        else:
            notes = (fenced(note) if "\n" in note else note for note in notes_of(chat, node))
            yield from (f"{text}\n\n" for text in (node.content, *notes))
