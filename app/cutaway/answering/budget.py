"""How many tokens may be added to a prompt, and fitting text into them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cutaway_engine import Message, Request, Room

from ..backends.backend import Backend
from ..documents.citations import Source, as_data
from ..waiting import NEVER, Cancel

MOST_EXCERPTS = 8
_WIDEST_TOKEN = 12  # characters, on average, in any real text


@dataclass(frozen=True, slots=True)
class Budget:
    """The room, in tokens, beside a request's current exchange."""

    backend: Backend
    window: int
    free: int  # with every older turn rotated out, and room left to answer
    cancel: Cancel

    @classmethod
    def beside(
        cls, backend: Backend, request: Request, cancel: Cancel = NEVER, whole: Room | None = None
    ) -> "Budget":
        """`whole` is the request's room, if it has been measured."""
        asked = max(place for place, message in enumerate(request.messages) if message.role == "user")
        kept = tuple(
            message for place, message in enumerate(request.messages) if place >= asked or message.role == "system"
        )
        whole = whole or backend.measure(request).result()
        alone = backend.measure(replace(request, messages=kept, chat=None)).result()
        free = alone.left - (whole.pinned - alone.pinned) - min(request.max_tokens, whole.window // 4)
        return cls(backend, whole.window, free, cancel)

    def tokens(self, text: str) -> int:
        self.cancel.check()
        if len(text) > self.window * _WIDEST_TOKEN:
            return self.window + 1
        return self.backend.measure(Request(messages=(Message("user", text),))).result().question

    def cost(self, sources: Sequence[Source]) -> int:
        return self.tokens(as_data(sources)) + 3 * len(sources) if sources else 0  # their numbers are still to come

    def after(self, sources: Sequence[Source]) -> "Budget":
        return replace(self, free=self.free - self.cost(sources))

    def shorten(self, text: str, most: int) -> str:
        text = text[: max(most, 0) * _WIDEST_TOKEN]
        while text and (size := self.tokens(text)) > most:
            text = text[: len(text) * most * 9 // (size * 10)]
        return text

    def fill(self, ranked: Sequence[Source], most: int) -> list[Source]:
        """As many of the best as fit, or else the start of the very best."""
        chosen: list[Source] = []
        for source in ranked:
            if len(chosen) < MOST_EXCERPTS and self.cost([*chosen, source]) <= most:
                chosen.append(source)
            elif not chosen and (
                text := self.shorten(source.text, most - self.cost([replace(source, text="", cut=True)]))
            ):
                return [replace(source, text=text, cut=text != source.text)]
        return chosen
