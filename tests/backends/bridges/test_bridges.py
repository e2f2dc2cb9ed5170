import numpy as np
import pytest
import torch

from causalcheck.backends.bridges import bridge_for
from causalcheck.specs.dtypes import DTYPES, rounded


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
def test_values_cross_and_come_back_exactly(framework, dtype):
    bridge = bridge_for(framework)
    values = rounded(np.random.default_rng(0).normal(size=(2, 3, 4, 5)), dtype)[..., ::-1]
    with bridge.computing(dtype, "cpu"):
        for strides in ("contiguous", "transposed", "sliced"):
            native = bridge.send(values, dtype, "cpu", strides)
            assert bridge.dtype_of(native) == dtype
            np.testing.assert_array_equal(bridge.receive(native), values, strict=True)


@pytest.mark.parametrize(
    ("strides", "steps"),
    [("contiguous", (60, 20, 5, 1)), ("transposed", (60, 5, 15, 1)), ("sliced", (180, 60, 15, 1))],
)
def test_each_layout_has_its_strides(strides, steps):
    assert bridge_for("torch").send(np.zeros((2, 3, 4, 5)), "float32", "cpu", strides).stride() == steps


def test_tf32_is_off_during_a_float32_call_and_comes_back():
    matmul = torch.backends.cuda.matmul
    matmul.allow_tf32 = True
    try:
        with bridge_for("torch").computing("float32", "cuda"):
            during = matmul.allow_tf32
        assert (during, matmul.allow_tf32) == (False, True)
    finally:
        matmul.allow_tf32 = False
