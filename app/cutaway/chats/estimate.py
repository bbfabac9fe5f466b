"""The sampler's effect on a stored token, estimated from its top ten and the mass of the rest."""

import math

from cutaway_engine import Candidate, Sampling

from .trace import Step

_MOST_IN_TAIL = 200


def estimate(step: Step, pieces: dict[int, str], sampling: Sampling) -> tuple[Candidate, ...]:
    """Penalties are left out: they act on logits, which are not stored."""
    known = dict(step.top) | {step.id: step.logprob}
    tail = max(1 - sum(map(math.exp, known.values())), 0)
    scores = {token: value + sampling.logit_bias.get(token, 0) for token, value in known.items()}
    if tail > 1e-3:  # taken as equal tokens, each half as likely as the tenth
        count = min(math.ceil(2 * tail / max(math.exp(min(known.values())), 1e-9)), _MOST_IN_TAIL)
        scores |= dict.fromkeys(range(-count, 0), min(math.log(tail / count), min(known.values()) - 1e-6))
    most = (sampling.top_k or None) if sampling.temperature else 1
    order = sorted(scores, key=lambda token: -scores[token])[:most]
    weights = [math.exp((scores[token] - scores[order[0]]) / max(sampling.temperature, 1e-4)) for token in order]
    survivors: dict[int, float] = {}
    ahead = 0.0
    enough = sampling.top_p * sum(weights)
    for token, weight in zip(order, weights, strict=True):
        if not survivors or (ahead < enough and weight >= sampling.min_p):
            survivors[token] = weight
        ahead += weight
    total = sum(survivors.values())
    return tuple(
        Candidate(id=token, piece=pieces[token], model=math.exp(value), sampled=survivors.get(token, 0) / total)
        for token, value in sorted(known.items(), key=lambda item: -item[1])
    )
