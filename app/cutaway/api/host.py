"""What the API needs of whatever serves it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from uuid import UUID, uuid4

from cutaway_engine import Engine, Event, ModelOptions, Request, SpeechOptions, Stats

from ..preferences import Preferences


@dataclass(frozen=True, slots=True)
class Served:
    """A request for a reply, and how far it has come."""

    route: str
    program: str
    state: str = "Waiting"
    question: str = ""  # the start of its last message
    stats: Stats | None = None
    arrived: float = field(default_factory=time.time)
    id: UUID = field(default_factory=uuid4)


@dataclass(frozen=True, slots=True)
class Access:
    """Who may call, beside a program that sends the key to 127.0.0.1."""

    origins: Sequence[str] = ()  # web pages, which always need the key
    hosts: Sequence[str] = ()  # other names for this machine, such as a container has for it
    needs_key: bool = True


@dataclass(frozen=True, slots=True)
class Host:
    """What serves: `cutaway serve`, or the window.

    The functions are called on the server's threads, for several requests at once. Each one's calls come in order.
    """

    engine: Engine
    model: Callable[[], str]
    embedder: Callable[[], str]
    wake: Callable[[], object] = lambda: None  # returns once the model is loaded or loading
    watch: Callable[[Request, Event | None], object] = lambda request, event: None  # None ends a request
    note: Callable[[Served], object] = lambda served: None
    speech: Callable[[], SpeechOptions] = Preferences().speech_options
    rotates: bool = False  # a request that does not give `truncation` has "auto"
    options: Callable[[], ModelOptions] | None = None  # how its model is loaded, if not by the defaults
    switches: bool = False  # a request may have another installed model loaded
    keeps_caches: bool = False  # on disk
