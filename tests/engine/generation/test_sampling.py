import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutaway_engine import RequestError, Sampling
from cutaway_engine.generation.sampling import Sampler, count_tokens, distribution, top_k

LOGITS = [3.0, 1.9, 1.3, 0.7]


def percentages(logits, written=None, **controls):
    written = None if written is None else count_tokens(len(logits), mx.array(written))
    ids, weights = distribution(mx.array(logits), Sampling(**controls), written)
    shares = weights / weights.sum()
    return {i: round(100 * share, 1) for i, share in zip(ids.tolist(), shares.tolist(), strict=True) if share}


def test_softmax():
    assert percentages(LOGITS) == {0: 61.9, 1: 20.6, 2: 11.3, 3: 6.2}


@pytest.mark.parametrize("cut", [{"top_k": 2}, {"top_p": 0.8}, {"min_p": 0.3}])
def test_cuts(cut):
    assert percentages(LOGITS, **cut) == {0: 75.0, 1: 25.0}


@pytest.mark.parametrize(("temperature", "survivors"), [(0.5, 1), (2, 3)])
def test_temperature_comes_before_top_p(temperature, survivors):
    assert len(percentages(LOGITS, temperature=temperature, top_p=0.8)) == survivors


def test_top_p_counts_only_what_top_k_left():
    assert list(percentages(LOGITS, top_k=2, top_p=0.7)) == [0]


@pytest.mark.parametrize("extreme", [{"top_p": 0}, {"min_p": 1}, {"top_k": 1}, {"temperature": 1e-30}])
def test_the_best_token_always_survives(extreme):
    assert percentages(LOGITS, **extreme) == {0: 100}


def test_penalties_and_bias_come_before_temperature():
    controls = {"repetition_penalty": 2, "presence_penalty": 0.5, "frequency_penalty": 0.25, "logit_bias": {2: 1}}
    adjusted = [2 / 2 - 0.5 - 0.5, -1 * 2 - 0.5 - 0.25, 0.5 + 1]
    assert percentages([2.0, -1.0, 0.5], [0, 1, 0], temperature=2, **controls) == percentages(
        adjusted, temperature=2
    )


@given(st.integers(0, 2**31), st.integers(1, 60), st.sampled_from([70, 20_001, 49_152]))
def test_top_k_equals_a_full_sort(seed, k, size):
    scores = np.random.default_rng(seed).permutation(size).astype(np.float32)
    assert top_k(mx.array(scores), k).tolist() == np.argsort(-scores)[:k].tolist()


def test_draws_follow_the_distribution():
    draws = [Sampler(Sampling(top_k=3), seed).draw(mx.array([LOGITS]), []).read()[0].id for seed in range(3000)]
    expected = np.array([0.660, 0.220, 0.120]) * 3000
    counts = np.bincount(draws, minlength=4)
    assert counts[3] == 0
    assert ((counts[:3] - expected) ** 2 / expected).sum() < 13.8  # chi-squared, 2 degrees, p = 0.001


def test_draws_at_later_positions_are_fair_and_independent():
    sampler = Sampler(Sampling(), 3)
    rows = mx.broadcast_to(mx.array([0.0, 0.0, 0.0]), (2700, 3))
    draws = np.array(sampler.choose(rows, [], draft=[0] * 2699))[:, 0]
    pairs = np.bincount(3 * draws[::2] + draws[1::2], minlength=9)
    assert ((pairs - 150) ** 2 / 150).sum() < 26.1  # chi-squared, 8 degrees, p = 0.001


def test_two_tokens_that_swap_places_by_rounding_seldom_change_a_draw():
    def draws(logits):
        rows = mx.broadcast_to(mx.array(logits), (300, 4))
        return np.array(Sampler(Sampling(top_k=3), 0).choose(rows, [], draft=[0] * 299))

    assert (draws([1.0, 1.01, 0.0, -9]) == draws([1.01, 1.0, 0.0, -9])).mean() > 0.97


@pytest.mark.parametrize(
    "bad",
    [
        {"temperature": -1},
        {"top_p": 2},
        {"top_k": 1.5},
        {"min_p": "x"},
        {"temperature": float("nan")},
        {"seed": True},
    ],
)
def test_bad_values_are_named(bad):
    with pytest.raises(RequestError, match=next(iter(bad))):
        Sampling(**bad)
