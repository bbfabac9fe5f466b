"""The window of context."""

from dataclasses import replace

import mlx.core as mx
import numpy as np
import pytest

import tiny
from cutaway_engine import CacheUse, Message, TooLongError
from cutaway_engine.analysis.score import score
from cutaway_engine.cache.kv_cache import KVCache
from cutaway_engine.cache.layers import FullLayer, Rope
from support import GREEDY, PROSE, Conversation, on_engine, plain_logprobs, request, resident

LETTERS = replace(GREEDY, logit_bias=tiny.LETTERS)
SYSTEM = Message("system", "Be brief.")


def chat_with(engine, **options):
    return Conversation(engine, {"sampling": LETTERS} | options, [SYSTEM])


def fill(chat, turns):
    return [chat.say(f"question {len(chat.messages) // 2}").stats for _ in range(turns)]


ARCHITECTURES = tiny.dense_first(tiny.CATALOGUE)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("kv_bits", [None, 8, pytest.param(4, marks=pytest.mark.slow)])
def test_a_chat_ten_times_the_window(start, tiny_model, architecture, kv_bits):
    engine = start(tiny_model(architecture, bf16=kv_bits == 8), window=160, kv_bits=kv_bits, packed=kv_bits == 8)
    stats = fill(chat_with(engine), 42)
    assert stats[-1].prompt_tokens > 1600
    assert resident(engine)[1].startswith("<|open|>system\nBe brief.<|close|>\n<|open|>user\nquestion")
    assert max(turn.cache_tokens for turn in stats) <= 160
    assert max(turn.cache_bytes for turn in stats[20:]) <= max(turn.cache_bytes for turn in stats[:20])
    # One token a byte: the question, and the template's own 23.
    assert max(turn.prefill_tokens for turn in stats[1:]) <= len("question 40") + 23
    assert stats[-1].evicted_tokens + stats[-1].cache_tokens == stats[-1].prompt_tokens + 7


def test_a_follow_up_reads_only_its_own_message_before_and_after_the_window_fills(smol):
    chat = Conversation(smol, {"window": 128, "max_tokens": 14}, [SYSTEM])
    chat.say("Hello.")
    evicted = []
    for topic in ("rain", "bread", "the Moon", "trains", "owls", "chess"):
        question = f"Tell me one fact about {topic}."
        stats = chat.say(question).stats
        assert stats.prefill_tokens <= smol.measure(request(question)).result().question + 16
        evicted.append(stats.evicted_tokens)
    assert evicted[0] == 0 < evicted[-2]


def test_generated_ids_are_kept_though_their_text_tokenises_differently(smol):
    [letter] = on_engine(smol, lambda loaded: loaded.model.vocabulary.encode("o"))
    chat = Conversation(smol)
    chat.say("Hoot.", sampling=replace(GREEDY, logit_bias={letter: 100}), max_tokens=24)
    assert chat.say("Again.", max_tokens=1).stats.prefill_tokens <= 16
    assert resident(smol)[0].count(letter) >= 24


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5", "gpt_oss", "dynamic rope"])
def test_a_reply_longer_than_the_window_goes_on_and_can_be_continued(start, tiny_model, architecture):
    engine = start(tiny_model(architecture), window=96)
    chat = chat_with(engine)
    fill(chat, 1)
    finished = chat.say("the question", max_tokens=400)
    assert (len(finished.text), finished.reason) == (400, "length")
    assert finished.stats.cache_tokens <= 96
    text = resident(engine)[1]
    assert "Be brief." in text
    assert "the question<|close|>\n<|open|>assistant\n" in text
    assert text.endswith(finished.text[-10:-1])
    assert chat.answer(resume=True).stats.prefill_tokens == 1
    chat.messages.pop()
    assert len(chat.say("next").text) == 8


def test_a_message_longer_than_the_window_is_refused_before_any_work(start, tiny_model):
    engine = start(tiny_model(), window=128)
    chat = chat_with(engine)
    fill(chat, 1)
    for size, shown in [(300, "318"), (50_000_000, "50,000,000")]:
        job = engine.generate(replace(request("q"), messages=(*chat.messages, Message("user", "x" * size))))
        with pytest.raises(TooLongError, match=f"{shown} tokens.*holds 128.*larger window"):
            next(iter(job))
    assert chat.say("short").stats.reread_tokens == 0


def test_the_current_question_is_always_kept(start, tiny_model):
    engine = start(tiny_model(template="alternates"), window=128)
    chat = chat_with(engine)
    for letter in "XYZ":
        chat.say(letter * 70, max_tokens=40)
        assert letter * 70 in resident(engine)[1]


def test_the_key_shift_keeps_the_model_sane_far_past_its_trained_length(smol, monkeypatch):
    def perplexity(loaded):
        model = loaded.model
        memory = KVCache(model.forward, model.layout, 96)
        tokens = model.vocabulary.encode_text(PROSE)
        # The pins, then 100,000 positions that have come and gone.
        memory.feed(tokens[:5])
        memory.drop(4, 5)
        for layer in memory.layers:
            layer.offset += 100_000
        memory._moved = [distance + 100_000 for distance in memory._moved]
        memory.feed(tokens[5:6])
        memory.drop(4, 5)
        return list(score(memory, tokens[6:]))[-1].perplexity

    shifted = on_engine(smol, perplexity)
    monkeypatch.setattr(Rope, "shift", lambda self, keys, distances: keys)
    assert shifted < 30
    assert on_engine(smol, perplexity) > 3 * shifted


def rotate_often(loaded, rotations):
    """The relative error of each layer's pinned keys, against the same tokens computed where they now stand."""
    model = loaded.model
    memory, pins = KVCache(model.forward, model.layout, 64), list(range(10, 22))
    memory.feed(pins + list(range(30, 62)))
    for turn in range(rotations):
        mx.eval(memory.feed([(turn + step) % 200 for step in range(3)]))
        memory.drop(len(pins), len(pins) + 3)
    fresh = KVCache(model.forward, replace(model.layout, kv_bits=None), 64)
    for layer in fresh.layers:
        if hasattr(layer, "offset"):
            layer.offset = 3 * rotations
    fresh.feed(pins)
    errors = []
    for ours, theirs in zip(memory.layers, fresh.layers, strict=True):
        if isinstance(ours, FullLayer):
            found, expected = ours.read()[0][:, :, : len(pins)], theirs.read()[0]
            each = mx.linalg.norm(found - expected, axis=(1, 3)) / mx.linalg.norm(expected, axis=(1, 3))
            errors.append(np.median(each))  # rounding can send a token to another expert
    return np.array(errors)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "llama3 rope", "gemma3"])
def test_shifted_keys_equal_keys_computed_in_place(start, tiny_model, architecture):
    errors = on_engine(start(tiny_model(architecture)), lambda loaded: rotate_often(loaded, 20))
    assert errors.max() < 1e-3


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("kv_bits", "bound"), [(8, 0.03), (4, 0.35)])
def test_no_error_builds_up_over_200_rotations(start, tiny_model, architecture, kv_bits, bound):
    engine = start(tiny_model(architecture), kv_bits=kv_bits)
    once, often = on_engine(engine, lambda loaded: (rotate_often(loaded, 4), rotate_often(loaded, 200)))
    assert often.max() < 1.15 * once.max()
    assert often[0] < bound


def test_logits_after_rotation_equal_a_plain_pass_over_what_was_kept(start, tiny_model):
    """With one layer, keys depend on nothing earlier, so rotation must equal re-reading exactly."""
    engine = start(tiny_model("one layer"), window=160)
    chat = chat_with(engine, top_logprobs=0)
    chat.say("pin this")
    chat.messages[1] = replace(chat.messages[1], pinned=True)
    for turn in range(12):
        chat.say(f"question {turn}", max_tokens=150 if turn == 9 else 8)
        last = chat.tokens[-1]
        assert last.logprob.logprob == pytest.approx(
            plain_logprobs(engine, resident(engine)[0])[-1][last.id], abs=1e-3
        )


@pytest.mark.parametrize("architecture", ["dynamic rope", "gpt2", "deepseek_v3", "falcon_h1"])
def test_models_that_fail_the_check_read_the_kept_turns_again(start, tiny_model, architecture):
    engine = start(tiny_model(architecture), window=160)
    chat = chat_with(engine, top_logprobs=0)
    stats = fill(chat, 8)
    assert engine.info.rotation == stats[-1].rotation == "reread"
    assert {turn.reread_reason for turn in stats} == {None, "rotation"}
    last = chat.tokens[-1]
    assert last.logprob.logprob == pytest.approx(plain_logprobs(engine, resident(engine)[0])[-1][last.id], abs=1e-3)


def test_opening_a_long_chat_cold_reads_at_most_one_window(start, tiny_model):
    chat = chat_with(start(tiny_model(), window=160))
    warm = fill(chat, 42)[-1]
    chat.engine = start(tiny_model("qwen3"), window=160)
    chat.messages.pop()
    cold = chat.answer().stats
    assert cold.prefill_tokens <= 160
    assert (cold.prompt_tokens, cold.reread_reason) == (warm.prompt_tokens, "cold")


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5", "gemma4"])
def test_changing_the_window_or_an_evicted_message(start, tiny_model, architecture):
    engine = start(tiny_model(architecture))
    chat = chat_with(engine, window=320, chat="one")
    large = fill(chat, 12)[-1]
    chat.options["window"] = 160
    small = fill(chat, 1)[0]
    assert small.cache_tokens <= 160
    assert (small.reread_tokens, small.cache_bytes < large.cache_bytes) == (0, True)

    chat.messages[3] = replace(chat.messages[3], pinned=True)
    assert fill(chat, 1)[0].reread_reason == "restored"
    assert all(turn.cache_tokens <= 160 for turn in fill(chat, 6))
    assert "question 1<" in resident(engine)[1]

    chat.options["window"] = 640
    assert fill(chat, 1)[0].cache_tokens > 400

    chat.messages[1:] = []
    assert chat.say("an edited first question").stats.evicted_tokens == 0


def test_the_gauge_says_what_is_pinned_and_where_memory_begins(start, tiny_model):
    engine = start(tiny_model(), window=160)
    chat = chat_with(engine)
    fill(chat, 8)
    job = engine.generate(replace(request("q", sampling=LETTERS), messages=(*chat.messages, Message("user", "q"))))
    use = [event for event in job if isinstance(event, CacheUse)][-1]
    text = resident(engine)[1]
    assert use.pinned == len("_system\nBe brief._\n_")
    assert use.pinned + sum(use.turns) == job.result().stats.cache_tokens
    assert chat.messages[use.first_kept].content in text
    assert chat.messages[use.first_kept - 2].content not in text


@pytest.mark.parametrize("architecture", tiny.dense_first(["qwen3_5", "qwen3_5_moe", "gemma4", "gpt_oss", "mamba"]))
def test_regenerate_and_edit_resume_from_checkpoints(start, tiny_model, architecture):
    chat = chat_with(start(tiny_model(architecture)), max_tokens=200, chat="one")
    fill(chat, 2)
    first = chat.messages.pop()
    again = chat.answer()
    assert again.text == first.content
    assert again.stats.prefill_tokens == len("\n_assistant\n")
    del chat.messages[-2:]
    assert chat.say("edited").stats.prefill_tokens <= len("edited") + 23


def test_a_template_that_drops_reasoning_rereads_only_the_last_answer(start, tiny_model, script):
    engine = start(tiny_model("qwen3_5", "opens thinking"))
    script(engine, *["a long line of thought</think>the answer is here"] * 3)
    stats = fill(chat_with(engine, max_tokens=80), 3)[-1]
    assert stats.prefill_tokens < len("the answer is here" + "question 2") + 40
    assert stats.reread_reason == "template"


def test_a_checkpoint_that_has_read_dropped_turns_is_not_used_for_an_edit_before_them(start, tiny_model):
    chats = [chat_with(start(tiny_model("qwen3_5"), window=128), top_logprobs=0, chat="one") for _ in range(2)]
    for letter in "XY":
        chats[0].say(letter * 50)
    del chats[0].messages[1:]
    for chat in chats:
        chat.say("edited")
    assert chats[0].tokens[0].logprob.logprob == pytest.approx(chats[1].tokens[0].logprob.logprob, abs=1e-3)
