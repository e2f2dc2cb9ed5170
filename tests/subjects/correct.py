"""Kernels that are right, each by other arithmetic. A failure of any of them is a false alarm."""

import math
import random

import numpy as np
import torch

from tests.subjects import variants
from tests.subjects.calls import EVERY_FEATURE, rounded
from tests.subjects.dense import Dense, added, lowest, selected, softmax_or_zeros
from tests.subjects.tiled import Tiled

BFLOAT16, FLOAT16 = ["bfloat16"], ["float16"]
CACHE = {"align": "bottom_right"}


def _split_scale(call):
    root = call.factor**0.5
    return call.but(q=rounded(call.q * root, call.dtype), k=rounded(call.k * root, call.dtype), scale=1.0)


def _scale_q(call):
    return call.but(q=call.round(call.q * call.factor), scale=1.0)


def _fold_log2e_into_q(call):
    """Q is rounded once more, after a factor that is no power of two."""
    return call.but(q=call.round(call.q * (call.factor * math.log2(math.e))), scale=math.log(2))


def _stepwise_softmax(call, logits, mask):
    powers = rounded(rounded(logits - logits.amax(-1, keepdim=True).detach(), call.dtype).exp(), call.dtype)
    return powers / rounded(powers.sum(-1, keepdim=True), call.dtype)


def _unpadded(c):
    """Padded queries see nothing, as in kernels that drop padding before they start."""
    return c.mask() if c.call.key_mask is None else c.mask() & c.call.key_mask[:, None, c.i]


def _shuffled(starts):
    return random.SystemRandom().sample(starts, len(starts))


def _rope_with_shuffled_columns(call):
    call, columns = variants.rope(call), _shuffled(range(call.size))
    return call.but(q=call.q[..., columns], k=call.k[..., columns])


CORRECT = {
    # Fused kernels, at every length.
    "online-softmax": Tiled().declared(dtypes=BFLOAT16, grad=True),
    "base-2": Tiled(base2=True, order=reversed).declared(dtypes=FLOAT16),
    # Fused kernels with features and limits.
    "every-feature": Tiled(rows=128, keys=128).declared(
        *EVERY_FEATURE, dtypes=BFLOAT16, layout="bshd", gqa=True, grad=True, max_len=257, **CACHE
    ),
    "shards": Tiled(keys=64, shards=3).declared("window", dtypes=BFLOAT16, max_len=513, **CACHE),
    "random-order": Tiled(keys=32, order=_shuffled).declared(dtypes=["float32", "bfloat16"], max_len=257),
    "scaled-q": Tiled(prepare=_scale_q).declared("scale", dtypes=FLOAT16, align="top_left", max_len=257),
    "log2e-in-q": Tiled(prepare=_fold_log2e_into_q, base2=True).declared(dtypes=BFLOAT16, max_len=1025),
    "lazy-rescaling": Tiled(keys=32, lazy=5.5).declared(dtypes=["bfloat16", "float16"], max_len=257),
    "unpadded": Tiled(mask=_unpadded).declared("key_mask", dtypes=BFLOAT16, grad=True, max_len=129),
    "nan-in-empty-rows": Tiled(empty=np.nan).declared("key_mask", "window", max_len=257, **CACHE),
    "multiples-of-128": Tiled(rows=128, keys=128).declared(
        "segment_ids", dtypes=FLOAT16, len_multiple=128, head_dims=[64, 128], max_len=384, **CACHE
    ),
    "narrow-heads": Tiled().declared(dtypes=BFLOAT16, head_dims=[8], max_len=1025),
    "one-batch-row": Tiled().declared(
        "key_mask", supports=lambda case: case.batch == 1 and case.padding != "holes", max_len=100
    ),
    "eight-heads": Tiled().declared(supports=lambda case: case.heads == 8, max_len=65),
    "float64": Tiled().declared("softcap", dtypes=["float64"], grad=True, max_len=129),
    "jax": Tiled().declared(framework="jax", dtypes=BFLOAT16, grad=True, max_len=129),
    # Dense kernels.
    "all-bfloat16": Dense(weigh=_stepwise_softmax, narrow=True).declared(
        "scale", dtypes=BFLOAT16, grad=True, max_len=513
    ),
    "split-scale": Dense(prepare=_split_scale, narrow=True).declared(
        "scale", dtypes=["bfloat16", "float16"], grad=True, max_len=257
    ),
    "finfo-min": Dense(hide=selected(lowest), narrow=True).declared(
        "key_mask", "softcap", "bias", dtypes=["bfloat16", "float16"], grad=True, max_len=129
    ),
    "minus-3e4": Dense(hide=added(-3e4), narrow=True).declared("bias", "scale", dtypes=FLOAT16, max_len=129),
    "minus-1e9": Dense(hide=added(-1e9)).declared("key_mask", gqa=True, grad=True, max_len=257, **CACHE),
    # Other patterns.
    "prefix-lm": Tiled().declared("key_mask", pattern=variants.prefix_lm, grad=True, max_len=257),
    "chunked": Tiled(keys=128).declared(pattern=variants.chunked, dtypes=BFLOAT16, max_len=1025, **CACHE),
    "dilated": Tiled().declared("window", pattern=variants.dilated, dtypes=BFLOAT16, max_len=513),
    "sinks-and-window": Tiled().declared(pattern=variants.sinks_and_window, grad=True, max_len=513, **CACHE),
    "block-causal": Tiled().declared(pattern=variants.block_causal, max_len=129, **CACHE),
    "strictly-past": Dense(weigh=softmax_or_zeros).declared(pattern=variants.strictly_past, max_len=129),
    # No plain softmax.
    "linear": variants.linear(grad=True, max_len=1025),
    "sigmoid": Dense(weigh=variants.sigmoid).declared(
        "window", softmax=False, dtypes=BFLOAT16, grad=True, max_len=257, **CACHE
    ),
    "sink-logit": Dense(weigh=variants.sink_logit).declared(
        "key_mask", softmax=False, gqa=True, grad=True, max_len=257, **CACHE
    ),
    "rope": Dense(prepare=variants.rope, narrow=True).declared(
        softmax=False, dtypes=["float32", "bfloat16"], grad=True, max_len=257, **CACHE
    ),
    "alibi": Dense(weigh=variants.alibi).declared("segment_ids", softmax=False, max_len=257, **CACHE),
    "qk-norm": Dense(prepare=variants.unit_q_and_k, narrow=True).declared(
        softmax=False, dtypes=BFLOAT16, grad=True, max_len=129, **CACHE
    ),
    "rope-random-order": Dense(prepare=_rope_with_shuffled_columns).declared(
        softmax=False, dtypes=["float32", "bfloat16"], max_len=129, **CACHE
    ),
    "relu": Dense(weigh=lambda call, logits, mask: torch.relu(logits) / 64).declared(
        softmax=False, max_len=129
    ),
}
