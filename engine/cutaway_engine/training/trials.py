"""Finding how long a batch may be, with no trial that could run the machine out of memory."""

import math
from collections.abc import Callable

FIRST_LENGTH = 16  # tokens
_LEAST_GROWTH = 1.03  # a smaller gain is not worth another trial


def longest_fitting(cost: Callable[[int], int], wanted: int, spare: int) -> int:
    """The most tokens, up to `wanted`, that were tried and took at most `spare` bytes. `cost` runs a trial."""
    fitting = 0
    length = min(FIRST_LENGTH, wanted)
    while (used := cost(length)) <= spare:
        fitting = length
        safe = int(fitting * math.sqrt(spare / max(used, 1)))  # nothing grows faster than attention's square
        length = min(2 * fitting, safe, wanted)
        if fitting == wanted or length < min(fitting * _LEAST_GROWTH, wanted):
            break
    return fitting
