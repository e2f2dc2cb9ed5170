"""`keras.ops.dot_product_attention`, which is different code on each backend of Keras 3."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any
from unittest.mock import patch

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.masks import Mask
from causalcheck.specs.errors import UsageError

# Keras takes float64 too, but returns float32.
declare = partial(
    attention, layout="bshd", dtypes=["float32", "bfloat16", "float16"], align="top_left", gqa=True, grad=True
)


def causal_on(backend: str) -> Callable[..., Any]:
    """The library's call with its causal flag. Imports Keras, which keeps its backend for good."""
    with patch.dict(os.environ, KERAS_BACKEND=backend):
        keras = import_module("keras")
    if (found := keras.config.backend()) != backend:
        raise UsageError(
            f"Keras already runs on {found} in this process, and cannot change to {backend}. "
            "Check this backend with `causalcheck run` or pytest, which give it a process of its own."
        )

    def causal(q: Any, k: Any, v: Any, **keywords: Any) -> Any:
        # Left alone, Keras moves the work to any GPU that it finds.
        with keras.device("cpu"):
            return keras.ops.dot_product_attention(q, k, v, is_causal=True, flash_attention=False, **keywords)

    return causal


def with_features(causal: Callable[..., Any]) -> Callable[..., Any]:
    """Says a window, padding and segments as a mask."""

    def attend(
        q: Any,
        k: Any,
        v: Any,
        *,
        scale: float | None = None,
        window: int | None = None,
        key_mask: Any = None,
        segment_ids: Any = None,
        bias: Any = None,
    ) -> Any:
        mask = Mask(window, key_mask, segment_ids).beside_flag(q.shape[1], k.shape[1])
        return causal(q, k, v, bias=bias, mask=mask, scale=scale)

    return attend
