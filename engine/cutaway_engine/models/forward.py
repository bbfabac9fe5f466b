"""One pass through an mlx-lm architecture."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten

from ..cache.pass_shape import PassShape
from ..cache.probe import Keep
from ..vision.encoder import MultimodalInput, VisionEncoder
from .experts.slots import ExpertStore
from .mlx_lm_compat import hooks, patches


def _is_experts(part: nn.Module) -> bool:
    return type(part).__name__.endswith("SwitchLinear")


class ForwardPass:
    """Calls the model, and keeps track of what a token costs."""

    def __init__(
        self, module: nn.Module, vision: VisionEncoder | None = None, experts: ExpertStore | None = None
    ) -> None:
        self.module = module
        self.vision = vision
        self.experts = experts  # if some are read from disk
        self._last_rows = patches.install_last_rows(module)
        self.seconds_per_token = 0.01  # prefill speed, as last seen
        self.shape = PassShape()
        self.keeps_hidden = False  # for a prediction head
        patches.route_attention()

    @property
    def skips_logits(self) -> bool:
        """Whether a long pass can give its last logits without computing them all."""
        return self._last_rows is not None

    def watching_rope(self, listen: Callable[..., None]) -> AbstractContextManager[None]:
        return hooks.watching_rope(listen)

    def watching_blocks(self, enter: Callable[[int, mx.array], None]) -> AbstractContextManager[None]:
        return hooks.watching_blocks(self.module.layers, enter)

    @contextmanager
    def recording(self, caches: list[Any]) -> Iterator[Callable[[int], None]]:
        with hooks.recording(self.module.layers, caches) as replay:
            # A replay's output is never used, so no expert need be read for it.
            yield self.experts.skipping()(replay) if self.experts else replay

    def _with_pictures(self, chunk: MultimodalInput, caches: list[Any]) -> Any:
        embeddings = patches.token_ends(self.module)[0](chunk.ids)
        embeddings[chunk.rows] = chunk.embeddings.astype(embeddings.dtype)
        with (
            hooks.rope_in_three_axes(chunk.positions, chunk.sections)
            if chunk.positions is not None
            else nullcontext()
        ):
            return self.module(chunk.ids[None], cache=caches, input_embeddings=embeddings[None])

    def _run(self, tokens: mx.array | MultimodalInput, caches: list[Any]) -> mx.array:
        logits: mx.array = (
            self._with_pictures(tokens, caches)
            if isinstance(tokens, MultimodalInput)
            else self.module(tokens[None], cache=caches)
        )
        return logits

    @contextmanager
    def _only_last(self, rows: int, keep: Keep | None) -> Iterator[None]:
        last_rows = self._last_rows
        if last_rows is None:
            yield
            return
        last_rows.rows = rows
        last_rows.keep = keep if self.keeps_hidden else None
        try:
            yield
        finally:
            last_rows.rows = 0
            last_rows.keep = None

    def __call__(
        self, tokens: mx.array | MultimodalInput, caches: list[Any], rows: int, keep: Keep | None = None
    ) -> mx.array:
        """The logits after each of the last `rows` tokens, in f32. Lazy: unused logits cost nothing."""
        # tokens: [count]; the result: [rows, vocabulary]
        with self._only_last(rows, keep):
            return self._run(tokens, caches)[0, -rows:].astype(mx.float32)

    def batch(self, tokens: mx.array, caches: list[Any], keep: Keep | None = None) -> mx.array:
        """One token of each of several sequences."""
        # tokens: [sequences]; the result: [sequences, vocabulary]
        with self._only_last(1, keep):
            logits: mx.array = self.module(tokens[:, None], cache=caches)
        return logits[:, -1].astype(mx.float32)


def weight_bytes(module: nn.Module) -> int:
    return sum(array.nbytes for _, array in tree_flatten(module.parameters()))


def active_total(
    module: nn.Module, experts: int, size: Callable[[nn.Module], int], *, lookups: bool = False
) -> int:
    """The size of what one token uses: not the idle experts nor, without `lookups`, tables that are only indexed."""
    parts = dict(module.named_modules())
    has_own_head = any(name.endswith("lm_head") for name in parts)
    total = size(module)
    for name, part in parts.items():
        is_table = isinstance(part, nn.Embedding | nn.QuantizedEmbedding) and (has_own_head or "per_layer" in name)
        if _is_experts(part) and experts and not name.endswith(".linear"):  # that is inside an adapter's layer
            total -= size(nn.Sequential(part)) * (part.num_experts - experts) // part.num_experts
        elif is_table and not lookups:
            total -= size(nn.Sequential(part))
    return total
