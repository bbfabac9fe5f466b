"""Layers that hold their latest experts in slots, and read the others when the router asks for them."""

from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_unflatten

from .files import WeightFiles
from .filling import Filler
from .locate import StoredProjection
from .share import Mixture

_READERS = 8  # an SSD reaches its speed only with several reads under way


class ExpertStore:
    """What a model's layers share: the files, the readers, and the count of experts that were asked for and found."""

    def __init__(self, stored: dict[str, StoredProjection]) -> None:
        self._stored = stored
        places = [place for projection in stored.values() for place, _ in projection.arrays.values()]
        self._files = WeightFiles({path for place in places for path, _ in place.starts})
        self._readers = ThreadPoolExecutor(_READERS, "cutaway-experts")
        self.asked = 0
        self.found = 0
        self.is_skipped = False
        # MLX is lazy. The one output that may not be computed yet must be, before any slot is written over.
        self.outstanding: list[mx.array] = []

    def install(self, module: nn.Module, mixture: Mixture, slots: int) -> None:
        """Give each layer slots in place of its experts, which have not been read."""
        for name, layer in mixture.layers.items():
            stored = {part: self._stored[f"{name}.{part}"] for part in layer if f"{name}.{part}" in self._stored}
            filler = Filler(layer, mixture.arrays_of(layer), stored, self._files, slots)
            slotted = SlottedExperts(layer, _Slots(self, filler, slots, mixture.count))
            module.update_modules(tree_unflatten([(name, slotted)]))

    def read(self, filler: Filler, slot_of: dict[int, int]) -> None:
        with self._files.reading():
            if filler.uses_mlx or len(slot_of) == 1:
                for expert, slot in slot_of.items():
                    filler.fill(expert, slot)
                return
            reads = [self._readers.submit(filler.fill, expert, slot) for expert, slot in slot_of.items()]
            wait(reads)  # all of them, so that none is still writing after another has failed
            for read in reads:
                read.result()

    def hits_since(self, asked: int, found: int) -> float:
        """The share that was found in a slot, since the counts stood at these."""
        return (self.found - found) / (self.asked - asked) if self.asked > asked else 1.0

    @contextmanager
    def skipping(self) -> Iterator[None]:
        """For a pass whose experts' output nothing will use."""
        self.is_skipped = True
        try:
            yield
        finally:
            self.is_skipped = False


class _Slots:
    """Which expert is in which of a layer's slots."""

    def __init__(self, store: ExpertStore, filler: Filler, size: int, experts: int) -> None:
        self.store = store
        self.size = size
        self.held: OrderedDict[int, int] = OrderedDict()  # each expert's slot, the latest last
        self._filler = filler
        self._free = list(range(size))
        self._experts = experts

    def hold(self, experts: list[int]) -> np.ndarray:
        """Have these in slots, in place of those unused for longest. Returns a table from expert to slot."""
        held = self.held
        missing = [expert for expert in experts if expert not in held]
        if missing:
            unwanted = [expert for expert in held if expert not in experts]
            self._free += [held.pop(expert) for expert in unwanted[: max(len(missing) - len(self._free), 0)]]
            # A slot stays free until its read has succeeded, so one that fails leaves no half of an expert in use.
            slot_of = dict(zip(missing, self._free, strict=False))
            self.store.read(self._filler, slot_of)
            del self._free[: len(missing)]
            held.update(slot_of)
        for expert in experts:
            held.move_to_end(expert)
        self.store.asked += len(experts)
        self.store.found += len(experts) - len(missing)
        table = np.zeros(self._experts, np.uint32)
        table[experts] = [held[expert] for expert in experts]
        return table


class SlottedExperts(nn.Module):  # type: ignore[misc]
    """Stands in for mlx-lm's layer of experts, which it calls with slots' numbers in place of experts'."""

    def __init__(self, layer: nn.Module, slots: _Slots) -> None:
        super().__init__()
        self.layer = layer
        self._slots = slots

    def __call__(self, hidden: mx.array, indices: mx.array) -> mx.array:
        # hidden: [..., width]; indices: [..., chosen]; the result: [..., chosen, width]
        slots = self._slots
        store = slots.store
        if store.is_skipped:
            return mx.zeros((*indices.shape, hidden.shape[-1]), hidden.dtype)
        outstanding, store.outstanding = store.outstanding, []
        mx.eval(indices, outstanding)
        chosen = np.array(indices)
        needed = list(dict.fromkeys(chosen.ravel()[::-1].tolist()))[::-1]  # the last token's come last
        if len(needed) > slots.size:
            return self._in_groups(hidden, chosen, needed)
        output: mx.array = self.layer(hidden, mx.array(slots.hold(needed)[chosen]))
        store.outstanding = [output]
        return output

    def _in_groups(self, hidden: mx.array, chosen: np.ndarray, needed: list[int]) -> mx.array:
        """As many experts at a time as there are slots, each with all its tokens, so that none is read twice."""
        slots = self._slots
        needed.sort(key=lambda expert: expert not in slots.held)
        tokens = hidden.reshape(-1, hidden.shape[-1])
        choices = chosen.ravel()
        places = []
        outputs = []
        for start in range(0, len(needed), slots.size):
            group = needed[start : start + slots.size]
            places.append(np.flatnonzero(np.isin(choices, group)))
            in_slots = slots.hold(group)[choices[places[-1], None]]
            outputs.append(self.layer(tokens[mx.array(places[-1] // chosen.shape[-1])], mx.array(in_slots)))
            mx.eval(outputs[-1])  # before the next group takes the slots
        mx.clear_cache()  # no two groups have the same size, so their freed buffers would only pile up
        in_order = mx.array(np.argsort(np.concatenate(places)))
        return mx.concatenate(outputs)[in_order].reshape(*chosen.shape, -1)
