"""Warm chats, caches on disk, and reading ahead."""

import shutil
import sys
from dataclasses import replace

import pytest

import tiny
from cutaway_engine import Engine, Message, ModelOptions, Request, device
from cutaway_engine.cache import disk, prefix_cache
from support import GREEDY, Conversation, on_engine, request, resident, write_adapter

LETTERS = replace(GREEDY, logit_bias=tiny.LETTERS)
NEW_MESSAGE = len("next") + 22  # one token a byte, and the template's own


def begin(engine, topic, turns=3, **options):
    chat = Conversation(engine, {"sampling": LETTERS} | options, [Message("system", "Be brief.")])
    chat.first, *_ = [chat.say(f"{topic} {turn}").stats for turn in range(turns)]
    return chat


def quit_engine(engine):
    engine.__exit__(None, None, None)


@pytest.mark.parametrize("named", [False, True])
def test_several_chats_stay_warm_and_share_their_opening(start, tiny_model, named):
    engine = start(tiny_model())
    chats = [begin(engine, topic, turns=1, chat=topic if named else None) for topic in ("owls", "rain", "bread")]
    assert chats[2].first.reused_tokens > len("system\nBe brief.")
    assert [chat.say("next").stats.prefill_tokens for chat in chats] == [NEW_MESSAGE] * 3


def test_chats_over_the_budget_go_to_disk(start, tiny_model, tmp_path):
    engine = start(tiny_model(), cache_dir=tmp_path / "caches")
    first = begin(engine, "owls")
    on_engine(engine, lambda loaded: setattr(loaded.admission, "budget_bytes", loaded.prefix_cache.warm[0].nbytes))
    begin(engine, "rain")
    assert (
        on_engine(engine, lambda loaded: (loaded.prefix_cache.disk.wait(), len(loaded.prefix_cache.warm))[1]) == 1
    )
    stats = first.say("next").stats
    assert (stats.reused_from, stats.prefill_tokens) == ("disk", NEW_MESSAGE)


def leave_room_for(engine, tokens):
    on_engine(engine, lambda loaded: setattr(loaded.admission, "budget_bytes", engine.info.cache_size.at(tokens)))


@pytest.mark.parametrize("room", [2100, 20_000], ids=["short of bytes", "with bytes to spare"])
def test_what_is_cheap_to_read_again_leaves_first(start, tiny_model, room):
    engine = start(tiny_model())
    leave_room_for(engine, room)
    long = request("word " * 200, guest=True)
    engine.generate(long).result()
    for number in range(12):
        engine.generate(request(str(number), guest=True, max_tokens=1)).result()
    assert engine.generate(long).result().stats.prefill_tokens == 1
    assert len(engine.memory().result().holders) == (4 if room == 2100 else 13)


def test_a_long_conversation_that_never_comes_back_does_leave(start, tiny_model):
    engine = start(tiny_model())
    leave_room_for(engine, 800)
    long = request("word " * 20, guest=True)
    engine.generate(long).result()
    for number in range(24):
        engine.generate(request(str(number), guest=True, max_tokens=1)).result()
    assert engine.generate(long).result().stats.prefill_tokens > 100


@pytest.mark.parametrize("place", ["memory", "disk", None])
def test_cache_use_is_what_the_next_reply_finds(start, tiny_model, tmp_path, place):
    engine = start(tiny_model(), tmp_path / "caches", window=256)
    chat = begin(engine, "owls", turns=9, chat="owls")
    if place != "memory":
        quit_engine(engine)
        chat.engine = engine = start(tiny_model(), tmp_path / "caches" if place else None, window=256)
    use = engine.cache_use(Request(messages=(*chat.messages, Message("user", "next")), chat="owls")).result()
    assert (use.source, bool(use.cache_bytes)) == (place, place == "memory")
    stats = chat.say("next", max_tokens=1).stats
    assert (use.pinned + sum(use.turns), use.evicted) == (stats.reused_tokens, stats.evicted_tokens)
    assert use.evicted


def test_memory_pressure_leaves_only_the_current_chat(start, tiny_model, monkeypatch):
    engine = start(tiny_model())
    chats = [begin(engine, topic) for topic in ("owls", "rain", "bread")]
    monkeypatch.setattr(device, "under_memory_pressure", lambda: True)
    assert on_engine(engine, lambda loaded: (loaded.tend(), len(loaded.prefix_cache.warm))[1]) == 1
    assert chats[2].say("next").stats.reread_tokens == 0
    assert chats[0].say("next").stats.reread_tokens > 0


def test_a_cache_is_written_on_switching_and_idling_never_on_a_turn(start, tiny_model, tmp_path, monkeypatch):
    engine = start(tiny_model(), cache_dir=tmp_path / "caches")

    def files_after_idling():
        on_engine(engine, lambda loaded: (loaded.tend(), loaded.prefix_cache.disk.wait()))
        return list(tmp_path.glob("caches/*/*"))

    begin(engine, "owls", chat="owls")
    assert files_after_idling() == []
    begin(engine, "rain", chat="rain")
    [folder] = files_after_idling()
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}
    monkeypatch.setattr(prefix_cache, "SAVE_AFTER_IDLE_SECONDS", 0)
    begin(engine, "secret", chat="secret", private=True)
    assert len(files_after_idling()) == 2
    engine.forget("owls").result()
    assert not folder.exists()
    assert on_engine(engine, lambda loaded: [context.name for context in loaded.prefix_cache.warm]) == [
        "rain",
        "secret",
    ]


@pytest.mark.parametrize("architecture", tiny.dense_first([*tiny.CATALOGUE, "deepseek_v3"]))
@pytest.mark.parametrize("options", [{}, {"kv_bits": 4, "packed": True}], ids=["f32", "packed"])
def test_a_reopened_chat_goes_on_as_if_it_had_stayed_open(start, tiny_model, tmp_path, architecture, options):
    options = {"window": 160, "speculate": False} | options
    model = tiny_model(architecture, bf16="packed" in options)
    stayed = begin(start(model, **options), "owls", turns=6, top_logprobs=0)
    closed = begin(start(model, tmp_path / "caches", **options), "owls", turns=6, top_logprobs=0)
    quit_engine(closed.engine)
    closed.engine = start(model, tmp_path / "caches", **options)
    for turn in range(4):
        expected, found = stayed.say("next").stats, closed.say("next").stats
        assert found.prefill_tokens == expected.prefill_tokens
        assert turn or found.reused_from == "disk"
        assert closed.tokens[0].logprob.logprob == pytest.approx(stayed.tokens[0].logprob.logprob, abs=0.1)
    quit_engine(closed.engine)
    assert len(list(tmp_path.glob("caches/*/*"))) == 1


@pytest.mark.parametrize("change", ["model", "adapter", "bits", "kv_bits", "cut short", "emptied", "moved"])
def test_a_cache_that_cannot_be_trusted_is_ignored_and_rebuilt(start, tiny_model, tmp_path, change):
    caches = tmp_path / "caches"
    chat = begin(start(tiny_model(), caches), "owls", chat="owls")
    quit_engine(chat.engine)
    file = max(caches.glob("*/*/*"), key=lambda path: path.stat().st_size)
    options = {
        "adapter": {"adapter": write_adapter(tmp_path / "lora")},
        "bits": {"bits": 8},
        "kv_bits": {"kv_bits": 8},
    }
    model = tiny_model(seed=1) if change in ("model", "moved") else tiny_model()
    chat.engine = start(model, caches, **options.get(change, {}))
    if change == "moved":
        shutil.copytree(
            file.parents[1],
            on_engine(
                chat.engine, lambda loaded: (loaded.prefix_cache.disk.wait(), loaded.prefix_cache.disk._folder)[1]
            ),
        )
    elif change in ("cut short", "emptied"):
        file.write_bytes(file.read_bytes()[: -9 if change == "cut short" else 0])
    stats = chat.say("next").stats
    assert (stats.reused_tokens, stats.reread_reason) == (0, "cold")
    quit_engine(chat.engine)
    chat.engine = start(model, caches, **options.get(change, {}))
    assert chat.say("next").stats.reused_from == "disk"


def test_the_disk_cap_removes_the_oldest(start, tiny_model, tmp_path):
    engine = start(tiny_model(), tmp_path / "caches")
    on_engine(engine, lambda loaded: setattr(loaded.prefix_cache.disk, "_cap_bytes", 700_000))
    for topic in ("owls", "rain", "snow", "wind"):
        begin(engine, topic, chat=topic)
    quit_engine(engine)
    assert 350_000 < sum(file.stat().st_size for file in tmp_path.glob("caches/*/*/*")) <= 700_000


def read_ahead(chat, draft):
    messages = (*chat.messages, Message("user", draft))
    chat.engine.read_ahead(Request(messages=messages, chat=chat.options["chat"])).result()


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5", "gpt_oss"])
def test_a_draft_read_ahead_leaves_little_for_send(start, tiny_model, architecture):
    chat = begin(start(tiny_model(architecture)), "owls", chat="owls")
    plain = Conversation(start(tiny_model(architecture)), chat.options, list(chat.messages))
    page = "a pasted page " * 30
    for draft in ("", "a typo", page[:200], page):
        read_ahead(chat, draft)
    finished = chat.say(page)
    assert finished.stats.prefill_tokens <= 16
    assert finished.text == plain.say(page).text


def test_a_draft_that_is_never_sent_costs_no_history(start, tiny_model):
    chat = begin(start(tiny_model(), window=256), "owls", chat="owls")
    read_ahead(chat, "x" * 170)
    assert "owls 0" not in resident(chat.engine)[1]
    assert chat.say("next").stats.evicted_tokens == 0
    assert "owls 0" in resident(chat.engine)[1]


def test_reading_ahead_rests_in_low_power_mode(start, tiny_model, monkeypatch):
    monkeypatch.setattr(device, "low_power_mode", lambda: True)
    chat = begin(start(tiny_model()), "owls", chat="owls")
    read_ahead(chat, "a pasted page")
    assert "pasted" not in resident(chat.engine)[1]


def test_a_new_chat_does_not_inherit_the_size_of_the_one_it_copies(start, tiny_model):
    engine = start(tiny_model())
    alone = begin(engine, "owls", turns=1).first
    begin(engine, "rain " * 200, turns=1)
    copy = begin(engine, "rain", turns=1).first
    assert (copy.reused_tokens > 0, copy.cache_bytes) == (True, alone.cache_bytes)


def test_a_save_that_fails_leaves_the_engine_working(start, tiny_model, tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("[metal::malloc] Resource limit exceeded.")

    monkeypatch.setattr(disk.DiskCache, "write", fail)
    chat = begin(start(tiny_model(), tmp_path / "caches"), "owls")
    begin(chat.engine, "rain")
    on_engine(chat.engine, lambda loaded: loaded.tend())
    assert chat.say("next").stats.prefill_tokens == NEW_MESSAGE


def test_a_chat_can_be_measured_and_forgotten_in_mid_reply(start, tiny_model, tmp_path):
    engine = start(tiny_model(), tmp_path / "caches", window=160)
    chat = begin(engine, "owls", turns=20, chat="owls")
    asked = Request(
        messages=(*chat.messages, Message("user", "q")), sampling=LETTERS, max_tokens=10**6, chat="owls"
    )
    job = engine.generate(asked)
    next(iter(job))
    assert engine.measure(asked).result().left > -40  # from the window in use, not from the whole history
    engine.forget("owls").result()
    quit_engine(engine)
    assert list(tmp_path.glob("caches/*/*")) == []


def test_caches_on_disk_are_marked_for_backups_to_skip(tiny_model, tmp_path):
    with Engine(tmp_path / "models", cache_dir=tmp_path / "caches") as engine:
        engine.load(ModelOptions(model=str(tiny_model()))).result()
        engine.generate(request("q")).result()
    assert (tmp_path / "caches/CACHEDIR.TAG").read_text().startswith("Signature: 8a477f59")


@pytest.mark.parametrize("named", ["owls", None])
def test_a_short_turn_writes_little_even_after_rotation(start, tiny_model, tmp_path, monkeypatch, named):
    monkeypatch.setattr(prefix_cache, "SAVE_AFTER_IDLE_SECONDS", 0)
    engine = start(tiny_model(), tmp_path / "caches", window=2048)
    known = set()

    def written():
        on_engine(engine, lambda loaded: (loaded.tend(), loaded.prefix_cache.disk.wait()))
        files = {
            (path.name, path.stat().st_mtime_ns, path.stat().st_size) for path in tmp_path.glob("caches/*/*/*")
        }
        new = sum(size for *_, size in files - known)
        known.update(files)
        return new

    history = [Message(("user", "assistant")[turn % 2], f"{turn} " + "word " * 20) for turn in range(14)]
    chat = Conversation(
        engine, {"sampling": LETTERS, "chat": named}, [Message("system", "Be brief. " * 30), *history]
    )
    chat.say("next")
    first = written()
    for _ in range(6):
        stats = chat.say("next").stats
        assert 0 < written() < first / 10
    assert stats.evicted_tokens
    assert sum(path.stat().st_size for path in tmp_path.glob("caches/*/*/*")) < 1.1 * first


def test_a_save_that_is_cut_off_leaves_the_one_before(start, tiny_model, tmp_path, monkeypatch):
    chat = begin(start(tiny_model(), tmp_path / "caches"), "owls", chat="owls")
    quit_engine(chat.engine)
    chat.engine = start(tiny_model(), tmp_path / "caches")
    chat.say("next")
    with monkeypatch.context() as patch:
        patch.setattr(disk.Path, "replace", lambda *_: sys.exit())  # as a kill would, with no clearing up
        quit_engine(chat.engine)
    chat.engine = start(tiny_model(), tmp_path / "caches")
    assert chat.say("next").stats.reused_from == "disk"
