"""Each patch of mlx-lm: that it is still needed, and that it still takes effect."""

import io
import json
import shutil
import sys

import mlx.core as mx
import pytest
from mlx_lm import utils

import tiny
from cutaway_engine.models.mlx_lm_compat import hooks, loading, patches
from support import on_engine


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model(), tmp_path / "model")


def built(architecture):
    config = json.loads(json.dumps(tiny.CATALOGUE[architecture]))
    model, arguments = loading.architecture_of(config)
    return model(arguments.from_dict(config))


def test_a_nested_rope_theta_is_not_lost(start, folder):
    config = tiny.CATALOGUE["llama"] | {"rope_parameters": {"rope_theta": 500000, "rope_type": "default"}}
    del config["rope_theta"]
    (folder / "config.json").write_text(json.dumps(config))
    assert utils.load_model(folder)[0].args.rope_theta != 500000
    assert on_engine(start(folder), lambda loaded: loaded.model.layout.ropes[0].base) == 500000


def test_a_tokenizer_never_asks_to_run_code(folder, monkeypatch, capsys):
    settings = {"tokenizer_class": "Custom", "auto_map": {"AutoTokenizer": ["custom.Custom", None]}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\nn\n"))
    with pytest.raises(ValueError, match="custom code"):
        loading.load_tokenizer(folder)
    assert (sys.stdin.tell(), capsys.readouterr().out) == (0, "")


def test_both_lists_of_end_tokens_count(folder):
    (folder / "config.json").write_text(json.dumps(tiny.CATALOGUE["llama"] | {"eos_token_id": [258]}))
    (folder / "generation_config.json").write_text('{"eos_token_id": 5}')
    assert 258 not in utils.load(folder)[1].eos_token_ids
    assert loading.end_tokens(folder, loading.load_tokenizer(folder)) == {5, 257, 258}


@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
def test_only_the_last_rows_reach_the_output_layer(architecture):
    model = built(architecture)
    tokens = mx.array([[1, 2, 3, 4, 5]])
    everything = model(tokens)
    patches.install_last_rows(model).rows = 2
    last = model(tokens)
    assert (everything.shape[1], last.shape[1]) == (5, 2)
    assert mx.allclose(last, everything[:, -2:], atol=1e-4)


@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
def test_rotation_attention_and_experts_can_be_watched(architecture):
    model = built(architecture)
    heard = []
    listeners = {
        name: lambda *_, name=name, **__: heard.append(name) for name in ("rope", "enter", "attend", "route")
    }
    with hooks.watching_rope(listeners.pop("rope")), hooks.watching_layers(model.layers, **listeners):
        model(mx.array([[1, 2]]))
    count = len(heard)
    model(mx.array([[1, 2]]))
    assert (heard.count("enter"), len(heard)) == (len(model.layers), count)
    assert {"rope", "attend"} <= set(heard)
    assert ("route" in heard) == architecture.endswith(("moe", "oss"))


def test_the_wrapper_still_turns_thinking_on_by_itself(tiny_model):
    tokenizer = loading.load_tokenizer(tiny_model(template="thinks when asked"))
    question = [{"role": "user", "content": "a"}]
    assert tokenizer.apply_chat_template(question, tokenize=False).endswith("<think>")
    assert not loading.chat_template(tokenizer)(question).endswith("<think>")
