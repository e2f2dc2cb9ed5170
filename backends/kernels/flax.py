"""`dot_product_attention` of Flax NNX, which calls `jax.nn`, and of Flax linen, which has its own."""

from functools import partial

from flax import linen, nnx
from jax import Array

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.masks import Mask
from causalcheck.backends.kernels.xla import as_if_eager, compiled
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels.case import DENSE_LIMIT

_declare = partial(
    attention, framework="jax", layout="bshd", dtypes=list(DTYPES), grad=True, max_len=DENSE_LIMIT
)
_nnx = compiled()(as_if_eager(partial(nnx.dot_product_attention, is_causal=True)))
_linen = compiled()(linen.dot_product_attention)


@_declare(align="top_left", gqa=True)
def nnx_attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    window: int | None = None,
    key_mask: Array | None = None,
    segment_ids: Array | None = None,
    bias: Array | None = None,
) -> Array:
    return _nnx(
        q, k, v, bias=bias, mask=Mask(window, key_mask, segment_ids).beside_flag(q.shape[1], k.shape[1])
    )


@_declare(align="bottom_right")
def linen_attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    window: int | None = None,
    key_mask: Array | None = None,
    segment_ids: Array | None = None,
    bias: Array | None = None,
) -> Array:
    """It has no causal flag, so the diagonal is where the mask puts it."""
    q_len, kv_len = q.shape[1], k.shape[1]
    return _linen(
        q, k, v, bias=bias, mask=Mask(window, key_mask, segment_ids, kv_len - q_len).dense(q_len, kv_len)
    )
