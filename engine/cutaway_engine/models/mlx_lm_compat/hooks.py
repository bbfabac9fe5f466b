"""Wrappers that watch or change the calls of one pass, and are then taken off."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models import gated_delta
from mlx_lm.models.switch_layers import SwitchGLU, SwitchLinear, SwitchMLP

RECURRENT_CHUNK = 32  # tokens
Listener = Callable[..., None]
patching = threading.RLock()  # held while a function of MLX or mlx-lm is being replaced


@contextmanager
def _wrapping(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Send this thread's calls of `owner.name` to `wrapper`, with the original before their arguments."""
    thread = threading.get_ident()

    def wrapped(*arguments: Any, **options: Any) -> Any:
        if threading.get_ident() == thread:
            return wrapper(original, *arguments, **options)
        return original(*arguments, **options)

    with patching:
        original = getattr(owner, name)
        setattr(owner, name, wrapped)
        try:
            yield
        finally:
            setattr(owner, name, original)


def _listening(owner: Any, name: str, listen: Listener) -> AbstractContextManager[None]:
    """Show `listen` the arguments of each call to `owner.name` that this thread makes."""

    def listening(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        listen(*arguments, **options)
        return original(*arguments, **options)

    return _wrapping(owner, name, listening)


@contextmanager
def _wrapping_projections(wrapper: Callable[..., Any]) -> Iterator[None]:
    with _wrapping(nn.Linear, "__call__", wrapper), _wrapping(nn.QuantizedLinear, "__call__", wrapper):
        yield


@contextmanager
def recording(blocks: Sequence[Any], caches: Sequence[Any]) -> Iterator[Callable[[int], None]]:
    """Record a pass through the blocks that have these caches, and give a function that replays its first rows.

    A replay takes its projections from the record, and nothing needs its output. So only the recurrence is computed.
    """
    calls: list[tuple[Any, mx.array, tuple[Any, ...], dict[str, Any]]] = []
    projections: dict[int, mx.array] = {}
    recorded = set(map(id, caches))

    def enter(block: Any, hidden: mx.array, *arguments: Any, **options: Any) -> None:
        if not recorded.isdisjoint(map(id, (*arguments, *options.values()))):
            calls.append((block, hidden, arguments, options))

    def record(original: Callable[..., mx.array], layer: Any, inputs: mx.array) -> mx.array:
        projections[id(layer)] = original(layer, inputs)  # [1, tokens, width]
        return projections[id(layer)]

    def recall(original: Callable[..., mx.array], layer: Any, inputs: mx.array) -> mx.array:
        known = projections.get(id(layer))
        if known is None or inputs.ndim != 3 or known.shape[:-1] != calls[0][1].shape[:-1]:
            return original(layer, inputs)
        return known[:, : inputs.shape[1]]

    def replay(count: int) -> None:
        with _wrapping_projections(recall):
            for block, hidden, arguments, options in calls:
                block(hidden[:, :count], *arguments, **options)

    with ExitStack() as stack:
        stack.enter_context(_wrapping_projections(record))
        for kind in set(map(type, blocks)):
            stack.enter_context(_listening(kind, "__call__", enter))
        yield replay


@contextmanager
def watching_rope(listen: Listener) -> Iterator[None]:
    """Architectures keep their rotation in many places, and all of them end in this call."""
    with _listening(mx.fast, "rope", listen):
        yield


@contextmanager
def watching_blocks(blocks: Sequence[Any], enter: Callable[[int, mx.array], None]) -> Iterator[None]:
    """Show `enter` each block's depth and input, before the block runs."""
    depths = {id(block): depth for depth, block in enumerate(blocks)}

    def listen(block: Any, hidden: mx.array, *_: Any, **__: Any) -> None:
        if id(block) in depths:
            enter(depths[id(block)], hidden)

    with ExitStack() as stack:
        for kind in set(map(type, blocks)):
            stack.enter_context(_listening(kind, "__call__", listen))
        yield


def rope_in_three_axes(positions: mx.array, sections: Sequence[int]) -> AbstractContextManager[None]:
    """mlx-lm's Qwen counts positions along one line. In a picture, frequencies take turns at time, rows and columns."""
    # positions: [3, tokens], from the cache's offset

    def rope(
        original: Callable[..., mx.array], values: mx.array, dims: int, *, offset: int, **options: Any
    ) -> mx.array:
        # values: [1, heads, tokens, width]
        each_alone = values.swapaxes(0, 2)
        in_time, by_row, by_column = (
            original(each_alone, dims, offset=offset + axis, **options) for axis in positions
        )
        frequency = mx.arange(values.shape[-1]) % (dims // 2)
        rotated = mx.where((frequency % 3 == 1) & (frequency < 3 * sections[1]), by_row, in_time)
        return mx.where((frequency % 3 == 2) & (frequency < 3 * sections[2]), by_column, rotated).swapaxes(0, 2)

    return _wrapping(mx.fast, "rope", rope)


@contextmanager
def watching_rearrangements(listen: Listener) -> Iterator[None]:
    """Show the name, result and arguments of each call with which a `sanitize` cuts up or joins arrays."""

    def show(name: str, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        listen(name, result, *arguments, **options)
        return result

    watched = {mx: ("split", "stack", "contiguous"), mx.array: ("__getitem__", "view", "flatten", "reshape")}
    with ExitStack() as stack:
        for owner, names in watched.items():
            for name in names:
                stack.enter_context(_wrapping(owner, name, partial(show, name)))
        yield


@contextmanager
def watching_layers(
    blocks: Sequence[Any], *, enter: Listener, attend: Listener, route: Listener, stand_ins: Sequence[type] = ()
) -> Iterator[None]:
    """Show the calls to each block, to attention, and to a mixture's experts or the classes that stand in for them."""
    hooks: list[tuple[Any, str, Listener]] = [
        *((kind, "__call__", enter) for kind in set(map(type, blocks))),
        (mx.fast, "scaled_dot_product_attention", attend),
        *((kind, "__call__", route) for kind in (SwitchGLU, SwitchMLP, *stand_ins)),
    ]
    with ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(_listening(*hook))
        yield


@contextmanager
def watching_products(listen: Listener) -> Iterator[None]:
    """Show each unquantised layer with what it multiplies, and for experts with the indices of those chosen."""
    with (
        _listening(nn.Linear, "__call__", listen),
        _listening(nn.Embedding, "as_linear", listen),
        _listening(SwitchLinear, "__call__", listen),
    ):
        yield


def _recur_in_chunks(_: object, *arguments: Any) -> tuple[mx.array, mx.array]:
    # queries, keys, values, decays and rates are each [batch, tokens, ...]
    queries, keys, values, decays, rates, state, mask = arguments
    inputs = (queries, keys, values, decays.astype(mx.float32), rates.astype(mx.float32))
    outputs = []
    for start in range(0, queries.shape[1], RECURRENT_CHUNK):
        chunk = slice(start, start + RECURRENT_CHUNK)
        update = partial(mx.fast.gated_delta_update, mask=None if mask is None else mask[:, chunk])
        output, state = mx.checkpoint(update)(*(part[:, chunk] for part in inputs), state)
        outputs.append(output)
    return mx.concatenate(outputs, axis=1).astype(queries.dtype), state


def fused_recurrence() -> AbstractContextManager[None]:
    """For gradients. mlx-lm's own loop keeps a recurrent layer's state at every token, which is megabytes each.

    So does the backward pass of MLX's fused one, on a CPU and on Apple chips before the M5.
    Given a chunk at a time, it keeps one state for each chunk, and computes the others again.
    """
    return _wrapping(gated_delta, "gated_delta_ops", _recur_in_chunks)
