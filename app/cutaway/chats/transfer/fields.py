"""What the formats share: times as apps write them, ids that stay the same, and fenced code."""

import hashlib
import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BeforeValidator

from ..tree import Chat, Node

NOT_IMPORTED = "[An attachment that was not imported"
_LATEST_SECONDS = 1e11  # a larger number counts milliseconds


def _seconds(value: Any) -> float | None:
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        try:
            moment = datetime.fromisoformat(value)
        except (TypeError, ValueError):
            return None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if seconds > _LATEST_SECONDS:
        seconds /= 1000
    return seconds if 0 < seconds < _LATEST_SECONDS else None


# Seconds, milliseconds or an ISO date. One that makes no sense is not worth a conversation, and becomes None.
Time = Annotated[float | None, BeforeValidator(_seconds)]


def stable_id(*facts: Any) -> str:
    """The same for the same conversation, so that importing it twice adds nothing."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def fenced(text: str, language: str = "") -> str:
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{text}\n{fence}" if text.strip() else ""


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def not_imported(name: str = "") -> str:
    return f"{NOT_IMPORTED}{f': {name}' if name else ''}]"


def split_reasoning(text: str) -> tuple[str, str]:
    """A reply's answer, and the reasoning that a local model wrote before it."""
    found = re.match(r"\s*<(think|thinking|reasoning)>(.*?)(?:</\1>|\Z)(.*)", text, re.DOTALL)
    return (found[3].strip(), found[2].strip()) if found else (text, "")


def link(chat: Chat, entries: Sequence[tuple[str, str | None, Node]], shown: str = "") -> None:
    """Add messages that name their parents by key. The `shown` one ends the branch that is shown, or else the last."""
    ids = {key: node.id for key, _, node in entries}
    for _, parent, node in entries:
        node.parent = ids.get(parent or "")
    chat.leaf = ids.get(shown)
    chat.restore(node for _, _, node in entries)
