"""The engine against mlx-lm and against itself, on the loaded model, for a machine that the tests have never met."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import mlx.core as mx
from mlx_lm.generate import generate_step

from ..cache.kv_cache import KVCache
from ..errors import EngineError
from ..events import Check, Finished, Scored, Token
from ..generation.generate import generate_now
from ..models.resident import ResidentModel
from ..request import Message, Request, Sampling
from .score import score

_TEXT = (
    "The ferry leaves the harbour at seven, and reaches the island an hour later. It carries the mail, the milk and a "
    "few children on their way to school. In winter the sea is often rough, and then the ferry stays in the harbour "
    "and the children stay at home. The captain does not mind. He mends the ropes, drinks his coffee, and reads the "
    "newspaper from the first page to the last. When the wind drops, he starts the engine, and the mail goes out again."
)
_COPY = f"Repeat this text exactly:\n\n{_TEXT}"
_TOKENS = 24
_NEAR_TIE = 0.25  # in log-probability: bf16 can turn a choice that is this close
_NUMBER = {"type": "integer", "description": "A number"}
_MULTIPLY = {
    "name": "multiply",
    "description": "Multiply two numbers.",
    "parameters": {"type": "object", "properties": {"a": _NUMBER, "b": _NUMBER}, "required": ["a", "b"]},
}
Verdict = tuple[bool | None, str]


def _answer(
    resident: ResidentModel, text: str, max_tokens: int = _TOKENS, **options: Any
) -> tuple[list[Token], Finished]:
    request = Request(
        messages=(Message("user", text),),
        sampling=Sampling(temperature=0),
        reasoning_effort="none",
        private=True,
        max_tokens=max_tokens,
        **options,
    )
    *events, finished = generate_now(resident, request)
    assert isinstance(finished, Finished)
    return [event for event in events if isinstance(event, Token)], finished


def _against_mlx_lm(resident: ResidentModel, tokens: list[Token]) -> Verdict:
    """mlx-lm is made to follow our tokens, and each must be its own choice too, or as good as tied with it."""
    prompt = resident.prefix_cache.warm[-1].window.tokens()[: -len(tokens)]
    following = iter([*tokens, tokens[-1]])
    steps = generate_step(
        mx.array(prompt),
        resident.model.forward.module,
        max_tokens=len(tokens),
        sampler=lambda _: mx.array([next(following).id]),
    )
    gaps = [float(logprobs.max() - logprobs[token.id]) for token, (_, logprobs) in zip(tokens, steps, strict=True)]
    return max(gaps) < _NEAR_TIE, f"{gaps.count(0)} of {len(gaps)} tokens as mlx-lm's; widest gap {max(gaps):.3f}"


def _greedy_text(resident: ResidentModel) -> Verdict:
    return _against_mlx_lm(resident, _answer(resident, "Why is the sky blue?")[0])


def _speculation(resident: ResidentModel) -> Verdict:
    tokens, finished = _answer(resident, _COPY, max_tokens=2 * _TOKENS)
    stats = finished.stats
    if not stats.drafted_tokens:
        return None, f"nothing was drafted (speculation: {stats.speculation})"
    passed, detail = _against_mlx_lm(resident, tokens)
    return passed, f"{stats.accepted_tokens} of {stats.drafted_tokens} drafts accepted; {detail}"


def _perplexity(resident: ResidentModel, window: int, **layout: Any) -> float:
    model = resident.model
    *_, scored = score(
        KVCache(model.forward, replace(model.layout, **layout), window), model.vocabulary.encode_text(_TEXT)
    )
    assert isinstance(scored, Scored)
    return scored.perplexity


def _rotation(resident: ResidentModel) -> Verdict:
    if not resident.model.layout.shifts:
        return None, "this model reads the kept turns again"
    shifted = _perplexity(resident, 48, kv_bits=None)
    reread = _perplexity(resident, 48, kv_bits=None, ropes=None)
    return shifted < 1.25 * reread, f"perplexity {shifted:.2f} with keys shifted, {reread:.2f} read again"


def _quantised_cache(resident: ResidentModel) -> Verdict:
    if not resident.model.layout.own:
        return None, "this model's cache cannot be quantised"
    full, packed = (_perplexity(resident, 1024, kv_bits=bits) for bits in (None, 8))
    return abs(packed / full - 1) < 0.05, f"perplexity {packed:.2f} at 8 bits, {full:.2f} in full"


def _tool_call(resident: ResidentModel) -> Verdict:
    """A model that was not trained on tools is held to the call's schema."""
    is_trained = resident.info.has_tools
    tools = ({"type": "function", "function": _MULTIPLY},)
    question = "Use the tool to multiply 1234 by 5678."
    _, finished = _answer(
        resident, question, tools=tools, must_call=not is_trained, max_tokens=400 if is_trained else 60
    )
    calls = [call for call in finished.tool_calls if call.name == "multiply" and not call.error]
    is_typed = bool(calls) and all(type(calls[0].parsed_arguments().get(name)) is int for name in "ab")
    how = "in the model's own syntax" if is_trained else "held to its schema"
    return is_typed, f"{len(calls)} of {len(finished.tool_calls)} calls read, {how}; ended by {finished.reason}"


def self_test(resident: ResidentModel) -> Iterator[Check]:
    checks: dict[str, Callable[[ResidentModel], Verdict]] = {
        "greedy text": _greedy_text,
        "rotation": _rotation,
        "quantised cache": _quantised_cache,
        "speculation": _speculation,
        "tool call": _tool_call,
    }
    for name, check in checks.items():
        try:
            passed, detail = check(resident)
        except (EngineError, RuntimeError, ValueError) as error:  # the other checks still have something to tell
            passed, detail = False, f"{type(error).__name__}: {error}"
        yield Check(name=name, passed=passed, detail=detail)
