"""Qwen's multi-token prediction head: a layer that guesses the token after next, with its model's own embeddings."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models.qwen3_5 import DecoderLayer, TextModelArgs

from .. import device
from ..cache.hidden import MOST_KEPT
from ..cache.layers import SlidingLayer
from ..errors import ModelError
from ..request import ModelOptions
from . import quantize
from .forward import weight_bytes
from .installed import HEAD_TYPE, read_config, reading, require_whole
from .load import Model
from .mlx_lm_compat import patches


class HeadLayers(nn.Module):  # type: ignore[misc]
    """The head's own weights, under the publisher's names."""

    def __init__(self, text_config: dict[str, Any]) -> None:
        super().__init__()
        args = replace(TextModelArgs.from_dict(text_config), full_attention_interval=1)
        self.pre_fc_norm_embedding = nn.RMSNorm(args.hidden_size, args.rms_norm_eps)
        self.pre_fc_norm_hidden = nn.RMSNorm(args.hidden_size, args.rms_norm_eps)
        self.fc = nn.Linear(2 * args.hidden_size, args.hidden_size, bias=False)
        self.layers = [DecoderLayer(args, 0) for _ in range(text_config.get("mtp_num_hidden_layers") or 1)]
        self.norm = nn.RMSNorm(args.hidden_size, args.rms_norm_eps)

    def __call__(self, embeddings: mx.array, hidden: mx.array, caches: list[Any]) -> Any:
        # All are [batch, tokens, width]. Each embedding is of the token that followed its hidden state.
        pairs = mx.concatenate([self.pre_fc_norm_embedding(embeddings), self.pre_fc_norm_hidden(hidden)], axis=-1)
        hidden = self.fc(pairs)
        for layer, cache in zip(self.layers, caches, strict=True):
            hidden = layer(hidden, "causal" if cache is None else cache.make_mask(hidden.shape[1]), cache)
        return self.norm(hidden)


class PredictionHead:
    """Owns a head, joined to the model that it drafts for."""

    def __init__(self, layers: HeadLayers, model: Model) -> None:
        self._layers = layers
        self._embed, self._output = patches.token_ends(model.forward.module)
        self.weight_bytes = weight_bytes(layers)

    def make_layers(self) -> list[SlidingLayer]:
        """It sees only the latest tokens, so its cache is small and needs no rotation."""
        return [SlidingLayer(None, 2 * MOST_KEPT) for _ in self._layers.layers]

    def __call__(self, tokens: mx.array, hidden: mx.array, layers: list[SlidingLayer]) -> mx.array:
        # tokens: [count]; hidden and the result: [count, width]
        guessed: mx.array = self._layers(self._embed(tokens[None]), hidden[None], layers)
        return guessed[0].astype(hidden.dtype)

    def logits(self, hidden: mx.array) -> mx.array:
        return self._output(hidden).astype(mx.float32)


def _as_published(weights: dict[str, mx.array]) -> dict[str, mx.array]:
    """The head among a publisher's own weights, where norms are centred on zero and experts are fused."""
    head = {name.removeprefix("mtp."): array for name, array in weights.items() if name.startswith("mtp.")}
    head = {name: array + 1 if "norm" in name else array for name, array in head.items()}
    for mlp in {name.partition(".experts.")[0] for name in head if ".experts." in name}:
        if f"{mlp}.experts.gate_up_proj" in head:
            parts = [
                *mx.split(head.pop(f"{mlp}.experts.gate_up_proj"), 2, axis=-2),
                head.pop(f"{mlp}.experts.down_proj"),
            ]
        else:
            count = sum(name.startswith(f"{mlp}.experts.") for name in head) // 3
            parts = [
                mx.stack([head.pop(f"{mlp}.experts.{expert}.{kind}_proj.weight") for expert in range(count)])
                for kind in ("gate", "up", "down")
            ]
        head |= {
            f"{mlp}.switch_mlp.{kind}_proj.weight": part
            for kind, part in zip(("gate", "up", "down"), parts, strict=True)
        }
    return head


def _read_weights(folder: Path, config: dict[str, Any]) -> dict[str, mx.array]:
    weights: dict[str, mx.array] = {}
    for file in folder.glob("*.safetensors"):
        weights |= mx.load(str(file))  # type: ignore[arg-type]
    is_split = config["model_type"] == HEAD_TYPE and "fc.weight" in weights
    return weights if is_split else _as_published(weights)


def load_head(options: ModelOptions, folder: Path, model: Model) -> PredictionHead:
    """From a folder of its own, or from the model's, if its publisher left it there."""
    config = read_config(folder)
    text_config = config.get("text_config") or config
    require_whole(folder.glob("*.safetensors"))
    with reading(folder):
        if not (weights := _read_weights(folder, config)):
            raise ModelError(f"{options.draft_model} holds no prediction head. Choose the one made for this model.")
        layers = HeadLayers(text_config)
        if published := config.get("quantization"):
            nn.quantize(
                layers,
                published["group_size"],
                published["bits"],
                mode=published.get("mode", "affine"),
                class_predicate=lambda path, _: published.get(path, f"{path}.scales" in weights),
            )
        layers.load_weights(list(weights.items()))
    if not published and model.bits:
        quantize.quantize(layers, model.bits)
    if device.prefers_f32() and not options.packed:
        quantize.fit_to_cpu(layers)
    own_config = read_config(model.folder)
    own = own_config.get("text_config") or own_config
    if (
        any(own.get(size) != text_config.get(size) for size in ("hidden_size", "vocab_size"))
        or not model.forward.skips_logits
    ):
        raise ModelError(
            f"{options.draft_model} is the prediction head of another model than {options.model}. Choose its own."
        )
    mx.eval(layers.eval().parameters())
    model.forward.keeps_hidden = True
    return PredictionHead(layers, model)
