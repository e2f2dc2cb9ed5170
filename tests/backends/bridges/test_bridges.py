import jax
import numpy as np
import pytest
import torch

import causalcheck
from causalcheck.backends.bridges import bridge_for
from causalcheck.backends.declare import as_kernel
from causalcheck.specs.dtypes import DTYPES, rounded
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.kernel import Arrays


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


def test_the_cotangent_reaches_a_backward_pass_with_its_strides():
    bridge, arrived = bridge_for("torch"), []

    def doubled(x):
        output = 2 * x
        output.register_hook(arrived.append)
        return output

    cotangent = torch.arange(6.0).view(2, 3).T
    with bridge.computing("float32", "cpu"):
        (gradient,) = bridge.record(doubled, [torch.ones(3, 2)])[1](cotangent)
    assert gradient.tolist() == [[0, 6], [2, 8], [4, 10]]
    assert arrived[0].stride() == (1, 3)


def test_an_output_that_has_no_gradient_is_named():
    _, pullback = bridge_for("torch").record(torch.Tensor.detach, [torch.ones(2)])
    with pytest.raises(SubjectError, match="remove grad=True"):
        pullback(torch.ones(2))


def test_a_fault_of_the_compiled_kernel_shows_after_any_number_of_compilations():
    def miscompile(graph, inputs):
        return (lambda *qkv: [output + 1 for output in graph(*qkv)]) if inputs[0].shape[2] > 200 else graph

    def attend(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    compiled = torch.compile(attend, backend=miscompile, dynamic=False)
    report = causalcheck.check(compiled, profile="quick", clauses="rows-sum-to-one")
    assert report.run.verdict == "violated"


def test_a_donated_input_counts_as_overwritten():
    donating = jax.jit(lambda q, k, v: q + v, donate_argnums=0)
    kernel = as_kernel(causalcheck.attention(framework="jax")(donating))
    arrays = Arrays(*np.ones((3, 1, 1, 2, 64), np.float32))
    assert kernel.overwrites(Case(q_len=2, kv_len=2), arrays) == ["q"]
