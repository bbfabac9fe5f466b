"""Our loop against mlx-lm's, on the same weights."""

from pathlib import Path

import mlx.core as mx
import pytest
from mlx_lm.generate import generate_step
from mlx_lm.utils import dequantize_model, load

import tiny
from support import PROSE, SMOL, ids_of, request, resident

QUESTION = "Why do the boats stay in the harbour? Answer as fully as you can, please."


def reference(engine, text, count, *, packed=False):
    """mlx-lm's prompt, and its greedy tokens with their log-probabilities."""
    model, tokenizer = load(engine.info.folder)
    if not packed:
        model.set_dtype(mx.float32)
        if engine.info.model == SMOL:  # the same values; packed kernels would take minutes on a CPU
            dequantize_model(model)
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True)
    steps = []
    for token, logprobs in generate_step(mx.array(prompt), model, max_tokens=count):
        steps.append((token, logprobs))
        if token in tokenizer.eos_token_ids:
            break
    return prompt, steps


def assert_identical(engine, text, count):
    ours = ids_of(engine.generate(request(text, max_tokens=count)))
    prompt, steps = reference(engine, text, count)
    assert resident(engine)[0][: len(prompt)] == prompt
    assert ours == [token for token, _ in steps]


def assert_agrees_but_for_near_ties(engine, text, count):
    ours = ids_of(engine.generate(request(text, max_tokens=count)))
    assert ours
    for mine, (theirs, logprobs) in zip(ours, reference(engine, text, count, packed=True)[1], strict=True):
        if mine != theirs:
            assert (logprobs[theirs] - logprobs[mine]).item() < 0.15
            break


@pytest.mark.parametrize("architecture", tiny.CATALOGUE | tiny.OTHERS)
@pytest.mark.parametrize("bits", [None, 4])
def test_tiny_models_in_f32(start, tiny_model, architecture, bits):
    assert_identical(start(tiny_model(architecture), bits=bits), QUESTION * 2, 40)


@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
def test_tiny_models_packed_in_bf16(start, tiny_model, architecture):
    engine = start(tiny_model(architecture), packed=True)
    assert (engine.info.expanded, engine.info.rotation) == (False, "shift")
    assert_agrees_but_for_near_ties(engine, QUESTION, 24)


def test_smollm2_at_4_bits(smol):
    assert (smol.info.bits, Path(smol.info.folder).parent.name) == (4, "quantised")
    assert_identical(smol, f"Repeat this: {PROSE[:220]}", 48)


def test_smollm2_in_full(start, models_dir):
    assert_identical(start(SMOL, models_dir=models_dir, bits=None), QUESTION, 32)


def test_smollm2_packed_in_bf16(start, models_dir):
    engine = start(SMOL, models_dir=models_dir, packed=True)
    assert engine.info.weight_bytes < 90e6
    assert_agrees_but_for_near_ties(engine, "Hi", 6)
