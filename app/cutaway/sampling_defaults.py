"""The sampling values that a model's publisher recommends."""

from cutaway_engine import Loaded, Sampling

from . import catalogue


def recommended(model: Loaded, thinking: bool | None) -> Sampling | None:
    """The catalogue's values, or else the repository's. A `thinking` of None is the template's default."""
    entry = catalogue.find(model.model)
    if entry is None or entry.sampling is None:
        return model.recommended
    if model.is_switched_to_think(thinking) and entry.thinking_sampling:
        return entry.thinking_sampling
    return entry.sampling
