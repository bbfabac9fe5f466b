"""Whisper's encoder and decoder, from its publisher's safetensors."""

import json
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from .. import device
from .features import log_mel
from .tokens import WhisperTokens

_WORDS = "decoder.embed_tokens.weight"
_GROUP = 64
_SHORTLIST = 128
KeysAndValues = tuple[mx.array, mx.array]


@dataclass(slots=True)
class DecoderCache:
    """Each decoder layer's keys and values: of the sound, and of the tokens so far."""

    sound: list[KeysAndValues]
    text: dict[int, KeysAndValues] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.text[0][0].shape[2] if self.text else 0


class Whisper:
    """Owns a speech model's weights and tokenizer."""

    def __init__(self, folder: Path, weights: list[Path]) -> None:
        self.folder = folder
        self._config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
        self.tokens = WhisperTokens(folder, self._config)
        self._dtype = mx.float32 if device.prefers_f32() else mx.float16
        self._weights: dict[str, mx.array] = {}
        for file in weights:
            stored: dict[str, mx.array] = mx.load(str(file))  # type: ignore[assignment]
            stored.pop("proj_out.weight", None)  # it is the embedding again
            while stored:  # one at a time, so that the two precisions are never both held whole
                name, array = stored.popitem()
                array = array.swapaxes(1, 2).flatten(1) if array.ndim == 3 else array
                mx.eval(array := array.astype(self._dtype))
                self._weights[name.removeprefix("model.")] = array
        self._rough_words: list[mx.array] = []
        if device.detect_device().has_kernels and self._config["d_model"] % _GROUP == 0:
            self._rough_words = list(mx.quantize(self._weights[_WORDS], _GROUP, 8))
            mx.eval(self._rough_words)
        self.nbytes = sum(array.nbytes for array in (*self._weights.values(), *self._rough_words))
        mx.clear_cache()

    def _dense(self, name: str, values: mx.array) -> mx.array:
        weight = self._weights[f"{name}.weight"].T
        bias = self._weights.get(f"{name}.bias")
        return values @ weight if bias is None else mx.addmm(bias, values, weight)

    def _norm(self, name: str, values: mx.array) -> mx.array:
        return mx.fast.layer_norm(values, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"], 1e-5)

    def _convolve(self, name: str, frames: mx.array, stride: int) -> mx.array:
        """Three frames side by side make it a plain product, which every device is quick at."""
        padded = mx.pad(frames, [(1, 1), (0, 0)])
        neighbours = [padded[place : place + len(frames) : stride] for place in range(3)]
        activated: mx.array = nn.gelu(self._dense(name, mx.concatenate(neighbours, axis=1)))
        return activated

    def _heads(self, name: str, values: mx.array) -> mx.array:
        heads = self._config[f"{name.partition('.')[0]}_attention_heads"]
        return mx.contiguous(self._dense(name, values).reshape(1, len(values), heads, -1).swapaxes(1, 2))

    def _keys_and_values(self, name: str, values: mx.array) -> KeysAndValues:
        return self._heads(f"{name}.k_proj", values), self._heads(f"{name}.v_proj", values)

    def _attend(self, name: str, hidden: mx.array, to: KeysAndValues, mask: str | None = None) -> mx.array:
        queries = self._heads(f"{name}.q_proj", hidden)
        mixed = mx.fast.scaled_dot_product_attention(queries, *to, scale=queries.shape[-1] ** -0.5, mask=mask)
        return self._dense(f"{name}.out_proj", mixed.swapaxes(1, 2).reshape(hidden.shape))

    def _feed_forward(self, layer: str, hidden: mx.array) -> mx.array:
        wide = nn.gelu(self._dense(f"{layer}.fc1", self._norm(f"{layer}.final_layer_norm", hidden)))
        return hidden + self._dense(f"{layer}.fc2", wide)

    def encode(self, samples: np.ndarray) -> Generator[None, None, list[KeysAndValues]]:
        """A layer at a time, so that a reply never waits for long."""
        hidden = mx.array(log_mel(samples, self._config["num_mel_bins"]), self._dtype)
        hidden = self._convolve("encoder.conv2", self._convolve("encoder.conv1", hidden, 1), 2)
        hidden += self._weights["encoder.embed_positions.weight"]
        for number in range(self._config["encoder_layers"]):
            layer = f"encoder.layers.{number}"
            attention = f"{layer}.self_attn"
            normed = self._norm(f"{attention}_layer_norm", hidden)
            hidden += self._attend(attention, normed, self._keys_and_values(attention, normed))
            mx.eval(hidden := self._feed_forward(layer, hidden))
            yield None
        hidden = self._norm("encoder.layer_norm", hidden)
        layers = range(self._config["decoder_layers"])
        sound = [self._keys_and_values(f"decoder.layers.{number}.encoder_attn", hidden) for number in layers]
        mx.eval(sound)
        return sound

    def logits(self, tokens: list[int], cache: DecoderCache) -> np.ndarray:
        """For the token after these, which are added to the cache."""
        places = self._weights["decoder.embed_positions.weight"][len(cache) : len(cache) + len(tokens)]
        hidden = self._weights[_WORDS][mx.array(tokens)] + places
        for number, sound in enumerate(cache.sound):
            layer = f"decoder.layers.{number}"
            normed = self._norm(f"{layer}.self_attn_layer_norm", hidden)
            keys, values = self._keys_and_values(f"{layer}.self_attn", normed)
            if before := cache.text.get(number):
                keys = mx.concatenate([before[0], keys], axis=2)
                values = mx.concatenate([before[1], values], axis=2)
            cache.text[number] = keys, values
            hidden += self._attend(f"{layer}.self_attn", normed, (keys, values), "causal")
            normed = self._norm(f"{layer}.encoder_attn_layer_norm", hidden)
            hidden = self._feed_forward(layer, hidden + self._attend(f"{layer}.encoder_attn", normed, sound))
        return self._score(self._norm("decoder.layer_norm", hidden[-1:]))

    def _score(self, last: mx.array) -> np.ndarray:
        """A CPU would spend half its time reading the vocabulary's weights.

        So there it reads an 8-bit copy, and works out exactly only the likeliest words, the times and the controls.
        """
        words = self._weights[_WORDS]
        if not self._rough_words:
            return np.array((last @ words.T)[0].astype(mx.float32))
        packed, scales, biases = self._rough_words
        logits = np.array(mx.quantized_matmul(last, packed, scales, biases, True, _GROUP, 8)[0])
        end = self.tokens.end
        likeliest = np.argpartition(logits[:end], -_SHORTLIST)[-_SHORTLIST:]
        exact = mx.concatenate([last @ words[mx.array(likeliest)].T, last @ words[end:].T], axis=1)
        logits[likeliest], logits[end:] = np.split(np.array(exact[0]), [_SHORTLIST])
        return logits
