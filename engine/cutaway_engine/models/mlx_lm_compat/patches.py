"""Changes that stay in place while a model is loaded."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ...cache.attention import StoredKeys, attend_in_pieces
from .hooks import patching


class LastRows(nn.Module):  # type: ignore[misc]
    """Stands in for the final norm, so that the output layer sees only the positions that are wanted."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm
        self.rows = 0  # 0 is all of them
        self.keep: Callable[[mx.array], object] | None = None  # is given every position's state
        self.pick(())

    def pick(self, places: Sequence[int]) -> None:
        """In training, the positions that are wanted of a whole batch."""
        self.__dict__["picked"] = list(places)  # a module would take a list for parameters

    def __call__(self, hidden: mx.array) -> Any:
        # hidden: [batch, tokens, width]
        if self.picked:
            return self.norm(hidden.flatten(0, 1)[mx.array(self.picked)][None])
        if self.keep is None:
            return self.norm(hidden[:, -self.rows :] if hidden.ndim == 3 else hidden)
        hidden = self.norm(hidden)
        self.keep(hidden)
        return hidden[:, -self.rows :]


def install_last_rows(module: nn.Module) -> LastRows | None:
    """mlx-lm computes logits for every position. None if the architecture has no one final norm."""
    backbones = [part for part in module.modules() if "layers" in part and "norm" in part]
    if len(backbones) != 1:
        return None
    last_rows = LastRows(backbones[0].norm)
    backbones[0].norm = last_rows
    return last_rows


def token_ends(module: nn.Module) -> tuple[Callable[[mx.array], mx.array], Callable[[mx.array], mx.array]]:
    """A model's embedding and output layers, which its prediction head shares. Raises LookupError."""
    parts = {name.rpartition(".")[2]: part for name, part in module.named_modules()}
    return parts["embed_tokens"], parts["lm_head"] if "lm_head" in parts else parts["embed_tokens"].as_linear


@functools.cache
def route_attention() -> None:
    """Every architecture ends in the fused kernel, which takes only plain keys. Let `StoredKeys` stand in for it."""
    with patching:
        fused = mx.fast.scaled_dot_product_attention

        def attention(queries: mx.array, keys: mx.array, values: mx.array, **options: Any) -> mx.array:
            if isinstance(keys, StoredKeys) and values is keys.values:
                return keys.attend(queries, **options)
            return attend_in_pieces(fused, queries, keys, values, **options)

        mx.fast.scaled_dot_product_attention = attention  # type: ignore[assignment]
