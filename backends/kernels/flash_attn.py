"""FlashAttention 2, from the `flash_attn` package."""

from flash_attn import flash_attn_func
from torch import Tensor

from causalcheck.backends.declare import attention


@attention(
    framework="torch",
    layout="bshd",
    device="cuda",
    dtypes=["bfloat16", "float16"],
    align="bottom_right",
    gqa=True,
    grad=True,
    head_dims=range(1, 257),
)
def flash(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
) -> Tensor:
    return flash_attn_func(
        q,
        k,
        v,
        softmax_scale=scale,
        causal=True,
        window_size=(-1, -1) if window is None else (window - 1, 0),
        softcap=softcap or 0.0,
        deterministic=True,
    )
