"""Chats' shown branches as one self-contained web page."""

from collections.abc import Iterable, Iterator
from html import escape
from string import Template

import cutaway_resources

from ..tree import Chat
from .captions import SPEAKERS, notes_of


def _article(chat: Chat) -> Iterator[str]:
    from ...text.markup.html import to_html

    yield f'<article><h1 dir="auto">{escape(chat.title)}</h1>\n'
    if chat.settings.system_prompt:
        prompt = escape(chat.settings.system_prompt)
        yield f'<details><summary>System prompt</summary><p class="typed">{prompt}</p></details>\n'
    for node in chat.path():
        if node.role == "user":
            yield from (
                f'<img class="shown" alt="A picture" src="{picture.data_url}">' for picture in node.pictures
            )
            yield f'<section class="user typed" aria-label="You">{escape(node.content)}</section>\n'
            continue
        notes = "".join(f'<p class="typed"><small>{escape(note)}</small></p>' for note in notes_of(chat, node))
        if node.call:
            yield f'<details><summary>Tool</summary>{notes}<p class="typed">{escape(node.content)}</p></details>\n'
            continue
        reasoning = (
            f"<details><summary>Reasoning</summary>{to_html(node.reasoning)}</details>" if node.reasoning else ""
        )
        yield f'<section aria-label="{SPEAKERS[node.role]}">{reasoning}{to_html(node.content)}{notes}</section>\n'
    yield "</article>\n"


def _head(title: str) -> str:
    colours = cutaway_resources.read_json("colours.json")
    schemes = {
        scheme: "".join(f"--{name}:{pair[scheme]};" for name, pair in colours.items())
        for scheme in ("light", "dark")
    }
    return Template(cutaway_resources.read_text("export.html")).substitute(schemes, title=escape(title))


def write(title: str, chats: Iterable[Chat]) -> Iterator[str]:
    yield _head(title)
    for chat in chats:
        yield from _article(chat)
    yield "</body></html>\n"
