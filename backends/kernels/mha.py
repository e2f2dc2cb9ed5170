"""`torch.nn.MultiheadAttention`, with projections that pass q, k and v through unchanged."""

from functools import lru_cache

import torch
from torch import Tensor, nn

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.masks import Mask
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels.case import DENSE_LIMIT


@attention(
    framework="torch",
    layout="bshd",
    dtypes=list(DTYPES),
    align="bottom_right",
    grad=True,
    max_len=DENSE_LIMIT,
)
def multihead(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    window: int | None = None,
    key_mask: Tensor | None = None,
    segment_ids: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """The default call, which returns weights too and so does its own arithmetic, without SDPA."""
    (batch, q_len, heads, size), kv_len = q.shape, k.shape[1]
    # This layer's masks are True where a key is hidden.
    mask = torch.from_numpy(~Mask(window, None, segment_ids, offset=kv_len - q_len).dense(q_len, kv_len))
    padding = None if key_mask is None else ~key_mask
    if bias is not None:
        mask = torch.where(mask, -torch.inf, bias)
        # The two masks must be of one type.
        padding = None if padding is None else torch.where(padding, -torch.inf, 0).to(q.dtype)
    mask = mask[0, 0] if mask.shape[:2] == (1, 1) else mask.expand(batch, heads, -1, -1).flatten(0, 1)
    layer = _layer(heads, size, q.dtype)
    output, _ = layer(q.flatten(2), k.flatten(2), v.flatten(2), attn_mask=mask, key_padding_mask=padding)
    return output.unflatten(2, (heads, size))


@lru_cache(maxsize=4)
def _layer(heads: int, size: int, dtype: torch.dtype) -> nn.Module:
    layer = nn.MultiheadAttention(heads * size, heads, bias=False, batch_first=True, device="meta")
    identity = torch.eye(heads * size, dtype=dtype)
    layer.load_state_dict({"in_proj_weight": identity.repeat(3, 1), "out_proj.weight": identity}, assign=True)
    return layer.requires_grad_(False).eval()
