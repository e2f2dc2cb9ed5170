"""The FlashAttention kernel that ships with Pallas for GPUs, run by the Pallas interpreter."""

from jax import Array
from jax.experimental.pallas.ops.gpu.attention import BlockSizes, mha

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.xla import compiled
from causalcheck.specs.kernels.case import DENSE_LIMIT, Case

TILES = BlockSizes.get_default()


def _takes(case: Case) -> bool:
    """A length is one short tile or whole tiles. The kernel reads past the keys if queries outnumber them."""
    tile = (case.grad and TILES.block_q_dq) or TILES.block_q
    tiled = all(
        length % min(length, size) == 0
        for length in (case.q_len, case.kv_len)
        for size in (tile, TILES.block_q)
    )
    return tiled and (case.square if case.grad else case.q_len <= case.kv_len)


@attention(
    framework="jax",
    layout="bshd",
    dtypes=["float32", "bfloat16", "float16"],
    align="top_left",
    grad=True,
    max_len=DENSE_LIMIT,
    supports=_takes,
)
@compiled("scale")
def pallas(
    q: Array, k: Array, v: Array, *, scale: float | None = None, segment_ids: Array | None = None
) -> Array:
    # The kernel's own default scale is 1.
    return mha(q, k, v, segment_ids, sm_scale=scale or q.shape[-1] ** -0.5, causal=True, interpret=True)
