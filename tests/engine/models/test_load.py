import io
import json
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import mlx.core as mx
import pytest
from mlx_lm.models import llama

import tiny
from cutaway.text.wording import progress_of
from cutaway_engine import Downloading, Engine, ModelError, ModelOptions, ModelTooLargeError, NetworkError, device
from cutaway_engine.cache.probe import measure_cache
from cutaway_engine.models import quantize
from cutaway_engine.models.mlx_lm_compat import loading
from support import request, write_adapter


def edit(folder, name, **changes):
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model(), tmp_path / "model")


def test_the_cache_of_a_mid_size_model_is_exactly_a_gibibyte():
    shape = {"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
    model = llama.Model(llama.ModelArgs.from_dict(tiny.CATALOGUE["llama"] | shape))
    model.set_dtype(mx.bfloat16)
    assert measure_cache(model, None).at(8192) == 2**30
    assert measure_cache(model, 8).at(8192) <= 0.57 * 2**30


def test_importing_the_engine_does_not_import_mlx():
    check = "import sys, cutaway_engine; sys.exit(bool({'mlx', 'huggingface_hub', 'PySide6'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_model_is_quantised_once_and_again_if_it_changes(start, folder, monkeypatch):
    kept = Path(start(folder).info.folder)
    assert json.loads((kept / "config.json").read_text())["quantization"]["group_size"] == 32
    with monkeypatch.context() as patch:
        patch.setattr(quantize, "quantize", None)
        assert start(folder).info.folder == str(kept)
        assert start(kept, bits=8).info.bits == 4  # published quantised, so used as it is
    tiny.build(folder, seed=1)
    assert start(folder).info.folder != str(kept)


def test_a_model_too_large_is_refused_before_loading(start, folder, monkeypatch, tmp_path):
    machine = device.detect_device()
    monkeypatch.setattr(quantize, "materialise", None)
    monkeypatch.setattr(device, "detect_device", lambda: replace(machine, memory_bytes=200_000_000))
    with pytest.raises(ModelTooLargeError, match=r"needs 30\d MB.*can give 200 MB.*would fit"):
        start(folder)
    monkeypatch.setattr(device, "detect_device", lambda: replace(machine, memory_bytes=301_000_000))
    with pytest.raises(ModelTooLargeError, match=r"A window of \d+ tokens would fit"):
        start(folder, window=2048)
    assert not (tmp_path / "models").exists()


def test_a_repositorys_code_never_runs(start, folder, monkeypatch, tmp_path):
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\ny\n"))
    edit(folder, "tokenizer_config.json", auto_map={"AutoTokenizer": ["custom.Tokenizer", None]})
    edit(folder, "config.json", auto_map={"AutoConfig": "custom.Config"})
    assert start(folder, bits=None).generate(request("q")).result().stats.completion_tokens
    edit(folder, "config.json", model_file="custom.py")
    with pytest.raises(ModelError, match="never runs"):
        start(folder)
    assert not (tmp_path / "ran").exists()
    assert sys.stdin.tell() == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no model.*weights"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"junk"), "damaged"),
        (lambda folder: (folder / "tokenizer.json").write_text("{"), "damaged"),
        (lambda folder: edit(folder, "config.json", model_type="bert"), "bert.*does not support"),
        (shutil.rmtree, "neither a model's folder nor a Hub id"),
    ],
)
def test_a_broken_folder_is_explained(start, folder, damage, message):
    damage(folder)
    with pytest.raises(ModelError, match=message):
        start(folder)


def test_a_download_fetches_only_what_is_needed_and_then_needs_no_network(start, hub, folder):
    hub.publish("org/tiny", folder).update({"custom.py": b"x", "pytorch_model.bin": b"x", "onnx/config.json": b"x"})
    start("org/tiny")
    assert {path.rpartition("/")[2] for path in hub.requests[1:]} == {path.name for path in folder.iterdir()}
    hub.requests.clear()
    assert start("org/tiny").generate(request("q")).result().stats.completion_tokens
    assert hub.requests == []


def test_the_hubs_cache_is_used_in_place_only_when_it_is_whole(start, hub, folder, tmp_path):
    snapshot = shutil.copytree(folder, tmp_path / "hub/models--org--tiny/snapshots/abc")
    engine = start("org/tiny", bits=None)
    assert (engine.info.folder, hub.requests) == (str(snapshot), [])
    (snapshot / "model.safetensors").rename(snapshot / "model-00001-of-00002.safetensors")
    assert not engine.is_downloaded("org/tiny")


@pytest.mark.parametrize("fault", ["cut", "cancelled"])
def test_an_interrupted_download_resumes(start, hub, folder, tmp_path, fault):
    size = len(hub.publish("org/tiny", folder)["model.safetensors"])
    hub.share, hub.stall = 0.6, fault == "cancelled"
    with Engine(tmp_path / "models") as engine:
        job = engine.load(ModelOptions(model="org/tiny"))
        if fault == "cut":
            with pytest.raises(NetworkError, match="try again"):
                job.result()
        else:
            next(event for event in job if isinstance(event, Downloading))
            while not any(part.stat().st_size > size / 4 for part in tmp_path.rglob("*.part")):
                time.sleep(0.01)
            job.stop()
            assert isinstance(job.result(), Downloading)
        assert not engine.is_downloaded("org/tiny")
    [kept] = [part.stat().st_size for part in tmp_path.rglob("model.safetensors*.part")]
    hub.share, hub.stall, hub.weight_bytes_sent = 1.0, False, 0
    start("org/tiny")
    assert 0 < hub.weight_bytes_sent <= size - kept < 0.75 * size
    assert not list(tmp_path.rglob("*.part"))


def test_a_download_whose_size_is_not_given_shows_progress_without_a_total(hub, folder, tmp_path):
    files = hub.publish("org/tiny", folder)
    hub.gives_sizes = False
    staging = tmp_path / f"models/downloads/.org--tiny@{'a' * 40}"
    staging.mkdir(parents=True)
    (staging / "config.json.part").write_bytes(files["config.json"])  # whole, which nothing says
    with Engine(tmp_path / "models") as engine:
        *arriving, last = (
            event for event in engine.prepare(ModelOptions(model="org/tiny")) if isinstance(event, Downloading)
        )
    assert last.done_bytes == last.total_bytes == sum(map(len, files.values()))
    assert {event.total_bytes for event in arriving} == {0}
    assert progress_of(Downloading(done_bytes=34 * 10**6, total_bytes=0, bytes_per_s=2e6)) == (
        "34 MB · 2.0 MB/s",
        None,
    )


def cut_off(file, share=0.7):
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * share)])


@pytest.mark.parametrize(
    "name", ["model.safetensors", "model.safetensors.index.json", "config.json", "tokenizer.json"]
)
@pytest.mark.parametrize(
    "damage", [cut_off, lambda file: cut_off(file, 0), Path.unlink], ids=["cut", "empty", "gone"]
)
def test_a_quantised_copy_that_is_not_whole_is_remade(start, folder, name, damage):
    file = Path(start(folder).info.folder, name)
    whole = file.read_bytes()
    damage(file)
    assert start(folder).generate(request("q")).result().stats.completion_tokens
    assert file.read_bytes() == whole


@pytest.mark.parametrize("share", [0, 0.01, 0.9])
def test_a_cut_off_adapter_or_model_is_named(start, folder, tmp_path, share):
    adapter = write_adapter(tmp_path / "lora")
    for file in (adapter / "adapters.safetensors", folder / "model.safetensors"):
        cut_off(file, share)
        with pytest.raises(ModelError, match=f"{file} is cut off"):
            start(folder, adapter=adapter)


def test_quantising_on_a_full_disk_is_named_and_leaves_no_part(start, folder, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # writes then fail as on a full disk
    try:
        with pytest.raises(ModelError, match=r"the disk is full.*It takes .*B. Make room"):
            start(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.glob("models/quantised/*/"))
    assert start(folder).info.bits == 4


def test_a_damaged_download_is_discarded(start, hub, folder, tmp_path):
    hub.publish("org/tiny", folder)
    hub.corrupt = True
    with pytest.raises(NetworkError, match="damaged"):
        start("org/tiny")
    assert not list((tmp_path / "models").rglob("model.safetensors*"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("org/gguf", "only GGUF"), ("org/gated", "gated"), ("org/typo", "spelling"), ("org/bert", "does not support")],
)
def test_each_kind_of_unusable_repository_gets_its_own_message(start, hub, folder, name, message):
    hub.repos["org/gguf"] = {"model-q4.gguf": b"x"}
    hub.publish("org/gated", folder)
    hub.gated.add("org/gated")
    hub.publish("org/bert", folder)["config.json"] = b'{"model_type": "bert"}'
    with pytest.raises(ModelError, match=message):
        start(name)
    assert hub.weight_bytes_sent == 0


def test_chunked_attention_weighs_the_same_at_any_length():
    text = tiny.CATALOGUE["llama"] | {
        "model_type": "llama4_text",
        "num_hidden_layers": 4,
        "attention_bias": False,
        "attention_chunk_size": 512,
        "interleave_moe_layer_step": 1,
        "intermediate_size_mlp": 64,
        "num_experts_per_tok": 1,
        "num_local_experts": 2,
        "rope_scaling": None,
        "use_qk_norm": True,
    }
    config = {"model_type": "llama4", "text_config": text}
    model_class, arguments = loading.architecture_of(config)
    size = measure_cache(model_class(arguments.from_dict(config)), None)
    layer = 2 * 2 * 64 * 4  # keys and values, heads, width, f32
    assert size.per_token == layer
    assert size.fixed >= 3 * 512 * layer
