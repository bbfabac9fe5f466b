"""Every place where Cutaway corrects mlx-lm or reaches inside it. Each has a test that it still applies."""

import functools
import json
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm import utils
from mlx_lm.models import llama
from mlx_lm.models.switch_layers import SwitchGLU, SwitchMLP

from ..cache.attention import StoredKeys

Listener = Callable[..., None]
_lock = threading.RLock()


@dataclass
class _SmolVlmArgs(llama.ModelArgs):  # type: ignore[misc]
    """The language model's, from inside the whole model's config."""

    @classmethod
    def from_dict(cls, config: dict[str, Any]) -> Any:
        text = config["text_config"]
        usual = {"num_attention_heads": 32, "rms_norm_eps": 1e-5, "tie_word_embeddings": False}
        return super().from_dict(usual | text | config_repairs(text))


class _SmolVlmText(llama.Model):  # type: ignore[misc]
    """mlx-lm has no SmolVLM, whose language model is a Llama under other names."""

    def sanitize(self, weights: dict[str, mx.array]) -> Any:
        named = {
            re.sub(r"^(model\.text_model|language_model)\.", "model.", name).replace(
                "model.lm_head", "lm_head"
            ): array
            for name, array in weights.items()
            if "vision_model." not in name and "connector." not in name
        }
        return super().sanitize(named)


def architecture_of(config: dict[str, Any]) -> tuple[Any, Any]:
    """The classes of a model and of its arguments, for which mlx-lm has no public look-up."""
    if config["model_type"] in ("idefics3", "smolvlm"):
        return _SmolVlmText, _SmolVlmArgs
    classes: tuple[Any, Any] = utils._get_classes(config)
    return classes


def config_repairs(config: dict[str, Any]) -> dict[str, Any]:
    """Newer configs nest what mlx-lm's older architectures look for at the top, and then default silently."""
    rope = config.get("rope_parameters")
    if not isinstance(rope, dict) or "rope_theta" not in rope or "rope_theta" in config:
        return {}
    repairs = {"rope_theta": rope["rope_theta"]}
    if rope.get("rope_type", "default") != "default" and not config.get("rope_scaling"):
        repairs["rope_scaling"] = rope
    return repairs


def load_tokenizer(folder: Path) -> Any:
    """Without this flag the loader asks on stdin whether to run the repository's code."""
    return utils.load_tokenizer(folder, {"trust_remote_code": False})


def chat_template(tokenizer: Any) -> Callable[..., str] | None:
    """mlx-lm's wrapper turns thinking on unless it is told otherwise, whatever the template's own default is."""
    if not tokenizer.has_chat_template:
        return None

    def apply(entries: list[dict[str, Any]], **variables: Any) -> str:
        is_unset = "enable_thinking" not in variables and tokenizer._chat_template is None
        renderer = tokenizer._tokenizer if is_unset else tokenizer
        return str(renderer.apply_chat_template(entries, tokenize=False, add_generation_prompt=True, **variables))

    return apply


def end_tokens(folder: Path, tokenizer: Any) -> frozenset[int]:
    """mlx-lm lets generation_config.json replace config.json's list; either one ends a reply."""
    published = json.loads((folder / "config.json").read_bytes())
    ids = set(tokenizer.eos_token_ids)
    for part in (utils.load_config(folder), published, published.get("text_config") or {}):
        listed = part.get("eos_token_id")
        ids.update(listed if isinstance(listed, list) else [listed])
    # Harmony ends a tool call with this one, which early copies of gpt-oss do not list.
    ids.add(tokenizer.get_added_vocab().get("<|call|>"))
    return frozenset(ids - {None})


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
        self.keep(hidden[0])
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
    with _lock:
        fused = mx.fast.scaled_dot_product_attention

        def attention(queries: mx.array, keys: mx.array, values: mx.array, **options: Any) -> mx.array:
            if isinstance(keys, StoredKeys) and values is keys.values:
                return keys.attend(queries, **options)
            return fused(queries, keys, values, **options)

        mx.fast.scaled_dot_product_attention = attention  # type: ignore[assignment]


@contextmanager
def _wrapping(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Send this thread's calls of `owner.name` to `wrapper`, with the original before their arguments."""
    thread = threading.get_ident()

    def wrapped(*arguments: Any, **options: Any) -> Any:
        if threading.get_ident() == thread:
            return wrapper(original, *arguments, **options)
        return original(*arguments, **options)

    with _lock:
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
def watching_layers(blocks: Sequence[Any], *, enter: Listener, attend: Listener, route: Listener) -> Iterator[None]:
    """Show the calls to each block, to attention, and to a mixture's experts."""
    hooks: list[tuple[Any, str, Listener]] = [
        *((kind, "__call__", enter) for kind in set(map(type, blocks))),
        (mx.fast, "scaled_dot_product_attention", attend),
        (SwitchGLU, "__call__", route),
        (SwitchMLP, "__call__", route),
    ]
    with ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(_listening(*hook))
        yield
