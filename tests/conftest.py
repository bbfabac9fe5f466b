import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from cutaway.storage.lock import vault
from cutaway_engine import Engine, ModelOptions, device, net

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ["MLX_ENABLE_TF32"] = "0"
net.silence_telemetry()
device.detect_device()  # before any test module imports MLX, so that they all get the fast BLAS

pytest.register_assert_rewrite("mixing")
settings.register_profile("cutaway", derandomize=True, deadline=None, database=None)
settings.load_profile("cutaway")


@pytest.fixture(scope="session")
def models_dir(pytestconfig):
    """Kept between runs, so that the real model is fetched and quantised once."""
    return pytestconfig.cache.mkdir("models")


@pytest.fixture(autouse=True)
def home(tmp_path, models_dir, monkeypatch):
    monkeypatch.setenv("CUTAWAY_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CUTAWAY_MODELS", str(models_dir))
    yield tmp_path / "home"
    net.watch_network(None)  # a window's offline switch must not outlive its test
    net.use_hub_token(str)
    vault.hold(None)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    import tiny

    built = {}

    def folder(architecture="llama", template="chatml", seed=0, bf16=False):
        """In f32, so that results compare exactly on any device; or in `bf16`, as real models are."""
        key = (architecture, template, seed, bf16)
        if key not in built:
            built[key] = tiny.build(tmp_path_factory.mktemp("tiny"), *key)
        return built[key]

    return folder


@pytest.fixture(scope="session")
def tiny_copies():
    """By model and bits, the quantised copies of the session's tiny models, which take longer to make than to copy."""
    return {}


@pytest.fixture
def start(tmp_path, tmp_path_factory, tiny_copies):
    """Start an engine with a model in it. Tiny models are quantised into the test's own folder."""
    with ExitStack() as stack:

        def start(model, cache_dir=None, models_dir=tmp_path / "models", **options):
            options = ModelOptions(model=str(model), **options)
            made = tiny_copies.get((model, options.bits))
            if made and not (place := models_dir / "quantised" / made.name).exists():
                shutil.copytree(made, place)
            engine = stack.enter_context(Engine(models_dir, cache_dir=cache_dir))
            engine.info = engine.load(options).result()
            kept = Path(engine.info.folder)
            if not made and Path(model).parent == tmp_path.parent and kept.parent == models_dir / "quantised":
                tiny_copies[model, options.bits] = shutil.copytree(
                    kept, tmp_path_factory.mktemp("copy") / kept.name
                )
            return engine

        yield start


@pytest.fixture(scope="session")
def smol(models_dir):
    """The real test model at 4 bits."""
    from support import SMOL

    with Engine(models_dir) as engine:
        engine.prepare(ModelOptions(model=SMOL)).result()  # in case an older copy is still there
        engine.info = engine.load(ModelOptions(model=SMOL)).result()
        yield engine


@pytest.fixture(scope="session")
def encoder(models_dir):
    """An engine with the small embedding model on disk."""
    from support import ENCODER

    with Engine(models_dir) as engine:
        engine.prepare_encoder(ENCODER).result()
        yield engine


@pytest.fixture(scope="session")
def multilingual(pytestconfig):
    """An engine with the default embedding model, kept apart: wherever it is found, files and chats are embedded."""
    from cutaway.preferences import DEFAULT_EMBEDDER

    with Engine(pytestconfig.cache.mkdir("multilingual")) as engine:
        engine.folder = engine.prepare_encoder(DEFAULT_EMBEDDER).result().folder
        yield engine


@pytest.fixture
def with_default_embedder(multilingual, monkeypatch, tmp_path):
    """Every engine finds it for one test, in the Hub's cache."""
    snapshots = tmp_path / "hub" / f"models--{Path(multilingual.folder).name}" / "snapshots"
    snapshots.mkdir(parents=True)
    (snapshots / "main").symlink_to(multilingual.folder)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture
def script(monkeypatch):
    """Make the next replies say given texts. No model that runs here reasons or calls tools on demand."""
    import mlx.core as mx

    from cutaway_engine.generation import sampling
    from support import on_engine

    def script(engine, *texts):
        def encode(loaded):
            vocabulary = loaded.model.vocabulary
            return [[*vocabulary.encode(text), min(vocabulary.end_tokens)] for text in texts]

        replies = on_engine(engine, encode)

        def choose(self, logits, written, unread=None, draft=None):
            if not hasattr(self, "script"):
                self.script = [0] * len(written) + replies.pop(0)
            position = len(written) + (0 if unread is None else unread.size)
            tokens = [self.script[min(position + row, len(self.script) - 1)] for row in range(len(logits))]
            return mx.array(tokens, mx.uint32)[:, None]

        monkeypatch.setattr(sampling.Sampler, "choose", choose)

    return script


@pytest.fixture
def lead(monkeypatch):
    """Make the next replies go round in a circle."""
    from circling import leader

    return leader(monkeypatch)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Point the real Hub client, here and in subprocesses, at a loopback server."""
    from huggingface_hub import constants

    from hub_server import Hub

    monkeypatch.setattr("cutaway_engine.models.hub.RETRY_SECONDS", (0,))
    server = Hub()
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("CUTAWAY_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("HOME", str(tmp_path))  # where LM Studio's folder is looked for
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    yield server
    server.stall = False
    server.shutdown()
    server.server_close()


@pytest.fixture
def eager(monkeypatch):
    """Draft as much as is allowed, whatever the clock says."""
    from cutaway_engine.generation.speculation import Costs

    monkeypatch.setattr(Costs, "best_length", lambda self, rates: min(len(rates), 7))


@pytest.fixture(scope="session")
def whisper(models_dir):
    """An engine with the smallest speech model on disk."""
    import voices

    if not voices.SOUNDS.exists():
        pytest.skip("The voices are Debian's.")
    with Engine(models_dir) as engine:
        engine.prepare_speech(voices.WHISPER).result()
        yield engine
