import json
import shutil

import mlx.core as mx
import numpy as np
import pytest

import tiny
from cutaway_engine import ModelError, Sampling
from cutaway_engine.models.head import PredictionHead
from support import on_engine, request, resident


def by_the_paper(weights, embeddings, hidden):
    """The head in NumPy alone: gated attention with normed queries and keys, and RoPE on a quarter of each."""

    def norm(values, name):
        return values / np.sqrt((values**2).mean(-1, keepdims=True) + 1e-5) * weights[f"{name}.weight"]

    def times(values, name):
        return values @ weights[f"{name}.weight"].T

    def turned(values):  # [tokens, heads, 64]
        angles = np.arange(len(values))[:, None, None] * 1e5 ** (-np.arange(8) / 8)
        one, other = values[..., :8], values[..., 8:16]
        turns = [one * np.cos(angles) - other * np.sin(angles), one * np.sin(angles) + other * np.cos(angles)]
        return np.concatenate([*turns, values[..., 16:]], -1)

    count = len(hidden)
    state = times(np.hstack([norm(embeddings, "pre_fc_norm_embedding"), norm(hidden, "pre_fc_norm_hidden")]), "fc")
    inner = norm(state, "layers.0.input_layernorm")
    queries, gates = np.split(times(inner, "layers.0.self_attn.q_proj").reshape(count, 4, 128), 2, -1)
    keys, values = (
        times(inner, f"layers.0.self_attn.{kind}_proj").reshape(count, 2, 64).repeat(2, 1) for kind in "kv"
    )
    queries, keys = (
        turned(norm(queries, "layers.0.self_attn.q_norm")),
        turned(norm(keys, "layers.0.self_attn.k_norm")),
    )
    shares = np.exp(np.einsum("qhd,khd->hqk", queries, keys) / 8) * np.tri(count)
    mixed = np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), values) / (1 + np.exp(-gates))
    state = state + times(mixed.reshape(count, -1), "layers.0.self_attn.o_proj")
    inner = norm(state, "layers.0.post_attention_layernorm")
    gate = times(inner, "layers.0.mlp.gate_proj")
    return norm(
        state + times(gate / (1 + np.exp(-gate)) * times(inner, "layers.0.mlp.up_proj"), "layers.0.mlp.down_proj"),
        "norm",
    )


def with_own_head(model, head, folder):
    """As the publisher has it: among the model's weights, with norms centred on zero."""
    shutil.copytree(model, folder)
    weights = mx.load(str(head / "model.safetensors"))
    weights = {f"mtp.{name}": array - ("norm" in name) for name, array in weights.items()}
    mx.save_safetensors(str(folder / "model-mtp.safetensors"), weights)
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": dict.fromkeys(weights, "model-mtp.safetensors")})
    )
    return folder


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("place", ["own folder", "in the model"])
def test_each_draft_begins_as_an_independent_head_says(start, tiny_model, tmp_path, monkeypatch, place):
    model = tiny_model("qwen3_5")
    head = draft = tiny.build_head(tmp_path / "head")
    if place == "in the model":
        model = draft = with_own_head(model, head, tmp_path / "whole")
    engine = start(model, draft_model=str(draft), bits=None)
    seen = {}

    def logits(self, hidden, own=PredictionHead.logits):
        seen.setdefault(len(engine._jobs.models.resident.admission.leases[0].entry.kv_cache), np.array(hidden[0]))
        return own(self, hidden)

    monkeypatch.setattr(PredictionHead, "logits", logits)
    sampling = Sampling(seed=1, logit_bias={64: 100.0, 65: 100.0})
    assert engine.generate(request("q", sampling=sampling, max_tokens=40)).result().stats.accepted_tokens
    tokens = mx.array([resident(engine)[0]])
    mx.eval(tokens)

    def inputs(loaded):
        backbone = loaded.model.forward.module.model
        return np.array(backbone.embed_tokens(tokens)[0, 1:]), np.array(backbone(tokens)[0, :-1])

    weights = {name: np.array(array) for name, array in mx.load(str(head / "model.safetensors")).items()}
    expected = by_the_paper(weights, *on_engine(engine, inputs))
    assert len(seen) > 5
    for length, hidden in seen.items():
        np.testing.assert_allclose(hidden, expected[length - 1], atol=2e-3)


def test_a_head_is_no_model_and_fits_only_its_own(start, tiny_model, tmp_path):
    head = tiny.build_head(tmp_path / "head")
    with pytest.raises(ModelError, match="only drafts"):
        start(head)
    config = json.loads((head / "config.json").read_text())
    config["text_config"]["vocab_size"] += 64
    (head / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match="head of another model"):
        start(tiny_model("qwen3_5"), draft_model=str(head))


def test_a_head_is_downloaded_like_a_model(start, tiny_model, hub, tmp_path):
    hub.publish("org/head", tiny.build_head(tmp_path / "head"))
    engine = start(tiny_model("qwen3_5"), draft_model="org/head")
    assert engine.info.speculation == "prediction head"
    assert engine.library.installed() == []
