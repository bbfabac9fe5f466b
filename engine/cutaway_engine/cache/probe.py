"""Which layers a model needs, what they weigh, and the checks at load that it can shift keys, replay and batch."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models import cache as native

from ..events import CacheSize
from ..vision.encoder import MultimodalInput, VisionEncoder
from .layers import MAX_CHECKPOINTS, AttentionLayer, FullLayer, Layer, NativeLayer, Rope, SlidingLayer
from .pass_shape import PassShape
from .rows import AttentionRows, BatchLayers

_PROBE = (11, 23, 37, 41)
_TOLERANCE = 0.1  # bf16 leaves about 0.02; a wrong rotation leaves 0.5 or more
_UNSUITABLE = (AttributeError, TypeError, ValueError, IndexError)  # how an architecture rejects our layers
Keep = Callable[[mx.array], object]  # is given the last hidden states: [sequences, tokens, width]


class Forward(Protocol):
    """What a cache needs of a model: a pass over its layers."""

    module: nn.Module
    seconds_per_token: float
    shape: PassShape
    vision: VisionEncoder | None

    @property
    def skips_logits(self) -> bool: ...

    def watching_rope(self, listen: Callable[..., None]) -> AbstractContextManager[None]: ...

    def watching_blocks(self, enter: Callable[[int, mx.array], None]) -> AbstractContextManager[None]: ...

    def recording(self, caches: list[Any]) -> AbstractContextManager[Callable[[int], None]]: ...

    def __call__(
        self,
        tokens: mx.array | MultimodalInput,
        caches: list[Any],
        rows: int,
        keep: Keep | None = None,
    ) -> mx.array: ...

    def batch(self, tokens: mx.array, caches: list[Any], keep: Keep | None = None) -> mx.array: ...


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the check found: which kinds of layer a model takes, and whether its keys can be shifted."""

    module: nn.Module
    kv_bits: int | None
    own: bool  # whether our attention layers can stand in for mlx-lm's
    ropes: tuple[Rope | None, ...] | None = None  # one for each layer, if keys can be shifted
    replays: bool = False  # whether its recurrent layers can take back part of a pass
    batches: bool = False  # whether several conversations can share a pass

    @property
    def shifts(self) -> bool:
        return self.ropes is not None

    def make_layers(self) -> list[Layer]:
        layers: list[Layer] = []
        for index, cache in enumerate(native.make_prompt_cache(self.module)):
            if self.own and type(cache) is native.KVCache:
                layers.append(FullLayer(self.kv_bits, self.ropes[index] if self.ropes else None))
            elif self.own and type(cache) is native.RotatingKVCache and not cache.keep:
                layers.append(SlidingLayer(self.kv_bits, cache.max_size))
            else:
                layers.append(NativeLayer(cache))
        return layers

    @functools.cached_property
    def rewinds(self) -> bool:
        """Whether the last few tokens can always be trimmed off."""
        return not any(layer.is_recurrent for layer in self.make_layers())


def _trace(layout: Layout, tokens: int) -> list[Layer]:
    """The layers after a prefill and a decode step that are built but never computed."""
    layers = layout.make_layers()
    for count in (tokens - 1, 1):
        layout.module(mx.zeros((1, count), mx.int32), cache=[layer.cache for layer in layers])
    return layers


def _choose(module: nn.Module, kv_bits: int | None) -> Layout:
    layout = Layout(module=module, kv_bits=kv_bits, own=True)
    try:
        _trace(layout, 3)
    except _UNSUITABLE:
        return replace(layout, own=False)
    return layout


def measure_cache(module: nn.Module, kv_bits: int | None) -> CacheSize:
    per_token = 0
    fixed = 0
    for layer in _trace(_choose(module, kv_bits), 3):
        if isinstance(layer, SlidingLayer):
            size = sum(array.nbytes for array in layer.arrays()) // layer.capacity
            fixed += size * (layer.limit + MAX_CHECKPOINTS * layer.max_size)
            continue
        if type(layer.cache) is native.ChunkedKVCache:  # it forgets all but its last chunk
            size = sum(array.nbytes for array in layer.arrays()) // 256
            fixed += size * (layer.cache.chunk_size + 256) * (1 + MAX_CHECKPOINTS)
            continue
        for array in layer.arrays():
            # Buffers of keys and values are allocated 256 tokens at a time; any other array is a state.
            if array.ndim == 4 and array.shape[2] == 256 and type(layer.cache) is not native.ArraysCache:
                per_token += array.nbytes // 256
            else:
                fixed += array.nbytes * (1 + MAX_CHECKPOINTS)
    return CacheSize(per_token=per_token, fixed=fixed)


@contextmanager
def _watch_rope(forward: Forward, layers: list[Layer]) -> Iterator[dict[int, Rope]]:
    """Learn each layer's rotation from its call to MLX: architectures keep theirs in many places."""
    seen: dict[int, Rope] = {}

    def note(_: mx.array, dims: int, **options: Any) -> None:
        turn = max((index for index, layer in enumerate(layers) if layer.arrays()), default=-1) + 1
        while turn < len(layers) and isinstance(layers[turn], NativeLayer):
            turn += 1
        seen[turn] = Rope(dims, options["traditional"], options["base"], options["scale"], options.get("freqs"))

    with forward.watching_rope(note):
        yield seen


def _read_probe(forward: Forward, layout: Layout, position: int) -> tuple[list[Layer], dict[int, Rope]]:
    layers = replace(layout, kv_bits=None).make_layers()
    for layer in layers:
        if isinstance(layer, AttentionLayer):
            layer.offset = position
    with _watch_rope(forward, layers) as ropes:
        forward(mx.array(_PROBE), [layer.cache for layer in layers], 1)
    return layers, ropes


def _differs(found: mx.array, expected: mx.array) -> bool:
    found = found.astype(mx.float32)
    expected = expected.astype(mx.float32)
    errors = mx.sqrt(mx.square(found - expected).sum((0, 1, 3)) / (mx.square(expected).sum((0, 1, 3)) + 1e-12))
    # A wrong rotation spoils every token, or all but the first. Rounding can send one or two to another expert.
    return not mx.sort(errors)[1].item() < _TOLERANCE  # type: ignore[operator]


def _is_state(cache: Any) -> bool:
    if type(cache) is native.CacheList:
        return all(type(part) in (native.ArraysCache, native.KVCache) for part in cache.caches)
    return type(cache) is native.ArraysCache


def _replays(forward: Forward, layout: Layout) -> bool:
    """Compare recurrent layers that replayed the start of a pass with ones that read only that start."""
    states: list[list[mx.array]] = []
    for tokens in (_PROBE[1:], _PROBE[1:3]):
        layers = layout.make_layers()
        caches = [layer.cache for layer in layers]
        recurrent = [layer for layer in layers if layer.is_recurrent]
        if not all(_is_state(layer.cache) for layer in recurrent):
            return False
        forward(mx.array(_PROBE[:1]), caches, 1)
        before = [layer.snapshot() for layer in recurrent]
        with forward.recording([layer.cache for layer in recurrent]) as replay:
            forward(mx.array(tokens), caches, 1)
        if not states:
            for layer, snapshot in zip(recurrent, before, strict=True):
                layer.restore(snapshot)
            replay(2)
        states.append([array.astype(mx.float32) for layer in recurrent for array in layer.arrays()])
    errors = [mx.abs(one - other).sum() / (mx.abs(other).sum() + 1e-12) for one, other in zip(*states, strict=True)]
    return bool(mx.median(mx.stack(errors)) < _TOLERANCE)


def _batches(forward: Forward, layout: Layout) -> bool:
    """Trace a pass over two conversations. A model that does its own arithmetic on the keys would get no row's own."""
    layers = BatchLayers([_trace(layout, 3), _trace(layout, 4)])
    forward.batch(mx.array(_PROBE[:2]), layers.caches)
    layers.hand_back()
    return all(cache.was_attended for cache in layers.caches if isinstance(cache, AttentionRows))


def inspect_layout(forward: Forward, kv_bits: int | None, trained_length: int) -> Layout:
    layout = _with_shifts(forward, kv_bits, trained_length)
    with suppress(*_UNSUITABLE):
        layout = replace(layout, batches=layout.shifts and _batches(forward, layout))
    with suppress(*_UNSUITABLE):
        return replace(layout, replays=not layout.rewinds and _replays(forward, layout))
    return layout


def _with_shifts(forward: Forward, kv_bits: int | None, trained_length: int) -> Layout:
    """Compare keys shifted past the trained length with keys computed there."""
    layout = _choose(forward.module, kv_bits)
    here, ropes = _read_probe(forward, layout, 0)
    if any(isinstance(layer, NativeLayer) and type(layer.cache) is not native.ArraysCache for layer in here):
        return layout
    if not ropes and any(isinstance(layer, AttentionLayer) for layer in here):
        return layout  # learned positions, which end at the trained length
    distance = trained_length + 1000
    try:
        there, far_ropes = _read_probe(forward, layout, distance)
        for index, (near, far) in enumerate(zip(here, there, strict=True)):
            rope = ropes.get(index)
            if rope and (rope.base, rope.scale) != (far_ropes[index].base, far_ropes[index].scale):
                return layout  # the rotation changes with length
            if isinstance(near, FullLayer) and isinstance(far, FullLayer):
                (keys, values) = near.read()
                (far_keys, far_values) = far.read()
                shifted = rope.shift(keys, mx.full(len(_PROBE), distance)) if rope else keys
                if _differs(shifted, far_keys) or _differs(values, far_values):
                    return layout
    except _UNSUITABLE:
        return layout
    return replace(layout, ropes=tuple(ropes.get(index) for index in range(len(here))))
