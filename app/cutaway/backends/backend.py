"""What a turn needs of whatever answers it. The local `Engine` is one as it stands."""

from typing import Protocol

from cutaway_engine import Finished, Job, Request, Room


class Backend(Protocol):
    """Answers requests, and says what they need of its window."""

    def generate(self, request: Request) -> Job[Finished]: ...

    def measure(self, request: Request) -> Job[Room]: ...
