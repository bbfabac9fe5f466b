"""Damage and strays in the folder of caches."""

import random
import shutil
import threading

import pytest

import tiny
from cutaway_engine import Engine, ModelOptions, Sampling
from cutaway_engine.cache import blocks, disk, folder, prefix_cache
from cutaway_engine.jobs import scheduler
from support import PROSE, Conversation, assert_same_tokens, on_engine, request

ASKED = request(PROSE[:300], chat="owls", sampling=Sampling(temperature=0, logit_bias=tiny.LETTERS))


@pytest.fixture
def caches(tmp_path):
    return tmp_path / "caches"


def save(engine):
    """Everything warm goes to disk, and only there."""
    on_engine(engine, lambda loaded: (loaded.prefix_cache.evict(0), loaded.prefix_cache.disk.wait()))


def saved(start, model, caches):
    engine = start(model, caches)
    text = engine.generate(ASKED).result().text
    save(engine)
    [chat] = caches.glob("*/*")
    return engine, text, chat


def flipped(data, bit):
    damaged = bytearray(data)
    damaged[bit // 8] ^= 1 << bit % 8
    return bytes(damaged)


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5"])
def test_one_flipped_bit_in_any_file_discards_the_cache(start, tiny_model, caches, tmp_path, architecture):
    engine, text, chat = saved(start, tiny_model(architecture), caches)
    whole = shutil.copytree(chat, tmp_path / "whole")
    chance = random.Random(0)
    for file in [None, *whole.iterdir()]:
        engine.forget("owls").result()
        shutil.copytree(whole, chat)
        if file:
            (chat / file.name).write_bytes(flipped(file.read_bytes(), chance.randrange(8 * file.stat().st_size)))
        finished = engine.generate(ASKED).result()
        on_engine(engine, lambda loaded: loaded.prefix_cache.disk.wait())
        assert (finished.text, finished.stats.reused_from, chat.exists()) == (
            text,
            None if file else "disk",
            not file,
        )


def test_every_bit_of_an_index_is_checked(tmp_path):
    sealed = disk._checksummed(b'{"runs": [[256, 12]]}')
    (tmp_path / folder.INDEX).write_bytes(sealed)
    assert disk._read_index(tmp_path, None) == {"runs": [[256, 12]]}
    for bit in range(8 * len(sealed)):
        (tmp_path / folder.INDEX).write_bytes(flipped(sealed, bit))
        with pytest.raises(ValueError, match="damaged"):
            disk._read_index(tmp_path, None)


def test_a_block_that_is_damaged_between_saves_is_not_vouched_for(start, tiny_model, caches):
    engine, _, chat = saved(start, tiny_model(), caches)
    engine.generate(ASKED).result()
    block = max(chat.iterdir(), key=lambda file: file.stat().st_size)
    block.write_bytes(flipped(block.read_bytes(), 80_000))
    save(engine)
    assert block.exists()
    assert engine.generate(ASKED).result().stats.reused_tokens == 0


def write_all(files):
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("a chat's text")
    return files


@pytest.mark.parametrize("occasion", ["saving", "loading", "forgetting with no model"])
def test_strays_are_removed_and_a_callers_own_files_are_not(start, tiny_model, caches, tmp_path, occasion):
    engine, _, chat = saved(start, tiny_model(), caches)
    model = chat.parent
    fingerprint = model.name.partition("-")[2]
    strays = write_all(
        [
            chat / "0123456789ab 2.safetensors",
            chat / "index 2.json",
            chat / "inner/file",
            model / ".DS_Store",
            model / f"{chat.name} 2/index.json",
            model / f"{'0' * 24}/0123456789ab.safetensors",  # a first save that was killed
            caches / f"1-{fingerprint}/{chat.name}.safetensors",
            caches / f"2-{fingerprint}/{'0' * 24}/index.json",
            caches / f"{model.name} copy/{'0' * 24}/index.json",
            caches / f"renamed/{chat.name}/index.json",
            caches / f"{chat.name}/index.json",
        ]
    )
    others = write_all([caches / "notes.txt", caches / "2024-photos/model.safetensors", tmp_path / "outside/file"])
    (model / "link").symlink_to(tmp_path / "outside")
    if occasion == "saving":
        assert engine.generate(ASKED).result().stats.reused_from == "disk"
        save(engine)
    elif occasion == "loading":
        engine.load(ModelOptions(model=str(tiny_model()))).result()
        save(engine)
    else:
        with Engine(tmp_path / "models", cache_dir=caches) as idle:
            idle.forget("another chat").result()
    assert [file for file in strays + others if file.exists()] == others
    assert list(model.iterdir()) == [chat]
    assert engine.generate(ASKED).result().stats.reused_from == "disk"


def test_a_cache_that_another_engine_is_writing_is_no_stray(start, tiny_model, caches, tmp_path, monkeypatch):
    writing = threading.Event()
    swept = threading.Event()
    write_file = blocks.write_file
    sleep = folder.time.sleep

    def slowly(path, tree, cipher):
        checksum = write_file(path, tree, cipher)
        writing.set()
        assert swept.wait(60)
        return checksum

    engine = start(tiny_model(), caches)
    engine.generate(ASKED).result()
    monkeypatch.setattr(blocks, "write_file", slowly)
    on_engine(engine, lambda loaded: loaded.prefix_cache.evict(0))
    assert writing.wait(60)
    with Engine(tmp_path / "models", cache_dir=caches) as other, monkeypatch.context() as patch:
        patch.setattr(folder.time, "sleep", lambda seconds: (swept.set(), sleep(seconds)))  # it waits for the lock
        other.forget("another chat").result()
        swept.set()
    assert engine.generate(ASKED).result().stats.reused_from == "disk"


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (prefix_cache.PrefixCache, "save_resting"),
        (blocks, "changes"),
        (blocks, "write_file"),
        (disk.DiskCache, "_tidy"),
    ],
)
def test_no_error_in_upkeep_or_in_writing_stops_the_engine(start, tiny_model, caches, monkeypatch, owner, name):
    failed = threading.Event()

    def fail(*_):
        failed.set()
        raise ZeroDivisionError

    monkeypatch.setattr(scheduler, "UPKEEP_SECONDS", 0.01)
    monkeypatch.setattr(prefix_cache, "SAVE_AFTER_IDLE_SECONDS", 0)
    engine = start(tiny_model(), caches)
    monkeypatch.setattr(owner, name, fail)
    text = engine.generate(ASKED).result().text
    assert failed.wait(30)
    again = engine.generate(ASKED).result()
    assert (again.text, again.stats.reused_from) == (text, "memory")
    engine.unload().result()


@pytest.fixture
def states_written(monkeypatch):
    """Counts the files that hold a hybrid's state. It has a place for each layer, and a block only for full ones."""
    written, write_file = [], blocks.write_file

    def counting(path, tree, cipher):
        written.extend([path] if None in tree else [])
        return write_file(path, tree, cipher)

    monkeypatch.setattr(blocks, "write_file", counting)
    return written


@pytest.mark.parametrize(("template", "states"), [("opens thinking", 1), ("chatml", 2)])
@pytest.mark.parametrize("architecture", ["qwen3_5", "gemma4"])
def test_a_hybrid_saves_only_the_states_it_will_go_on_from(
    start, tiny_model, caches, states_written, architecture, template, states
):
    """One chat is read from the disk before each step, and the other stays in memory."""
    options = {"chat": "owls", "sampling": ASKED.sampling, "top_logprobs": 2, "thinking": False}
    stayed, closed = (
        Conversation(start(tiny_model(architecture, template), place, bits=None), options)
        for place in (None, caches)
    )

    def step(taken_back, question):
        """How many more tokens the closed chat reads."""
        read = []
        for chat in (stayed, closed):
            del chat.messages[len(chat.messages) - taken_back :]
            read.append((chat.say(question) if question else chat.answer()).stats.prefill_tokens)
        assert_same_tokens(closed.tokens, stayed.tokens, 1e-3)
        states_written.clear()
        save(closed.engine)
        return read[1] - read[0]

    # In memory, sliding layers can step back into a short reply.
    margin = 13 if architecture == "gemma4" else 0
    for _ in range(3):
        assert step(0, PROSE[:100]) <= margin
        assert len(states_written) == states
    assert step(1, None) <= margin
    assert step(2, "Another question") < 130  # never the whole chat


def test_a_checkpoint_that_saves_much_reading_is_saved_too(start, tiny_model, caches, states_written, monkeypatch):
    monkeypatch.setattr(blocks, "_WORTH_A_CHECKPOINT", 200)
    chat = Conversation(start(tiny_model("qwen3_5", "opens thinking"), caches), {"chat": "a", "thinking": False})
    chat.say(PROSE[:300])
    chat.say("And then?")
    save(chat.engine)
    assert len(states_written) == 2
    del chat.messages[-2:]
    assert chat.say("And before?").stats.reused_tokens > 300
