import mlx.core as mx
import numpy as np
import pytest


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("transposed", [False, True])
def test_products_are_right_whichever_routine_takes_them(rows, transposed):
    random = np.random.default_rng(0)
    left, right, bias = (random.normal(size=shape).astype(np.float32) for shape in ((70, 5), (70, 33), (rows, 33)))
    matrix = mx.array(right.T.copy()).T if transposed else mx.array(right)
    strided = mx.array(left).T[:rows]
    assert np.allclose(strided @ matrix, left.T[:rows] @ right, atol=1e-4)
    assert np.allclose(
        mx.addmm(mx.array(bias), strided, matrix, 2, 3), 2 * left.T[:rows] @ right + 3 * bias, atol=1e-4
    )
