"""`jax.nn.dot_product_attention`, compiled by XLA on the CPU and served by cuDNN on a GPU."""

from dataclasses import replace
from functools import partial

import jax
from jax import Array

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.masks import Mask, fits_if_masked
from causalcheck.backends.kernels.xla import Attend, as_if_eager, compiled
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels.case import DENSE_LIMIT, Case


def _with_features(library_call: Attend) -> Attend:
    def attend(
        q: Array,
        k: Array,
        v: Array,
        *,
        scale: float | None = None,
        window: int | None = None,
        key_mask: Array | None = None,
        segment_ids: Array | None = None,
        bias: Array | None = None,
    ) -> Array:
        mask = Mask(None, key_mask, segment_ids).beside_flag(q.shape[1], k.shape[1])
        sides = None if window is None else (window - 1, 0)
        return library_call(q, k, v, bias=bias, mask=mask, scale=scale, local_window_size=sides)

    return attend


def _cudnn_takes(case: Case) -> bool:
    """JAX refuses gradients at odd lengths, and cuDNN a window where queries outnumber keys."""
    if (case.grad and (case.q_len % 2 or case.kv_len % 2)) or (case.window and case.q_len > case.kv_len):
        return False
    return fits_if_masked(replace(case, window=None))


_causal = partial(jax.nn.dot_product_attention, is_causal=True)
_declare = partial(attention, framework="jax", layout="bshd", align="top_left", gqa=True, grad=True)

xla = _declare(dtypes=list(DTYPES), max_len=DENSE_LIMIT)(_with_features(compiled()(as_if_eager(_causal))))

# Naming the implementation makes JAX raise where cuDNN cannot serve. Heads above 128 need Hopper.
cudnn = _declare(
    device="cuda", dtypes=["bfloat16", "float16"], head_dims=range(8, 129, 8), supports=_cudnn_takes
)(
    _with_features(
        jax.jit(partial(_causal, implementation="cudnn"), static_argnames=["scale", "local_window_size"])
    )
)
