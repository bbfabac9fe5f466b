import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mlx.core as mx
import pytest

import tiny
from cutaway_engine import Engine, Library, ModelError, ModelOptions, ModelTooLargeError, device, model_id
from cutaway_engine.models import copies
from cutaway_engine.models.forward import weight_bytes
from support import GREEDY, PROSE, SMOL, Conversation, on_engine, request


def real_sizes(engine, chat, turns):
    for turn in range(turns):
        stats = chat.say(f"Tell me about the number {turn}, please.").stats
    assert stats.evicted_tokens
    return on_engine(engine, lambda loaded: weight_bytes(loaded.model.forward.module)), stats.cache_bytes


@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
@pytest.mark.parametrize(
    ("packed", "kv_bits"), [(False, None), pytest.param(True, None, marks=pytest.mark.slow), (True, 8)]
)
def test_a_forecast_from_the_config_alone_matches_the_arrays(start, hub, tiny_model, architecture, packed, kv_bits):
    source = tiny_model(architecture, bf16=True)
    hub.publish("org/source", source)
    engine = start(source, packed=packed, kv_bits=kv_bits, window=512)
    hub.publish("org/quantised", Path(engine.info.folder))
    chat = Conversation(engine, {"sampling": replace(GREEDY, logit_bias=tiny.LETTERS)})
    weights, cache = real_sizes(engine, chat, 11)
    for model in ("org/source", "org/quantised", str(source)):
        about = engine.describe(ModelOptions(model=model, packed=packed)).result()
        assert about.weight_bytes == pytest.approx(weights, rel=0.05)
        assert about.cache_bytes(512, kv_bits) == pytest.approx(cache, rel=0.05)
        assert (about.bits, about.context_length, about.downloaded) == (4, 2048, "org/" not in model)
        assert (about.active_parameters < about.parameters) == ("moe" in architecture or architecture == "gpt_oss")
    assert hub.weight_bytes_sent == 0


@pytest.mark.parametrize(
    "model", [SMOL, pytest.param("HuggingFaceTB/SmolLM2-360M-Instruct", marks=pytest.mark.slow)]
)
def test_the_forecast_for_smollm2_covers_the_peak(start, models_dir, model):
    before = mx.get_active_memory()
    mx.reset_peak_memory()
    engine = start(model, models_dir=models_dir, window=256)
    chat = Conversation(engine, {"max_tokens": 2})
    chat.say(PROSE[:800])
    weights, cache = real_sizes(engine, chat, 3)
    about = engine.describe(ModelOptions(model=model)).result()
    assert (about.weight_bytes, about.cache_bytes(256)) == (weights, pytest.approx(cache, rel=0.05))
    assert mx.get_peak_memory() - before <= about.total_bytes(256)
    assert about.parameters == pytest.approx(135e6 if model == SMOL else 362e6, rel=0.01)


def test_a_model_too_large_is_refused_before_its_weights_are_fetched(start, hub, tiny_model):
    huge = tiny.CATALOGUE["llama"] | {"hidden_size": 32768, "intermediate_size": 131072, "num_hidden_layers": 200}
    hub.publish("org/huge", tiny_model())["config.json"] = json.dumps(huge).encode()
    with pytest.raises(ModelTooLargeError, match="would fit"):
        start("org/huge")
    assert hub.weight_bytes_sent == 0


def test_a_killed_download_resumes(start, hub, tiny_model, tmp_path):
    size = len(hub.publish("org/tiny", tiny_model("gemma4"))["model.safetensors"])
    hub.share, hub.stall = 0.6, True
    with subprocess.Popen([sys.executable, "-m", "cutaway", "models", "get", "org/tiny"]) as process:
        while not any(part.stat().st_size > 0.58 * size for part in tmp_path.rglob("model.safetensors.part")):
            assert process.poll() is None
        process.kill()
    assert Library(tmp_path / "models").installed() == []
    hub.share, hub.stall, hub.weight_bytes_sent = 1.0, False, 0
    start("org/tiny")
    assert hub.weight_bytes_sent <= 0.45 * size
    assert not list(tmp_path.rglob("*.part"))


def test_replies_go_on_during_a_download(start, hub, tiny_model):
    hub.publish("org/tiny", tiny_model())
    hub.share, hub.stall = 0.5, True
    engine = start(tiny_model("qwen3"))
    job = engine.prepare(ModelOptions(model="org/tiny"))
    while not hub.weight_bytes_sent:
        assert engine.generate(request("q")).result().stats.completion_tokens
    assert engine.generate(request("q")).result().stats.completion_tokens
    job.stop()
    job.result()
    assert not engine.is_downloaded("org/tiny")


def test_a_download_checks_for_disk_space(start, hub, tiny_model, monkeypatch):
    hub.publish("org/tiny", tiny_model())
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(ModelError, match="of disk"):
        start("org/tiny")


def test_quantising_never_leaves_half_a_model(tiny_model, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with Engine(tmp_path / "models") as engine:
        with monkeypatch.context() as patch, pytest.raises(Exception, match="No space left"):
            patch.setattr(copies, "save_config", full_disk)
            engine.prepare(ModelOptions(model=str(tiny_model()), bits=6)).result()
        assert not list(tmp_path.rglob("*.safetensors"))
        folders = [
            engine.prepare(ModelOptions(model=str(tiny_model()), bits=bits)).result().folder for bits in (4, 6, 8)
        ]
    sizes = [Path(folder, "model.safetensors").stat().st_size for folder in folders]
    assert sizes[0] < sizes[1] < sizes[2]


def test_other_apps_models_are_used_in_place_and_never_deleted(start, hub, tiny_model, tmp_path):
    studio = shutil.copytree(tiny_model(), tmp_path / ".lmstudio/models/pub/in-studio")
    shutil.copytree(tiny_model(), tmp_path / "hub/models--pub--in-cache/snapshots/abc")
    encoder = shutil.copytree(tiny_model(), tmp_path / "hub/models--pub--encoder/snapshots/abc")
    (encoder / "config.json").write_text('{"model_type": "bert", "architectures": ["BertModel"]}')
    (studio.with_name("Some-7B-GGUF")).mkdir()
    (studio.with_name("Some-7B-GGUF") / "q4.gguf").write_text("x")
    hub.publish("pub/ours", tiny_model())
    start("pub/ours")
    library = start("pub/in-studio").library
    assert [(model.id, model.source, model.gguf, model.kept_bits) for model in library.installed()] == [
        ("pub/in-cache", "Hub cache", False, ()),
        ("pub/in-studio", "LM Studio", False, (4,)),
        ("pub/ours", "Cutaway", False, (4,)),
        ("pub/Some-7B-GGUF", "LM Studio", True, ()),
    ]
    assert library.remove("pub/ours") > library.remove("pub/in-studio") > 0
    for model in ("pub/in-studio", "pub/in-cache", str(studio), ".."):
        with pytest.raises(ModelError, match="never deletes"):
            library.remove(model)
    assert [model.id for model in library.installed()] == ["pub/in-cache", "pub/in-studio", "pub/Some-7B-GGUF"]
    assert not list((tmp_path / "models").rglob("*.safetensors"))


def test_unloading_gives_the_memory_back(start, tiny_model):
    engine = start(tiny_model())
    engine.unload().result()
    before = mx.get_active_memory()
    engine.load(ModelOptions(model=str(tiny_model("gemma4")))).result()
    engine.generate(request("q")).result()
    assert mx.get_active_memory() > before + 10**6
    engine.unload().result()
    assert mx.get_active_memory() < before + 10**5


@pytest.mark.parametrize("text", ["a/b", " https://huggingface.co/a/b/tree/main ", "hf.co/a/b?x=1"])
def test_a_pasted_address_names_its_model(text):
    assert model_id(text) == "a/b"


def test_chips_bandwidth():
    chips = ("Apple M1", "Apple M4 Pro", "Apple M4 Ultra", "Apple M9", "AMD EPYC")
    assert [device.rated_bandwidth(chip) for chip in chips] == [68e9, 273e9, None, None, None]


def test_folders_of_one_name_keep_their_own_quantised_copies(start, tiny_model, tmp_path):
    first, second = (str(shutil.copytree(tiny_model(), tmp_path / parent / "model")) for parent in "ab")
    start(first)
    library = start(second).library
    library.remove(first)
    assert (len(library.own_folders(first)), len(library.own_folders(second))) == (0, 1)


def test_a_download_outlives_dropped_connections(start, hub, tiny_model):
    size = len(hub.publish("org/tiny", tiny_model())["model.safetensors"])
    hub.drops_after = size // 5
    start("org/tiny")
    assert hub.weight_bytes_sent == size
