"""How much a model leans on each column of its matrices: the mean square of what it multiplies them by."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_map

from .. import device
from .mlx_lm_compat import hooks

MOST_TOKENS = 512  # more were measured to do no better
_TEXT = Path(__file__).with_name("calibration.txt")  # prose, chat, code, sums and several languages
_PRIOR_TOKENS = 8  # an expert's own tokens are joined by this many average ones, since it may get few or none


def calibration_tokens(tokenizer: Any, longest: int) -> list[int]:
    """With no chat template: some write today's date, and a copy must be the same on any day."""
    start = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
    tokens: list[int] = start + tokenizer.encode(_TEXT.read_text(encoding="utf-8"), add_special_tokens=False)
    return tokens[: min(MOST_TOKENS, longest)]


def _mean_squares(layer: nn.Module, inputs: mx.array, experts: mx.array | None) -> mx.array:
    """[columns], or [experts, columns] where each row of `inputs` goes to those that `experts` names."""
    squares = inputs.astype(mx.float32).square()
    columns = squares.shape[-1]
    overall = squares.reshape(-1, columns).mean(axis=0)
    if experts is None:
        return overall
    squares = mx.broadcast_to(squares, (*experts.shape, 1, columns)).reshape(-1, columns)
    chosen = mx.equal(mx.arange(layer.num_experts)[:, None], experts.reshape(1, -1)).astype(mx.float32)
    return (chosen @ squares + _PRIOR_TOKENS * overall) / (chosen.sum(axis=1, keepdims=True) + _PRIOR_TOKENS)


def give_up_weights(module: nn.Module) -> None:
    """A lazy array that nothing else holds is freed as soon as what is computed from it has been."""
    module.update(tree_map(lambda _: mx.zeros(0), module.parameters()))


def measure_importance(module: nn.Module, tokens: list[int]) -> Generator[float, None, dict[str, mx.array]]:
    """By each layer's path. Yields the share done, and uses up `module`, whose weights must not have been read.

    The whole pass is built lazily, and computed a product at a time. So each matrix is read when it is needed,
    and freed after, and a model far larger than the memory is measured at its full precision.
    """
    if device.prefers_f32():
        module.set_dtype(mx.float32)
    paths = {id(layer): path for path, layer in module.named_modules()}
    products: list[tuple[str, mx.array]] = []

    def note(layer: nn.Module, inputs: mx.array, experts: mx.array | None = None, **_: object) -> None:
        if path := paths.get(id(layer)):
            products.append((path, _mean_squares(layer, inputs, experts)))

    with hooks.watching_products(note):
        module(mx.array([tokens]))
    give_up_weights(module)
    importance: dict[str, mx.array] = {}
    for done, (path, squares) in enumerate(products):
        importance[path] = importance.get(path, 0) + squares  # a layer may be used more than once
        mx.eval(importance[path])
        yield done / len(products)
    return importance
