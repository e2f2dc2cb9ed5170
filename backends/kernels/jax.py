"""`jax.nn.dot_product_attention`."""

import jax
from jax import Array

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.masks import Mask
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels.case import DENSE_LIMIT

_jitted = jax.jit(jax.nn.dot_product_attention, static_argnames=("scale", "is_causal", "local_window_size"))


@attention(
    framework="jax",
    layout="bshd",
    dtypes=list(DTYPES),
    align="top_left",
    gqa=True,
    grad=True,
    max_len=DENSE_LIMIT,
)
def xla(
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
    mask = Mask(None, key_mask, segment_ids)
    return (jax.nn.dot_product_attention if q.dtype == "float16" else _jitted)(
        q,
        k,
        v,
        bias,
        None if mask.banded else mask.dense(q.shape[1], k.shape[1]),
        scale=scale,
        is_causal=True,
        local_window_size=None if window is None else (window - 1, 0),
    )
