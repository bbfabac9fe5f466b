"""The CPU's kernels, which stand in front of OpenBLAS and of MLX's scalar functions."""

import ctypes
import io
import os
import platform
import subprocess
import sys

import mlx.core as mx
import numpy as np
import pytest
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.utils import dequantize_model, load

from cutaway_engine import detect_device
from support import PROSE

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or detect_device().kind != "cpu", reason="Only a Linux CPU has it."
)
ROW_MAJOR, PLAIN, TRANSPOSED = 101, 111, 112


def test_they_compile_and_load():
    assert (detect_device().kernels_problem, detect_device().has_kernels) == ("", True)


def test_doctor_says_why_they_did_not(tmp_path):
    (tmp_path / "kernels.cpp").write_text("int broken = undeclared;")
    script = f"""
from pathlib import Path
from cutaway.cli import main
from cutaway_engine.device import cpu
cpu._SOURCE = Path({str(tmp_path / "kernels.cpp")!r})
main()
"""
    done = subprocess.run(
        [sys.executable, "-c", script, "doctor"],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    [line] = (line for line in done.stdout.splitlines() if "Kernels" in line)
    assert (line.split()[0], "undeclared" in line, done.returncode) == ("failed", True, 1)


def stored(matrix, form):
    """With rows longer than their contents, so that a wrong stride reads junk."""
    matrix = matrix.T if form == TRANSPOSED else matrix
    padded = np.full((matrix.shape[0], matrix.shape[1] + 3), 1e6, np.float32)
    padded[:, :-3] = matrix
    return padded


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("left_form", [PLAIN, TRANSPOSED])
@pytest.mark.parametrize("right_form", [PLAIN, TRANSPOSED])
def test_products_are_right_in_every_layout(rows, left_form, right_form):
    random = np.random.default_rng(0)
    left, right, bias = (random.normal(size=shape) for shape in ((rows, 70), (70, 33), (rows, 33)))
    a, b, c = stored(left, left_form), stored(right, right_form), stored(bias, PLAIN)
    first, second, result = ((ctypes.c_void_p(matrix.ctypes.data), matrix.shape[1]) for matrix in (a, b, c))
    alpha, beta = ctypes.c_float(2), ctypes.c_float(3)
    ctypes.CDLL(None).cblas_sgemm(
        ROW_MAJOR, left_form, right_form, rows, 33, 70, alpha, *first, *second, beta, *result
    )
    assert np.allclose(c, stored(2 * left @ right + 3 * bias, PLAIN), atol=1e-3)


def normal(*shape):
    return mx.random.normal(shape, key=mx.random.key(sum(shape)))


def uses_ours(array):
    graph = io.StringIO()
    mx.export_to_dot(graph, array)
    return "Kernel" in graph.getvalue()


def assert_same_as_mlx(function, x, as_mlx_gets_it=lambda x: x):
    """An array that is being differentiated goes to MLX's own function, which makes that the reference."""
    ours = function(x)
    assert uses_ours(ours)
    theirs = []
    mx.vjp(lambda traced: (theirs.append(function(traced)), traced)[1], [as_mlx_gets_it(x)], [x])
    assert not uses_ours(theirs[0])
    assert np.allclose(ours, theirs[0], atol=2e-4, rtol=1e-4)


def rounded_to_8_bits(x):
    if x.shape[-1] <= 256:  # a narrow one is taken as it is
        return x
    blocks = np.array(x).reshape(-1, 32)
    top = np.abs(blocks).max(axis=1, keepdims=True)
    return mx.array((np.rint(blocks * (127 / top)) * (top / 127)).reshape(x.shape))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("group", "width"), [(32, 96), (32, 352), (64, 256), (64, 320), (128, 640)])
@pytest.mark.parametrize("rows", [1, 7, 33, 70])
def test_packed_products(bits, group, width, rows):
    packed = mx.quantize(normal(37, width), group, bits)
    across = normal(1, width, rows).swapaxes(1, 2)  # so that no row is contiguous
    assert_same_as_mlx(
        lambda x: mx.quantized_matmul(x, *packed, group_size=group, bits=bits), across, rounded_to_8_bits
    )


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("sign", [1, -1])
def test_packed_products_of_the_largest_values_do_not_overflow(bits, sign):
    words = mx.full((16, 16 * bits), 2**32 - 1, mx.uint32)
    ones = mx.ones((16, 8))
    product = mx.quantized_matmul(mx.full((2, 512), float(sign)), words, ones, ones * 0, group_size=64, bits=bits)
    assert np.allclose(product, sign * 512 * (2**bits - 1))


def test_rounding_keeps_zeros_and_does_not_hide_a_nan():
    x = mx.zeros((2, 512))
    x[1, 5] = mx.nan
    product = np.array(mx.quantized_matmul(x, *mx.quantize(normal(16, 512), 64, 4), group_size=64, bits=4))
    assert (product[0] == 0).all()
    assert np.isnan(product[1]).all()


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(
    ("inputs", "choices"), [((1, 1, 1, 1), (1, 1, 3)), ((2, 5, 3, 1), (2, 5, 3)), ((200, 1), (200,)), ((3,), (4,))]
)
@pytest.mark.parametrize("width", [128, 288])
def test_packed_experts(bits, inputs, choices, width):
    packed = mx.quantize(normal(5, 20, width), 32, bits)
    chosen = mx.random.randint(0, 5, choices, key=mx.random.key(1))
    assert_same_as_mlx(
        lambda x: mx.gather_qmm(x, *packed, rhs_indices=chosen, group_size=32, bits=bits),
        normal(*inputs, width),
        rounded_to_8_bits,
    )


@pytest.mark.parametrize("bits", [4, 8])
def test_a_row_of_a_product_is_the_same_to_the_bit_alone(bits):
    packed = mx.quantize(normal(100, 960), 32, bits)
    x = normal(45, 960)
    together, *alone = (mx.quantized_matmul(rows, *packed, group_size=32, bits=bits) for rows in (x, *x))
    assert np.array_equal(together, mx.stack(alone))


def test_a_row_of_an_adapter_is_the_same_to_the_bit_alone():
    x, down, up = normal(45, 960), normal(960, 8), normal(8, 333)
    together, *alone = (rows @ down @ up for rows in (x, *x[:, None]))
    assert np.array_equal(together, mx.concatenate(alone))
    assert np.allclose(together, np.array(x) @ np.array(down) @ np.array(up), atol=1e-3)


@pytest.mark.parametrize("heads", [1, 2, 3, 16])
@pytest.mark.parametrize("mask", ["causal", "array"])
def test_a_query_is_the_same_to_the_bit_alone(heads, mask):
    queries, keys, values = normal(1, heads, 70, 64), normal(1, 1, 70, 64) * 2, normal(1, 1, 70, 40)
    attend = mx.fast.scaled_dot_product_attention
    together = attend(queries, keys, values, scale=0.1, mask=mx.tri(70) > 0 if mask == "array" else mask)
    alone = [
        attend(queries[:, :, end - 1 : end], keys[:, :, :end], values[:, :, :end], scale=0.1)
        for end in range(1, 71)
    ]
    assert np.array_equal(together, mx.concatenate(alone, axis=2))


GAIN = normal(48)
FUNCTIONS = {
    "sigmoid": lambda x: mx.sigmoid(x * 50),
    "erf": mx.erf,
    "tanh": mx.tanh,
    "softmax": lambda x: mx.softmax(mx.where(x > -1, x * 40, -mx.inf), axis=-1),
    "logsumexp": lambda x: mx.logsumexp(x * 40, axis=-1),
    "rms norm": lambda x: mx.fast.rms_norm(x, GAIN, 1e-5),
    "layer norm": lambda x: mx.fast.layer_norm(x, GAIN, GAIN * 2, 1e-5),
    "rope": lambda x: mx.fast.rope(x, 48, traditional=False, base=1e4, scale=1.0, offset=90),
    "partial rope": lambda x: mx.fast.rope(x, 16, traditional=True, base=1e6, scale=0.5, offset=3),
    "rope by row": lambda x: mx.fast.rope(x, 48, traditional=False, base=1e4, scale=1.0, offset=mx.array([90, 4])),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_rows(name):
    assert_same_as_mlx(FUNCTIONS[name], normal(2, 5, 3, 48).swapaxes(1, 2))


@pytest.mark.parametrize("rows", [1, 5, 19])
@pytest.mark.parametrize("mask", [None, "causal", "array"])
def test_attention_over_part_of_a_buffer(rows, mask):
    keys = normal(2, 2, 130, 16)[:, :, :121]
    values = normal(2, 2, 131, 40)[:, :, :121]
    mask = normal(2, 1, rows, 121) > -0.5 if mask == "array" else mask
    assert_same_as_mlx(
        lambda queries: mx.fast.scaled_dot_product_attention(queries, keys, values, scale=0.3, mask=mask),
        normal(2, rows, 6, 16).swapaxes(1, 2),
    )


def test_an_encoders_attention():
    keys = normal(2, 3, 270, 16)[:, :, :259]
    values = normal(2, 259, 3, 48).swapaxes(1, 2)
    assert_same_as_mlx(
        lambda queries: mx.fast.scaled_dot_product_attention(queries, keys, values, scale=0.3),
        normal(2, 259, 3, 16).swapaxes(1, 2),
    )


def log_probabilities(logits):
    return np.array(logits - mx.logsumexp(logits, axis=-1, keepdims=True))[0]


def test_a_real_model_loses_little_to_rounded_inputs_and_nothing_to_how_they_are_split(smol):
    model, tokenizer = load(smol.info.folder)
    model.set_dtype(mx.float32)
    tokens = mx.array([tokenizer.encode(PROSE)[:60]])
    rounded = log_probabilities(model(tokens))
    cache = make_prompt_cache(model)
    pieces = [model(piece, cache) for piece in mx.split(tokens, [1, 2, 5, 40], axis=1)]
    assert np.array_equal(rounded, log_probabilities(mx.concatenate(pieces, axis=1)))
    exact = log_probabilities(dequantize_model(model)(tokens))
    assert 0 < (np.exp(exact) * (exact - rounded)).sum(axis=1).mean() < 0.01


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Elsewhere the other tests already take that path.")
@pytest.mark.parametrize("older", ["-march=x86-64", "-mno-avx512f"])
def test_the_paths_for_older_processors_pass_these_tests_too(older):
    script = f"""
import pytest
from cutaway_engine import device
device.cpu._FLAGS += ({older!r},)
assert device.detect_device().has_kernels
raise SystemExit(pytest.main([{__file__!r}, "-q", "--noconftest", "-k", "packed or alone or attention"]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "3"}
    )
    assert done.returncode == 0, done.stdout
