"""Every place where Cutaway corrects mlx-lm or reaches inside it. Each has a test that it still applies."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm import utils
from mlx_lm.models.switch_layers import SwitchGLU, SwitchMLP

Listener = Callable[..., None]
_lock = threading.RLock()


def architecture_of(config: dict[str, Any]) -> tuple[Any, Any]:
    """The classes of a model and of its arguments, for which mlx-lm has no public look-up."""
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

    def __call__(self, hidden: mx.array) -> Any:
        # hidden: [1, tokens, width]
        return self.norm(hidden[:, -self.rows :] if hidden.ndim == 3 else hidden)


def install_last_rows(module: nn.Module) -> LastRows | None:
    """mlx-lm computes logits for every position. None if the architecture has no one final norm."""
    backbones = [part for part in module.modules() if "layers" in part and "norm" in part]
    if len(backbones) != 1:
        return None
    last_rows = LastRows(backbones[0].norm)
    backbones[0].norm = last_rows
    return last_rows


@contextmanager
def _listening(owner: Any, name: str, listen: Listener) -> Iterator[None]:
    """Show `listen` the arguments of each call to `owner.name` that this thread makes."""
    thread = threading.get_ident()

    def listening(*arguments: Any, **options: Any) -> Any:
        if threading.get_ident() == thread:
            listen(*arguments, **options)
        return original(*arguments, **options)

    with _lock:
        original = getattr(owner, name)
        setattr(owner, name, listening)
        try:
            yield
        finally:
            setattr(owner, name, original)


@contextmanager
def watching_rope(listen: Listener) -> Iterator[None]:
    """Architectures keep their rotation in many places, and all of them end in this call."""
    with _listening(mx.fast, "rope", listen):
        yield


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
