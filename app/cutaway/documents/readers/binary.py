"""Asking the isolated reader for a binary file's text, within limits."""

import json
from collections.abc import Iterable

from ...errors import AppError
from ...waiting import Cancel
from .. import isolation
from ..passages import TextBlock
from .shown import Unread

MAX_SECONDS = 180
MAX_MEMORY_BYTES = 2 * 10**9


def run(name: str, data: bytes, cancel: Cancel, *arguments: str) -> bytes:
    try:
        return isolation.run([*isolation.READER, *arguments], data, cancel, MAX_SECONDS, MAX_MEMORY_BYTES)
    except isolation.OverLimitError as limit:
        raise AppError(f"{name} takes over {limit} to read. Split it.") from None


def blocks(name: str, data: bytes, unread: Unread, cancel: Cancel, *task: str) -> Iterable[TextBlock]:
    *lines, last = run(name, data, cancel, *task).splitlines() or [b""]
    if not last.startswith(b"{"):
        raise AppError(f"{name} is damaged, or is not the kind of file that its name says. Save it again.")
    if error := json.loads(last).get("error"):
        raise AppError(f"{name} {error}")
    unread.remark(json.loads(last)["note"])
    return map(TextBlock.from_json, lines)
