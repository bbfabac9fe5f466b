"""Chats' shown branches as one self-contained web page."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from html import escape
from string import Template

import cutaway_resources

from ...previews import drawing
from ...text.markup.direction import is_right_to_left
from ..tree import Chat
from .captions import SPEAKERS, notes_of


def _way(text: str) -> str:
    return "rtl" if is_right_to_left(text) else "ltr"


def _with_drawing(language: str, source: str, code: str) -> str:
    """As pixels, which can load and run nothing in any viewer, and need none of the reader's fonts."""
    if not (notation := drawing.notation_of(language, source)):
        return code
    try:
        light, dark = (drawing.draw(notation, source, scheme) for scheme in ("light", "dark"))
    except drawing.DrawingError as error:
        return f"{code}<p><small>{escape(str(error))}</small></p>"
    by_day, by_night = (f"data:image/png;base64,{b64encode(drawn.png).decode()}" for drawn in (light, dark))
    other = f'<source media="(prefers-color-scheme: dark)" srcset="{by_night}">' if by_night != by_day else ""
    least = drawing.LEAST_SCALE[notation] * light.width
    image = f'<img alt="A diagram" width="{light.width:.0f}" style="min-width:{least:.0f}px" src="{by_day}">'
    note = f"<small>{escape(light.note)}</small>" if light.note else ""
    return (
        f'<figure><div class="wide" style="--day:{light.paper};--night:{dark.paper}"><picture>{other}{image}</picture>'
        f"</div>{note}<details><summary>Source</summary>{code}</details></figure>"
    )


def _article(chat: Chat) -> Iterator[str]:
    from ...text.markup.html import to_html

    yield f'<article><h1 dir="{_way(chat.title)}">{escape(chat.title)}</h1>\n'
    if chat.instructions:
        prompt = escape(chat.instructions)
        yield f'<details><summary>System prompt</summary><p class="typed">{prompt}</p></details>\n'
    for node in chat.path():
        if node.role == "user":
            yield from (
                f'<img class="shown" alt="A picture" src="{picture.data_url}">' for picture in node.pictures
            )
            question = escape(node.content)
            yield f'<section class="user typed" dir="{_way(node.content)}" aria-label="You">{question}</section>\n'
            continue
        notes = "".join(f'<p class="typed"><small>{escape(note)}</small></p>' for note in notes_of(chat, node))
        if node.call:
            yield f'<details><summary>Tool</summary>{notes}<p class="typed">{escape(node.content)}</p></details>\n'
            continue
        reasoning = (
            f"<details><summary>Reasoning</summary>{to_html(node.reasoning)}</details>" if node.reasoning else ""
        )
        answer = to_html(node.content, _with_drawing)
        yield f'<section aria-label="{SPEAKERS[node.role]}">{reasoning}{answer}{notes}</section>\n'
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
