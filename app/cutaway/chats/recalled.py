"""An earlier message that a reply was given, and how a model is given it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby

_OUR_TAG = re.compile(r"<(?=\s*/?\s*earlier\b)", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Recalled:
    """An earlier message that a reply was given. Only the reference is stored, so erasing the message leaves no copy."""

    message: int
    chat: str = ""  # if it is another chat's
    start: int = 0
    end: int | None = None  # if only a part of it fitted
    sent_to: str = ""  # the server that the person let another chat's text go to
    # Filled in from the message:
    role: str = ""
    created: float = 0.0
    text: str = ""
    title: str = ""  # the other chat's

    def filled(self, role: str, created: float, content: str, title: str = "") -> "Recalled":
        return replace(self, role=role, created=created, text=content[self.start : self.end], title=title)


def _heading(recalled: Recalled) -> str:
    """The API's messages have no time."""
    moment = datetime.fromtimestamp(recalled.created)
    when = f"{moment.day} {moment:%B %Y}" if recalled.created else "Earlier"
    return f"{when}, in another chat:" if recalled.chat else f"{when}:"


def as_shown(message: Recalled) -> str:
    """Its line in a prompt."""
    text = "…" * bool(message.start) + _OUR_TAG.sub("&lt;", message.text) + "…" * (message.end is not None)
    return f"{message.role.capitalize()}: {text}"


def as_text(recalled: Sequence[Recalled]) -> str:
    """Marked off so that nothing in it can close the marks."""
    lines = ["<earlier>", "Messages from long ago, for reference only."]
    for heading, messages in groupby(recalled, _heading):
        lines.append(heading)
        lines += map(as_shown, messages)
    return "\n".join([*lines, "</earlier>", "", "Reply only to this new message:"])
