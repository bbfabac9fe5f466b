"""Chats as Markdown, self-contained HTML, or JSON that imports back whole."""

import json
from collections.abc import Iterable, Iterator
from html import escape
from string import Template
from typing import Literal

import cutaway_resources

from ...documents import citations
from ..tree import Chat, Node
from . import formats

Format = Literal["json", "md", "html"]
_SPEAKERS = {"user": "You", "assistant": "Assistant", "system": "System", "tool": "Tool"}


def _notes(chat: Chat, node: Node) -> list[str]:
    """A tool's call, or what a reply saw and cited."""
    if node.call:
        return [f"{node.call.name} {node.call.arguments}"]
    given = chat.given(node)
    cited = [f"[{source.number}] {source.title}" for source in citations.cited(node.content, given)]
    return list(filter(None, [citations.coverage(given, node.info.get("unseen", ())), *cited]))


def _markdown(chat: Chat) -> Iterator[str]:
    yield f"# {' '.join(chat.title.split())}\n\n"
    if chat.settings.system_prompt:
        yield f"## System\n\n{chat.settings.system_prompt}\n\n"
    for node in chat.path():
        yield f"## {_SPEAKERS[node.role]}\n\n"
        if node.reasoning:
            yield (
                "".join(f"> {line}\n" for line in ["**Reasoning**", "", *node.reasoning.strip().splitlines()])
                + "\n"
            )
        if node.call:
            yield formats.fenced("\n".join([*_notes(chat, node), node.content])) + "\n\n"
        else:
            yield from (f"{text}\n\n" for text in (node.content, *_notes(chat, node)))


def _html(chat: Chat) -> Iterator[str]:
    from ...text.markup.html import to_html

    yield f'<article><h1 dir="auto">{escape(chat.title)}</h1>\n'
    if chat.settings.system_prompt:
        prompt = escape(chat.settings.system_prompt)
        yield f'<details><summary>System prompt</summary><p class="typed">{prompt}</p></details>\n'
    for node in chat.path():
        if node.role == "user":
            yield f'<section class="user typed" aria-label="You">{escape(node.content)}</section>\n'
            continue
        notes = "".join(f'<p class="typed"><small>{escape(note)}</small></p>' for note in _notes(chat, node))
        if node.call:
            yield f'<details><summary>Tool</summary>{notes}<p class="typed">{escape(node.content)}</p></details>\n'
            continue
        reasoning = (
            f"<details><summary>Reasoning</summary>{to_html(node.reasoning)}</details>" if node.reasoning else ""
        )
        yield f'<section aria-label="{_SPEAKERS[node.role]}">{reasoning}{to_html(node.content)}{notes}</section>\n'
    yield "</article>\n"


def _page_head(title: str) -> str:
    colours = cutaway_resources.read_json("colours.json")
    schemes = {
        scheme: "".join(f"--{name}:{pair[scheme]};" for name, pair in colours.items())
        for scheme in ("light", "dark")
    }
    return Template(cutaway_resources.read_text("export.html")).substitute(schemes, title=escape(title))


def export(chats: Chat | Iterable[Chat], form: Format) -> Iterator[str]:
    """One chat, or many in one document, piece by piece."""
    several = [chats] if isinstance(chats, Chat) else chats
    if form == "md":
        for chat in several:
            yield from _markdown(chat)
    elif form == "html":
        yield _page_head(chats.title if isinstance(chats, Chat) else "Chats")
        for chat in several:
            yield from _html(chat)
        yield "</body></html>\n"
    elif isinstance(chats, Chat):
        yield json.dumps(formats.to_json(chats), ensure_ascii=False, indent=1) + "\n"
    else:
        yield "["
        for index, chat in enumerate(chats):
            yield ("," if index else "") + "\n" + json.dumps(formats.to_json(chat), ensure_ascii=False)
        yield "\n]\n"
