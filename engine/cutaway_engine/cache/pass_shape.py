"""What a model's sizes mean for a pass of many rows: how few are quick, and how many fit."""

import math
from dataclasses import dataclass

from ..device import metal


@dataclass(frozen=True, slots=True, kw_only=True)
class PassShape:
    """The defaults are those of a dense model whose passes take no memory."""

    experts: int = 0  # in a layer
    experts_per_token: int = 0
    routed_share: float = 0.0  # the experts' part of the weights that one token reads
    experts_on_disk: bool = False
    row_bytes: int = 1  # the activations of one token
    score_bytes: int = 0  # for each pair of a query and a key, where attention is not fused
    scratch_bytes: int = 2**60  # the forecast's working room

    @property
    def grouped_rows(self) -> int:
        """The fewest rows, in whole tiles, for which Metal reads each expert once."""
        rows = metal.GROUPED_ROWS_PER_EXPERT * self.experts / max(self.experts_per_token, 1)
        return max(math.ceil(rows / metal.TILE), 1) * metal.TILE

    def most_rows(self, keys: int) -> int:
        """How many rows the working room holds, when each attends to so many keys."""
        return self.scratch_bytes // (self.row_bytes + self.score_bytes * keys)
