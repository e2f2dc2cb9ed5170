"""PyTorch's `flex_attention`: eager, which builds every score, and compiled, which is a fused kernel."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental import _config as shape_config
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.masks import Mask
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels.case import DENSE_LIMIT, Case

# The (batch, heads, kv_heads) for which the fused kernels are compiled.
SIZES = ((1, 1, 1), (2, 4, 2))


def flex(library_call: Callable[..., Any]) -> Callable[..., Tensor]:
    """Says every feature as a `mask_mod` or a `score_mod`."""

    def attend(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        *,
        scale: float | None = None,
        window: int | None = None,
        key_mask: Tensor | None = None,
        segment_ids: Tensor | None = None,
        softcap: float | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        (batch, heads, q_len, _), kv_len = q.shape, k.shape[2]
        # As tensors, these numbers can change without a new compilation.
        number = partial(torch.tensor, device=q.device)
        mask = Mask(number(window or kv_len), key_mask, segment_ids, offset=number(kv_len - q_len))
        cap = None if softcap is None else number(softcap)
        added = None if bias is None else bias.expand(batch, -1, -1, -1)

        def mask_mod(b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
            return mask.sees(b, i, j)

        def score_mod(score: Tensor, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
            score = score if cap is None else cap * torch.tanh(score / cap)
            return score if added is None else score + added[b, h, i, j]

        blocks = create_block_mask(mask_mod, None if mask.banded else batch, None, q_len, kv_len, q.device)
        # Sizes that happen to be equal would otherwise be compiled as one, and again when they differ.
        apart = shape_config.patch(use_duck_shape=False)  # type: ignore[attr-defined]
        with apart, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "flex_attention called without torch.compile")
            return library_call(q, k, v, score_mod, blocks, scale=scale, enable_gqa=heads != k.shape[1])

    return attend


@torch.compile(fullgraph=True, dynamic=True)
def _fused(*arguments: Any, **keywords: Any) -> Any:
    if not torch.compiler.is_compiling():
        raise RuntimeError("torch.compile is switched off, so the fused kernel would not be tested")
    return flex_attention(*arguments, **keywords)


def _affordable(*features: str) -> Callable[[Case], bool]:
    """Each head count, stride and mod is a compilation of seconds, so the fused kernels take only a few."""

    def supports(case: Case) -> bool:
        usual = (case.batch, case.heads, case.kv_heads) in SIZES and case.strides == "contiguous"
        return usual and set(case.features) <= set(features)

    return supports


# `create_block_mask` evaluates every cell, so even the fused kernel has a longest length.
_declare = partial(attention, framework="torch", align="bottom_right", gqa=True, max_len=DENSE_LIMIT)

eager = _declare(dtypes=list(DTYPES))(flex(flex_attention))
compiled = _declare(head_dims=[64], supports=_affordable("window"))(flex(_fused))
cuda = _declare(
    device="cuda",
    dtypes=["bfloat16"],
    head_dims=[64],
    grad=True,
    supports=_affordable("window", "key_mask"),
)(flex(_fused))
