"""A BERT encoder on MLX, for sentence-transformers' models."""

import json
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from tokenizers import Tokenizer

from .. import device
from ..errors import ModelError
from ..events import Embedded
from .installed import WEIGHTS, read_config, reading

_WORDS = "embeddings.word_embeddings.weight"
_BATCH_TOKENS = {"cpu": 768, "metal": 4096, "cuda": 8192}  # a step must be short enough to give way to a reply
_POOLINGS = {"pooling_mode_mean_tokens", "pooling_mode_cls_token"}


def _optional(file: Path, default: Any) -> Any:
    return json.loads(file.read_bytes()) if file.exists() else default


def vet(model: str, folder: Path) -> None:
    config = read_config(folder)
    with reading(folder):
        stages = {stage["type"].rpartition(".")[2] for stage in _optional(folder / "modules.json", [])}
        pooling = _optional(folder / "1_Pooling/config.json", {})
    unsupported = [
        *({config["model_type"]} - {"bert"}),
        *({config.get("hidden_act", "gelu")} - {"gelu"}),
        *({config.get("position_embedding_type", "absolute")} - {"absolute"}),
        *(stages - {"Transformer", "Pooling", "Normalize"}),
        *({name for name, used in pooling.items() if used and name.startswith("pooling_mode_")} - _POOLINGS),
    ]
    if unsupported:
        raise ModelError(
            f"{model} cannot embed here, because it uses “{unsupported[0]}”. Choose a BERT model with mean or CLS "
            "pooling, such as sentence-transformers/all-MiniLM-L6-v2."
        )


class Encoder:
    """Owns an embedding model's weights and tokenizer."""

    def __init__(self, model: str, folder: Path) -> None:
        vet(model, folder)
        self.folder = folder
        self.used_at = time.monotonic()
        self._config = config = read_config(folder)
        with reading(folder):
            stored: dict[str, mx.array] = {}
            for file in folder.glob(WEIGHTS):
                stored |= mx.load(str(file))  # type: ignore[arg-type]
            stored = {name.removeprefix("bert."): array for name, array in stored.items()}
            self._weights = {
                name.replace(".gamma", ".weight").replace(".beta", ".bias"): array.astype(mx.float32)
                for name, array in stored.items()
            }
            self._weights[_WORDS] = stored[_WORDS].astype(
                mx.float16
            )  # most of a multilingual model, and only indexed
            del stored
            mx.eval(self._weights)
            mx.clear_cache()
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._tokenizer.no_truncation()  # some files ask for it, and the rest of a text would silently go
            self._tokenizer.no_padding()
            self._tokenizer.encode_special_tokens = True
            self._opening, self._closing = self._tokenizer.encode("").ids
            self._first_token = _optional(folder / "1_Pooling/config.json", {}).get("pooling_mode_cls_token", False)
            trained = _optional(folder / "sentence_bert_config.json", {}).get("max_seq_length") or 512
            self._longest = min(trained, config["max_position_embeddings"]) - 2
            prompts = _optional(folder / "config_sentence_transformers.json", {}).get("prompts") or {}
        if not any(prompts.values()) and "e5" in Path(model).name.lower().split("-"):  # only its card says so
            prompts = {"query": "query: ", "document": "passage: "}
        self._prefixes = {
            True: prompts.get("query", ""),
            False: prompts.get("document", prompts.get("passage", "")),
        }

    def _dense(self, name: str, values: mx.array) -> mx.array:
        return mx.addmm(self._weights[f"{name}.bias"], values, self._weights[f"{name}.weight"].T)

    def _norm(self, name: str, values: mx.array) -> mx.array:
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return mx.fast.layer_norm(values, weight, bias, self._config.get("layer_norm_eps", 1e-12))

    def _layer(self, name: str, hidden: mx.array, mask: mx.array) -> mx.array:
        shape = (*hidden.shape[:2], self._config["num_attention_heads"], -1)
        queries, keys, values = (
            self._dense(f"{name}.attention.self.{part}", hidden).reshape(shape).transpose(0, 2, 1, 3)
            for part in ("query", "key", "value")
        )
        mixed = mx.fast.scaled_dot_product_attention(queries, keys, values, scale=keys.shape[-1] ** -0.5, mask=mask)
        mixed = self._dense(f"{name}.attention.output.dense", mixed.transpose(0, 2, 1, 3).reshape(hidden.shape))
        hidden = self._norm(f"{name}.attention.output", hidden + mixed)
        wide = nn.gelu(self._dense(f"{name}.intermediate.dense", hidden))
        return self._norm(f"{name}.output", hidden + self._dense(f"{name}.output.dense", wide))

    def _encode(self, batch: list[list[int]]) -> np.ndarray:
        length = max(map(len, batch))
        weights = self._weights
        ids = mx.array([row + [0] * (length - len(row)) for row in batch])
        real = mx.arange(length)[None] < mx.array([len(row) for row in batch])[:, None]
        hidden = weights[_WORDS][ids] + weights["embeddings.position_embeddings.weight"][:length]
        hidden = self._norm("embeddings", hidden + weights["embeddings.token_type_embeddings.weight"][0])
        for layer in range(self._config["num_hidden_layers"]):
            hidden = self._layer(f"encoder.layer.{layer}", hidden, real[:, None, None])
        pooled = hidden[:, 0] if self._first_token else (hidden * real[..., None]).sum(axis=1)
        return np.array(pooled / mx.linalg.norm(pooled, axis=1, keepdims=True))

    def embed(self, texts: Sequence[str], query: bool) -> Generator[Embedded | None, None, None]:
        """A text that is longer than the model was trained on is cut into even pieces, each with a vector."""
        whole = [text.encode(errors="replace").decode() for text in (self._prefixes[query], *texts)]
        prefix, *encoded = (
            found.ids for found in self._tokenizer.encode_batch_fast(whole, add_special_tokens=False)
        )
        pieces = []
        counts = []
        for ids in encoded:
            counts.append(count := max(-(-len(ids) // (self._longest - len(prefix))), 1))
            for part in range(count):
                body = ids[part * len(ids) // count : (part + 1) * len(ids) // count]
                pieces.append([self._opening, *prefix, *body, self._closing])
        vectors = np.empty((len(pieces), self._config["hidden_size"]), dtype=np.float32)
        waiting = sorted(range(len(pieces)), key=lambda place: -len(pieces[place]))  # so that little is padding
        while waiting:
            size = max(_BATCH_TOKENS[device.detect_device().kind] // len(pieces[waiting[0]]), 1)
            batch = waiting[:size]
            waiting = waiting[size:]
            vectors[batch] = self._encode([pieces[place] for place in batch])
            self.used_at = time.monotonic()
            yield None
        yield Embedded(pieces=tuple(np.split(vectors, np.cumsum(counts))[:-1]), tokens=sum(map(len, pieces)))
