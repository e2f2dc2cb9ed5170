"""Splash attention, the block-sparse kernel that ships with Pallas for TPUs, run by the interpreter."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.pallas.ops.tpu import splash_attention as library

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.xla import compiled
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels.case import DENSE_LIMIT


@attention(
    framework="jax",
    layout="bshd",
    dtypes=list(DTYPES),
    align="bottom_right",
    gqa=True,
    grad=True,
    max_len=DENSE_LIMIT,
    len_multiple=library.BlockSizes.get_default().block_q,
    # With 64-bit types on, its index arithmetic for shared key heads mixes int32 and int64, and raises.
    supports=lambda case: case.dtype != "float64" or case.group == 1,
)
@compiled("scale", "window", "softcap")
def splash(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    window: int | None = None,
    key_mask: Array | None = None,
    segment_ids: Array | None = None,
    softcap: float | None = None,
) -> Array:
    (batch, q_len, heads, size), kv_len = q.shape, k.shape[1]
    shape, offset = (q_len, kv_len), kv_len - q_len
    mask = (
        library.CausalMask(shape, offset)
        if window is None
        else library.LocalMask(shape, (window - 1, 0), offset)
    )
    kernel = library.make_splash_mha_single_device(
        library.MultiHeadMask([mask] * heads), attn_logits_soft_cap=softcap, interpret=True
    )
    segments = None
    if key_mask is not None or segment_ids is not None:
        of_queries, of_keys = (
            jnp.zeros((batch, length), jnp.int32) if segment_ids is None else segment_ids for length in shape
        )
        # Padding is a segment to which no query belongs.
        segments = library.SegmentIds(
            of_queries, of_keys if key_mask is None else jnp.where(key_mask, of_keys, -1)
        )
    # The kernel has no scale and no batch axis, and takes heads before tokens.
    q = q * (scale or size**-0.5)
    return jax.vmap(kernel)(q.swapaxes(1, 2), k.swapaxes(1, 2), v.swapaxes(1, 2), segments).swapaxes(1, 2)
