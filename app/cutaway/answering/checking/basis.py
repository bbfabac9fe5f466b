"""Which passage a sentence rests on, from how much less likely it is without each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...chats.check import Sentence

_LEAST_LOSS = 2.0  # nats that a sentence must lose without a passage to rest on it: seven times less likely


@dataclass(frozen=True, slots=True)
class GivenPassage:
    """A source or a recalled message, as it stands in the prompt."""

    text: str
    source: int = 0
    recalled: int = 0


def with_basis(sentence: Sentence, passages: Sequence[GivenPassage], losses: Sequence[float]) -> Sentence:
    """`losses` are what it loses without each passage. The last is what it loses without them all."""
    # An invented sentence is so unlikely that any change to the prompt can cost it a few nats. So ask this first.
    if losses[-1] < _LEAST_LOSS:
        return replace(sentence, basis="none")
    loss, passage = max(zip(losses, passages, strict=False), key=lambda pair: pair[0])
    sentence = replace(sentence, source=passage.source, recalled=passage.recalled)
    return replace(sentence, basis="passage" if loss >= _LEAST_LOSS else "several")
