"""Our loop against mlx-lm's, on the same weights."""

from pathlib import Path

import mlx.core as mx
import pytest
from mlx_lm.generate import generate_step
from mlx_lm.utils import load

import tiny
from cutaway_engine import Sampling
from support import PROSE, SMOL, cool, ids_of, request, resident, tokens_of

QUESTION = "Why do the boats stay in the harbour? Answer as fully as you can, please."
UNENDING = Sampling(temperature=0, logit_bias={2: -100, 257: -100})


def reference(engine, text, count):
    """mlx-lm's prompt, and its greedy tokens."""
    model, tokenizer = load(engine.info.folder)
    model.set_dtype(mx.float32)
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True)
    steps = []
    for token, _ in generate_step(mx.array(prompt), model, max_tokens=count):
        steps.append(token)
        if token in tokenizer.eos_token_ids:
            break
    return prompt, steps


def assert_identical(engine, text, count):
    if engine.info.model == SMOL and engine.info.device != "cpu":  # where it stays in bf16
        assert_agrees_to_rounding(engine, text, count, rounding=0.05)
        return
    ours = ids_of(engine.generate(request(text, max_tokens=count)))
    prompt, steps = reference(engine, text, count)
    assert resident(engine)[0][: len(prompt)] == prompt
    assert ours == steps


def assert_agrees_to_rounding(engine, text, count, rounding=0.02):
    """bf16 can turn a near tie, so mlx-lm is made to follow our tokens, and every one of them is compared."""
    ours = tokens_of(engine.generate(request(text, max_tokens=count, top_logprobs=5, sampling=UNENDING)))
    assert len(ours) == count
    model, tokenizer = load(engine.info.folder)
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True)
    following = iter([*ours, ours[-1]])
    steps = generate_step(
        mx.array(prompt), model, max_tokens=count, sampler=lambda _: mx.array([next(following).id])
    )
    gaps = [
        abs(entry.logprob - logprobs[entry.id].item())
        for token, (_, logprobs) in zip(ours, steps, strict=True)
        for entry in token.top_logprobs
    ]
    assert sum(gaps) / len(gaps) < rounding


@pytest.mark.parametrize("architecture", tiny.CATALOGUE | tiny.OTHERS)
@pytest.mark.parametrize("bits", [None, 4])
def test_tiny_models_in_f32(start, tiny_model, architecture, bits):
    assert_identical(start(tiny_model(architecture), bits=bits), QUESTION * 2, 40)


@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
def test_tiny_models_packed_in_bf16(start, tiny_model, architecture):
    engine = start(tiny_model(architecture, bf16=True), packed=True)
    assert (engine.info.expanded, engine.info.rotation) == (False, "shift")
    assert_agrees_to_rounding(engine, QUESTION, 24)


def test_smollm2_at_4_bits(smol):
    assert (smol.info.bits, Path(smol.info.folder).parent.name) == (4, "quantised")
    cool(smol)  # a start that another chat has rotated differs in its last bits
    assert_identical(smol, f"Repeat this: {PROSE[:220]}", 48)


def test_smollm2_in_full(start, models_dir):
    assert_identical(start(SMOL, models_dir=models_dir, bits=None), QUESTION, 32)


@pytest.mark.slow
def test_smollm2_packed_in_bf16(start, models_dir):
    engine = start(SMOL, models_dir=models_dir, packed=True)
    assert engine.info.weight_bytes < 90e6
    assert_agrees_to_rounding(engine, "Hi", 6, rounding=0.05)  # 30 layers round more than 2 do
