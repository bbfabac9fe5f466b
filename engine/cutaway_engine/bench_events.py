"""What a benchmark yields."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Spread:
    """A measurement over several rounds."""

    median: float
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Race:
    """This engine against one peer. Ratios are ours over the peer's, taken round by round."""

    peer: str
    greedy: bool
    prefill_tps: Spread
    peer_prefill_tps: Spread
    prefill_ratio: Spread
    decode_tps: Spread
    peer_decode_tps: Spread
    decode_ratio: Spread


@dataclass(frozen=True, slots=True, kw_only=True)
class Benchmark:
    """Every race, and in fields of their own the figures against mlx-lm with the sampling that was asked for."""

    prompt_tokens: int
    reply_tokens: int
    rounds: int
    prefill_tps: Spread
    mlx_lm_prefill_tps: Spread
    prefill_ratio: Spread
    decode_tps: Spread
    mlx_lm_decode_tps: Spread
    decode_ratio: Spread
    sampling_ms: float
    mlx_lm_sampling_ms: float
    bandwidth_bytes_per_s: float
    bandwidth_share: float
    stock_prefill_tps: float | None
    stock_decode_tps: float | None
    races: tuple[Race, ...] = ()
