"""Looking inside one pass: where each layer's attention went, and which experts it used."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import mlx.core as mx

from ..cache.kv_cache import KVCache
from ..events import LayerView
from ..models.experts.slots import SlottedExperts
from ..models.mlx_lm_compat.hooks import watching_layers


def _attention(queries: mx.array, keys: mx.array, scale: float, mask: Any, sinks: mx.array | None) -> mx.array:
    """The last query's weights, averaged over the heads. A sink takes its share and is left out."""
    # queries: [1, heads, tokens, width]; keys: [1, kv heads, held, width]; the result: [held]
    grouped = queries[0, :, -1].astype(mx.float32).reshape(keys.shape[1], -1, queries.shape[3])
    scores = (grouped @ keys[0].astype(mx.float32).swapaxes(1, 2)).flatten(0, 1) * scale
    if isinstance(mask, mx.array):
        last = mx.broadcast_to(mask, (*queries.shape[:3], keys.shape[2]))[0, :, -1]
        scores = mx.where(last, scores, -mx.inf) if mask.dtype == mx.bool_ else scores + last
    if sinks is not None:
        scores = mx.concatenate([scores, sinks.astype(mx.float32)[:, None]], axis=1)
    return mx.softmax(scores, axis=1)[:, : keys.shape[2]].mean(axis=0)


@contextmanager
def _watching(blocks: list[Any]) -> Iterator[tuple[dict[int, mx.array], dict[int, mx.array]]]:
    attention: dict[int, mx.array] = {}
    experts: dict[int, mx.array] = {}
    numbers = {id(block): number for number, block in enumerate(blocks)}
    current = 0

    def enter(block: Any, *_: Any, **__: Any) -> None:
        nonlocal current
        current = numbers.get(id(block), current)

    def attend(queries: mx.array, keys: mx.array, _: mx.array, *, scale: float, **options: Any) -> None:
        attention[current] = _attention(queries, keys, scale, options.get("mask"), options.get("sinks"))

    def route(_: Any, __: mx.array, indices: mx.array, *___: Any, **____: Any) -> None:
        # The first call has the router's choice. Experts from disk go on to call with the numbers of slots.
        experts.setdefault(current, indices.reshape(-1, indices.shape[-1])[-1])

    with watching_layers(blocks, enter=enter, attend=attend, route=route, stand_ins=[SlottedExperts]):
        yield attention, experts


def inspect_pass(kv_cache: KVCache, token: int) -> tuple[mx.array, tuple[LayerView, ...]]:
    """Feed one token, for its logits and a view of each layer. Weights line up with `memory.tokens`."""
    blocks = list(kv_cache.forward.module.layers)
    with _watching(blocks) as (attention, experts):
        logits = kv_cache.feed([token])[0]
    mx.eval(logits, attention, experts)
    views = []
    for number in range(len(blocks)):
        weights = None
        if number in attention:
            found = cast(list[float], attention[number].tolist())
            # A sliding layer may still see tokens that have rotated out; their share is not shown.
            found = found if len(found) == len(kv_cache) else found[-kv_cache.unbroken :]
            weights = array("f", [0.0] * (len(kv_cache) - len(found)) + found)
        chosen = sorted(cast(list[int], experts[number].tolist())) if number in experts else []
        views.append(LayerView(attention=weights, experts=tuple(chosen)))
    return logits, tuple(views)
