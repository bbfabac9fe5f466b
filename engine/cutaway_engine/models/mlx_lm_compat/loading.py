"""Corrections to how mlx-lm reads a model's config and tokenizer."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx_lm import utils
from mlx_lm.models import llama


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
