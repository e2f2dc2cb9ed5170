from functools import partial

import jax
import numpy as np

from causalcheck.backends.kernels import xla
from causalcheck.backends.kernels.xla import as_if_eager, compiled

causal = partial(jax.nn.dot_product_attention, is_causal=True)


def inputs(dtype):
    return list(np.random.default_rng(0).normal(size=(3, 1, 9, 2, 8)).astype(dtype))


def test_compiled_float16_gives_what_an_eager_call_gives():
    qkv = inputs(np.float16)
    np.testing.assert_allclose(compiled()(as_if_eager(causal))(*qkv), causal(*qkv), atol=2e-3)


def test_gradients_come_from_the_functions_own_backward_pass():
    function = jax.custom_vjp(lambda q, k, v: v)
    function.defvjp(lambda q, k, v: (v, None), lambda _, cotangent: (cotangent, 2 * cotangent, 3 * cotangent))
    output, pullback = jax.vjp(compiled()(function), *inputs(np.float32))
    assert [float(gradient.mean()) for gradient in pullback(np.ones_like(output))] == [1, 2, 3]


def test_an_option_that_xla_has_dropped_is_left_out(monkeypatch):
    monkeypatch.setattr(xla, "QUICK_CODEGEN", (*xla.QUICK_CODEGEN, ("xla_no_such_option", 1, 2**22)))
    qkv = inputs(np.float32)
    np.testing.assert_allclose(compiled()(causal)(*qkv), causal(*qkv), atol=1e-6)
