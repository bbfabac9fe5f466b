"""What is searched for: its words, what an embedding model makes of them, and whether they bear on what was searched."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from cutaway_engine import Embedded, Engine

if TYPE_CHECKING:
    import numpy as np

# A message is compared with these by meaning, so they serve every language that the embedding model knows.
_SMALL_TALK = "A greeting, thanks or goodbye."
_REQUEST = "Explain this text in more detail."
_NEAR = 0.3  # a cosine
_CLEARLY_NEARER = 0.15
_BETWEEN_CLAUSES = re.compile(r"[.,;:!?\n。，、！？،؟।]")
_MOST_CLAUSES = 6
_LONGEST_CLAUSE = 32  # characters. A longer one, such as a question about a farewell, says something


class Bearing(IntEnum):
    """What the evidence says of a message and some texts. Of several, the highest holds."""

    UNCLEAR = 0  # it names nothing in them, as “tell me more” and “summarise this” do not
    SMALL_TALK = 1
    NAMED = 2
    QUOTED = 3  # one of them holds most of its words


@dataclass(frozen=True, slots=True)
class Query:
    """Either its words or its vector may be left out."""

    words: str
    vector: "np.ndarray | None" = None
    near_small_talk: float = 0.0  # its cosine with small talk, which a text must beat to count as near
    is_small_talk: bool = False


class QueryMaker:
    """Embeds queries. It may be used from several threads."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._poles: dict[str, Embedded] = {}

    def _embedded(self, model: str, texts: list[str]) -> Embedded:
        if (embedded := self._engine.embed(model, texts, query=True).result()) is None:
            raise InterruptedError
        return embedded

    def query(self, text: str, model: str | None) -> Query:
        """Only its words, if the model is not on disk."""
        if not (model and self._engine.is_downloaded(model)):
            return Query(text)
        if model not in self._poles:
            self._poles[model] = self._embedded(model, [_SMALL_TALK, _REQUEST])
        small_talk, request = (self._poles[model].whole(place) for place in range(2))

        def is_social(vector: "np.ndarray") -> bool:
            return bool(vector @ small_talk > max(_NEAR, vector @ request + _CLEARLY_NEARER))

        vector = self._embedded(model, [text[-4000:]]).whole(0)
        clauses = [clause for part in _BETWEEN_CLAUSES.split(text[:4000]) if (clause := part.strip())]
        is_short = len(clauses) <= _MOST_CLAUSES and all(len(clause) <= _LONGEST_CLAUSE for clause in clauses)
        is_small_talk = is_short and is_social(vector)
        if is_small_talk and len(clauses) > 1:  # “Thanks! And the rent?”
            embedded = self._embedded(model, clauses)
            is_small_talk = all(is_social(embedded.whole(place)) for place in range(len(clauses)))
        return Query(text, vector, float(vector @ small_talk), is_small_talk)
