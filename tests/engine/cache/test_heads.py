"""A head that is read once, for conversations that start from it."""

from dataclasses import replace

import pytest

import tiny
from cutaway_engine import Prefill
from support import PROSE, assert_same_tokens, cool, on_engine, request

HEAD = request("", system=PROSE[:400], chat="owls")
ASKED = request("And at night?", system=PROSE[:400], chat="first", starts_from="owls", top_logprobs=3)


@pytest.mark.parametrize(
    ("architecture", "template"),
    [("llama", "chatml"), ("qwen3_5", "thinks when asked"), ("gpt_oss", "chatml"), ("gemma4", "chatml")],
)
def test_a_new_chat_reads_only_its_question_after_a_restart(start, tiny_model, tmp_path, architecture, template):
    model = tiny_model(architecture, template)
    first = start(model, tmp_path / "caches")
    cold = list(first.generate(replace(ASKED, chat=None, starts_from=None, private=True)))
    cool(first)
    read = first.read_head(HEAD).result()
    assert read.on_disk and read.tokens > 400

    engine = start(model, tmp_path / "caches")
    use = engine.cache_use(ASKED).result()
    assert (use.pinned, use.source) == (read.tokens, "disk")
    assert_same_tokens(job := engine.generate(ASKED), cold)
    assert (job.result().stats.reused_tokens, job.result().stats.reused_from) == (read.tokens, "disk")
    assert not any(isinstance(event, Prefill) for event in engine.read_head(HEAD))


def test_a_head_is_copied_from_a_chat_that_has_read_it_and_never_takes_the_open_chats_place(
    start, tiny_model, tmp_path
):
    engine = start(tiny_model(), tmp_path / "caches")
    engine.read_head(request("", system="An older head.", chat="owls")).result()
    engine.generate(ASKED).result()
    job = engine.read_head(HEAD)
    assert not any(isinstance(event, Prefill) for event in job) and job.result().on_disk
    assert on_engine(engine, lambda loaded: loaded.prefix_cache.open_chat.name) == "first"


def test_a_guest_or_a_forgotten_head_gives_nothing(start, tiny_model, tmp_path):
    engine = start(tiny_model(), tmp_path / "caches")
    engine.read_head(HEAD).result()
    guest = replace(ASKED, guest=True, sampling=replace(ASKED.sampling, logit_bias=tiny.LETTERS))
    assert engine.cache_use(guest).result().pinned == engine.generate(guest).result().stats.reused_tokens == 0
    engine.forget("owls").result()
    assert engine.generate(ASKED).result().stats.reused_tokens == 0
