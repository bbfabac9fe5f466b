"""What the API needs of whatever serves it."""

from collections.abc import Callable
from dataclasses import dataclass

from cutaway_engine import Engine, Event, Request


@dataclass(frozen=True, slots=True)
class Host:
    """What serves: `cutaway serve`, or the window. The functions are called on the server's threads."""

    engine: Engine
    model: Callable[[], str]
    embedder: Callable[[], str]
    wake: Callable[[], object] = bool  # returns once the model is loaded or loading
    watch: Callable[[Request, Event | None], object] = lambda request, event: None  # None ends a request
