"""SDPA with `causal_lower_right`, torch's own way to put the diagonal at the bottom right."""

import warnings

from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from causalcheck.backends.declare import attention
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels.case import DENSE_LIMIT


@attention(
    framework="torch",
    dtypes=list(DTYPES),
    align="bottom_right",
    gqa=True,
    grad=True,
    # On the CPU the bias becomes a dense mask, unless the case is square.
    supports=lambda case: case.square or case.length <= DENSE_LIMIT,
)
def lower_right(q: Tensor, k: Tensor, v: Tensor, *, scale: float | None = None) -> Tensor:
    with warnings.catch_warnings():
        # It warns of rows with no key, which the plan asks for on purpose, and of having no fused kernel.
        warnings.simplefilter("ignore", UserWarning)
        bias = causal_lower_right(q.shape[2], k.shape[2])
        return scaled_dot_product_attention(q, k, v, bias, scale=scale, enable_gqa=q.shape[1] != k.shape[1])


@attention(
    framework="torch",
    device="cuda",
    dtypes=["bfloat16", "float16"],
    align="bottom_right",
    gqa=True,
    grad=True,
    head_dims=range(1, 257),
)
def cuda_flash(q: Tensor, k: Tensor, v: Tensor, *, scale: float | None = None) -> Tensor:
    """The flash path on CUDA takes no mask, and takes unequal lengths through this bias alone."""
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return lower_right(q, k, v, scale=scale)
