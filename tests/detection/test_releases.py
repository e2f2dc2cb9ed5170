"""The right values where releases of JAX, onnxruntime and onnx gave wrong ones.

`python -m benchmarks.releases.kernels` checks those releases themselves.
"""

import numpy as np
import pytest

from benchmarks.releases import subjects
from causalcheck.backends.declare import as_kernel
from causalcheck.specs.kernels import reference
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.kernel import Arrays

SIZE = 16


def outputs(function, case, v):
    """What the reference and the installed library return when every logit is 0."""
    arrays = Arrays(np.zeros((1, case.heads, case.q_len, SIZE), np.float32), np.zeros_like(v), v)
    return reference.attention(case, arrays), as_kernel(function).forward(case, arrays)


@pytest.mark.parametrize(
    "function", [subjects.jax_window, subjects.onnxruntime_window], ids=["jax", "onnxruntime"]
)
def test_a_window_of_two_holds_the_query_and_the_key_before_it(function):
    case = Case(q_len=3, kv_len=3, head_dim=SIZE, window=2)
    for output in outputs(function, case, np.eye(3, SIZE, dtype=np.float32)[None, None]):
        assert output[0, 0, :, :3].tolist() == [[1, 0, 0], [0.5, 0.5, 0], [0, 0.5, 0.5]]


def test_four_heads_over_two_read_the_first_key_head_twice_and_then_the_second():
    case = Case(q_len=2, kv_len=2, heads=4, kv_heads=2, head_dim=SIZE)
    v = np.ones((1, 2, 2, SIZE), np.float32)
    v[:, 1] = 2
    for output in outputs(subjects.onnx_reference_heads, case, v):
        assert output[0, :, 0, 0].tolist() == [1, 1, 2, 2]
