"""PyTorch's `scaled_dot_product_attention`, on each of its paths and with each way to ask for causality."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.masks import Mask, fits_if_masked
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels.case import DENSE_LIMIT


def sdpa(path: SDPBackend | None = None, *, flag: bool = True) -> Callable[..., Tensor]:
    """SDPA held to one path, which raises where it would have fallen back to another.

    With `flag`, it asks for `is_causal` where that says all, so its diagonal is top-left.
    Without, it always passes a mask, with the diagonal at the bottom right.
    """

    def attend(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        *,
        scale: float | None = None,
        window: int | None = None,
        key_mask: Tensor | None = None,
        segment_ids: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        q_len, kv_len = q.shape[2], k.shape[2]
        mask = Mask(window, key_mask, segment_ids, offset=0 if flag else kv_len - q_len)
        call = partial(
            scaled_dot_product_attention, q, k, v, scale=scale, enable_gqa=q.shape[1] != k.shape[1]
        )
        with nullcontext() if path is None else sdpa_kernel(path):
            if flag and mask.triangular and bias is None:
                return call(is_causal=True)
            # Some paths refuse a mask beside `is_causal`, so the mask holds the triangle too.
            visible = torch.from_numpy(mask.dense(q_len, kv_len)).to(q.device)
            return call(attn_mask=visible if bias is None else torch.where(visible, bias, -torch.inf))

    return attend


on_cpu = partial(attention, framework="torch", dtypes=list(DTYPES), gqa=True, grad=True)

default = on_cpu(align="top_left", supports=fits_if_masked)(sdpa())
math = on_cpu(align="top_left", max_len=DENSE_LIMIT)(sdpa(SDPBackend.MATH))
flash = on_cpu(align="top_left", supports=fits_if_masked)(sdpa(SDPBackend.FLASH_ATTENTION))
masked = on_cpu(align="bottom_right", max_len=DENSE_LIMIT)(sdpa(flag=False))

on_cuda = partial(attention, framework="torch", device="cuda", align="top_left", grad=True)

cuda_efficient = on_cuda(
    dtypes=["float32", "bfloat16", "float16"], head_dims=range(8, 257, 8), supports=fits_if_masked
)(sdpa(SDPBackend.EFFICIENT_ATTENTION))
cuda_cudnn = on_cuda(
    dtypes=["bfloat16", "float16"],
    gqa=True,
    head_dims=range(8, 129, 8),
    supports=lambda case: case.kv_len > 1 and fits_if_masked(case),
)(sdpa(SDPBackend.CUDNN_ATTENTION))
