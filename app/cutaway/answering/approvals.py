"""Waiting for the person to allow something."""

import threading
from collections.abc import Generator
from dataclasses import dataclass, field

from ..chats.tree import Node
from ..tools.tool import Question
from ..waiting import POLL_SECONDS, Cancel
from .changes import Changed


@dataclass(slots=True)
class Approval:
    """A tool call, or a reply's use of other chats, that waits for the person's answer."""

    call: Node
    question: str
    permission: str = ""
    asked: Question | None = None  # a server's own, which this stands for
    allowed: bool = False
    answered: threading.Event = field(default_factory=threading.Event)

    def answer(self, allowed: bool) -> None:
        self.allowed = allowed
        self.answered.set()


class Approvals:
    """Owns the one that a turn is waiting for."""

    def __init__(self, cancel: Cancel) -> None:
        self._cancel = cancel
        self.waiting: Approval | None = None

    def ask(self, approval: Approval) -> Generator[Changed, None, bool]:
        self.waiting = approval
        try:
            yield Changed("Waiting for you")
            while not approval.answered.wait(POLL_SECONDS):
                self._cancel.check()
        finally:
            self.waiting = None
        return approval.allowed
