"""Training memory for each token of one recurrent layer's recurrence, at the catalogue's head sizes.

Usage: .venv/bin/python scripts/bench/recurrence.py
"""

from contextlib import nullcontext

from cutaway_engine import detect_device

KEY_HEADS, WIDTH = 16, 128


def peak_mib(tokens: int, value_heads: int, fused: bool) -> float:
    import mlx.core as mx
    from mlx_lm.models import gated_delta

    from cutaway_engine.models.mlx_lm_compat import hooks

    shapes = [(KEY_HEADS, WIDTH), (KEY_HEADS, WIDTH), (value_heads, WIDTH), (value_heads,), (value_heads,)]
    inputs = [mx.random.normal((1, tokens, *shape)) / WIDTH for shape in shapes]
    zeros = mx.zeros(value_heads)

    def loss(inputs: list[mx.array]) -> mx.array:
        return gated_delta.gated_delta_update(*inputs, zeros, zeros, use_kernel=False)[0].square().sum()

    mx.eval(inputs)
    mx.reset_peak_memory()
    with hooks.fused_recurrence() if fused else nullcontext():
        mx.eval(mx.value_and_grad(loss)(inputs))
    return mx.get_peak_memory() / 2**20


def main() -> None:
    print(detect_device().name)
    for value_heads in (32, 48):
        for name, fused, short, long in (("mlx-lm", False, 32, 96), ("Cutaway", True, 96, 256)):
            low, high = (peak_mib(tokens, value_heads, fused) for tokens in (short, long))
            slope = (high - low) / (long - short)
            print(f"{value_heads} value heads, {name}: {slope:.2f} MiB a token, {high:.0f} MiB at {long} tokens")


if __name__ == "__main__":
    main()
