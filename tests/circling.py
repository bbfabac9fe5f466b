"""A model whose draws are led round in a circle."""

import mlx.core as mx
import numpy as np

from cutaway_engine.generation.sampling import Sampler
from support import on_engine

ROUND = "I am at an old inn by a sea of my own. It is up to me to go on or to be so. "
CIRCLE = "Well. " + ROUND * 20
BEFORE = "Well. " + ROUND
WAY_OUT = "Zed left."


def leader(monkeypatch):
    """The model prefers a text, and takes the way out only where that is barred. A stubborn one never does."""
    choose = Sampler.choose

    def lead(engine, text=CIRCLE, *, stubborn=False):
        vocabulary = on_engine(engine, lambda loaded: loaded.model.vocabulary)
        usual, other = (vocabulary.encode(each) + [min(vocabulary.end_tokens)] * 40 for each in (text, WAY_OUT))

        def leading(sampler, logits, written, unread=None, draft=None):
            known = [*written, *([] if unread is None else unread.tolist())]
            wishes = np.zeros(logits.shape, np.float32)
            for row, wish in enumerate(wishes):
                so_far = [*known, *([] if draft is None else mx.array(draft).tolist()[:row])]
                if other[0] in so_far:
                    wish[other[len(so_far) - so_far.index(other[0])]] = 100
                else:
                    wish[other[0]] = 50
                    wish[usual[len(so_far)]] = 1e6 if stubborn else 100
            return choose(sampler, mx.array(wishes), written, unread, draft)

        monkeypatch.setattr(Sampler, "choose", leading)

    return lead
