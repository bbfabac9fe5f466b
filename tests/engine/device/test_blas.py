"""one_row.c, which stands in front of OpenBLAS."""

import ctypes

import mlx.core as mx
import numpy as np
import pytest

from cutaway_engine import detect_device

pytestmark = pytest.mark.skipif("sgemv" not in (detect_device().blas or ""), reason="Only a Linux CPU has it.")
ROW_MAJOR, PLAIN, TRANSPOSED = 101, 111, 112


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


def test_mlx_sends_single_rows_through_it_and_nothing_else():
    blas = ctypes.CDLL("libopenblas.so.0")
    calls = []
    note = ctypes.CFUNCTYPE(None)(lambda: calls.append("sgemv"))
    ctypes.CDLL(None).cutaway_use_blas(blas.cblas_sgemm, note)
    try:
        mx.eval(mx.ones((3, 70)) @ mx.ones((70, 33)))
        assert calls == []
        mx.eval(mx.ones((1, 70)) @ mx.ones((70, 33)))
        assert calls == ["sgemv"]
    finally:
        ctypes.CDLL(None).cutaway_use_blas(blas.cblas_sgemm, blas.cblas_sgemv)
