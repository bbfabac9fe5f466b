"""A whole answer holds nothing that the loop guard took back."""

from collections import defaultdict
from collections.abc import Iterable

from cutaway_engine import Event, Rewind, Token


def kept(events: Iterable[Event]) -> list[Event]:
    """A reply's tokens that stand, sample by sample, and then its last event."""
    samples: defaultdict[int, list[Event]] = defaultdict(list)
    last: list[Event] = []
    for event in events:
        if isinstance(event, Token):
            samples[event.sample].append(event)
        elif isinstance(event, Rewind):
            tokens = samples[event.sample]
            del tokens[len(tokens) - event.tokens :]
        else:
            last = [event]
    return [token for tokens in samples.values() for token in tokens] + last
