"""Chats as Markdown, self-contained HTML, or JSON that imports back whole."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from ..project import Project
from ..store import Store
from ..tree import Chat
from . import html, markdown, own_json, projects

Format = Literal["json", "md", "html"]


def _as_json(chats: Iterable[Chat], store: Store | None, whole: Sequence[Project]) -> Iterator[dict[str, Any]]:
    """A project's files go with the first of its chats. One that has no chat gets an empty one for the purpose."""
    waiting = {project.name: project for project in whole}

    def written(chat: Chat) -> dict[str, Any]:
        data = own_json.write(chat)
        if store and (project := waiting.pop(chat.project.name, None)):
            data["project"]["files"] = list(projects.files_of(store, project))
        return data

    yield from map(written, chats)
    for project in list(waiting.values()):
        yield written(Chat(project.name, project=project)) | {"only_project": True}


def export(
    chats: Chat | Iterable[Chat], form: Format, store: Store | None = None, whole: Sequence[Project] = ()
) -> Iterator[str]:
    """One chat, or many in one document, piece by piece. In JSON, the `whole` projects keep their files."""
    several = [chats] if isinstance(chats, Chat) else chats
    if form == "md":
        for chat in several:
            yield from markdown.write(chat)
    elif form == "html":
        yield from html.write(chats.title if isinstance(chats, Chat) else "Chats", several)
    elif isinstance(chats, Chat):
        yield json.dumps(own_json.write(chats), ensure_ascii=False, indent=1) + "\n"
    else:
        yield "["
        for index, data in enumerate(_as_json(chats, store, whole)):
            yield ("," if index else "") + "\n" + json.dumps(data, ensure_ascii=False)
        yield "\n]\n"
