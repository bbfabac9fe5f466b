import mlx.core as mx
import pytest

from cutaway_engine import Device, device
from cutaway_engine.cache.layers import FullLayer


@pytest.mark.parametrize(("rows", "machine"), [(1, "cpu"), (1, "metal"), (5, "cpu"), (5, "metal"), (700, "cpu")])
@pytest.mark.parametrize(("bits", "width"), [(8, 64), (4, 64), (8, 80)])
@pytest.mark.parametrize("kind", ["causal", "window", "additive", "sinks"])
def test_attention_to_packed_keys_equals_that_to_their_values(monkeypatch, rows, machine, bits, width, kind):
    monkeypatch.setattr(device, "detect_device", lambda: Device(kind=machine, name="", memory_bytes=0, blas=None))
    mx.random.seed(rows)
    layer = FullLayer(bits)
    keys, values = layer.update_and_fetch(*mx.random.normal((2, 1, 2, 1100, width)))
    queries = mx.random.normal((1, 4, rows, width)) * 2
    layer.held -= rows
    mask = layer.make_mask(rows, window_size=200 if kind in ("window", "additive") else None)
    options = {"scale": 0.2, "mask": mx.where(mask, 0.0, -mx.inf) if kind == "additive" else mask}
    options["sinks"] = mx.array([0.0, 9.0, 12.0, -3.0]) if kind == "sinks" else None
    expected = mx.fast.scaled_dot_product_attention(queries, keys + 0, values, **options)
    assert mx.abs(keys.attend(queries, **options) - expected).max() < 1e-3
