"""How many of a mixture's experts to hold, and what the model then weighs. No weight is read."""

from dataclasses import replace

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten
from mlx_lm.models.switch_layers import SwitchGLU, SwitchMLP

from ..forecast import Forecast

# The rest of an expert is small, and stays in memory: its bias, and an adapter's matrices.
ON_DISK = ("weight", "scales", "biases")


class Mixture:
    """A model's layers of experts."""

    def __init__(self, module: nn.Module, per_token: int) -> None:
        found = {name: part for name, part in module.named_modules() if type(part) in (SwitchGLU, SwitchMLP)}
        self.count = max(map(_count, found.values()), default=0)  # experts in a layer; 0 in a dense model
        self.layers = {name: layer for name, layer in found.items() if _count(layer) == self.count}
        self.fewest_slots = min(max(per_token, 1), self.count)
        arrays = [named for layer in self.layers.values() for named in self.arrays_of(layer).items()]
        self.nbytes = sum(array.nbytes for _, array in arrays)
        self._readable_bytes = sum(array.nbytes for name, array in arrays if name.rpartition(".")[2] in ON_DISK)

    def arrays_of(self, layer: nn.Module) -> dict[str, mx.array]:
        """Those that have a part for each expert."""
        return {name: array for name, array in tree_flatten(layer.parameters()) if array.shape[:1] == (self.count,)}

    def slots_for(self, share: float) -> int:
        """Never fewer than one token uses."""
        return max(round(share * self.count), self.fewest_slots)

    def forecast(self, whole: Forecast, slots: int) -> Forecast:
        if slots == self.count:
            return whole
        weights = whole.weights - self._readable_bytes + self.nbytes // self.count * slots
        return replace(
            whole, weights=weights, left_on_disk=self._readable_bytes // self.count * (self.count - slots)
        )

    def most_slots(self, whole: Forecast, memory: int, window: int) -> int:
        """The most, short of all, that fit beside a full window. If none do, the fewest."""
        choices = range(self.fewest_slots, self.count)
        fitting = (slots for slots in choices if self.forecast(whole, slots).total(window) <= memory)
        return max(fitting, default=self.fewest_slots)


def _count(layer: nn.Module) -> int:
    return int((layer.down_proj if isinstance(layer, SwitchGLU) else layer.fc2).num_experts)
