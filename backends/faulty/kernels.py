"""Plain NumPy attention, with one mistake in each function."""

from functools import partial

import numpy as np

from causalcheck.backends.declare import attention
from causalcheck.specs.dtypes import Array

TILE = 1024

# These build the whole score matrix, and their faults show in a few tokens: short lengths keep them quick.
_short = partial(attention, framework="numpy", max_len=257)


@_short()
def zero_fill(q: Array, k: Array, v: Array) -> Array:
    i, j = _indices(q, k)
    return _softmax(np.where(j <= i, _scores(q, k), 0)) @ v


@_short()
def no_mask(q: Array, k: Array, v: Array) -> Array:
    return _softmax(_scores(q, k)) @ v


@_short()
def one_ahead(q: Array, k: Array, v: Array) -> Array:
    i, j = _indices(q, k)
    return _attend(q, k, v, j <= i + 1)


@_short()
def finite_fill(q: Array, k: Array, v: Array) -> Array:
    i, j = _indices(q, k)
    return _softmax(_scores(q, k) + np.float32(-1e4) * (j > i)) @ v


@_short()
def mask_after_softmax(q: Array, k: Array, v: Array) -> Array:
    return np.tril(_softmax(_scores(q, k))) @ v


@_short(align="bottom_right")
def top_left(q: Array, k: Array, v: Array) -> Array:
    i, j = _indices(q, k)
    return _attend(q, k, v, j <= i)


@_short()
def wide_window(q: Array, k: Array, v: Array, *, window: int | None = None) -> Array:
    i, j = _indices(q, k)
    return _attend(q, k, v, (j <= i) & (i - j <= (window or k.shape[2])))


@attention(framework="numpy", max_len=TILE + 1)
def tile_edge(q: Array, k: Array, v: Array) -> Array:
    i, j = _indices(q, k)
    return _attend(q, k, v, j <= i + (i % TILE == TILE - 1))


@_short()
def padding_drops_mask(q: Array, k: Array, v: Array, *, key_mask: Array | None = None) -> Array:
    i, j = _indices(q, k)
    return _attend(q, k, v, j <= i if key_mask is None else key_mask[:, None, None, :])


@_short()
def packing_leak(q: Array, k: Array, v: Array, *, segment_ids: Array | None = None) -> Array:
    i, j = _indices(q, k)
    if segment_ids is None:
        return _attend(q, k, v, j <= i)
    start = (segment_ids[:, None, :, None] == segment_ids[:, None, None, :]).argmax(-1, keepdims=True)
    return _attend(q, k, v, (j <= i) & (j >= start - 1))


@_short(gqa=True)
def tiled_heads(q: Array, k: Array, v: Array) -> Array:
    i, j = _indices(q, k)
    copies = (1, q.shape[1] // k.shape[1], 1, 1)
    return _attend(q, np.tile(k, copies), np.tile(v, copies), j <= i)


@_short()
def future_scale(q: Array, k: Array, v: Array) -> Array:
    i, j = _indices(q, k)
    step = np.abs(v).max(axis=(2, 3), keepdims=True).clip(min=1e-30) / 127
    return _attend(q, k, np.round(v / step) * step, j <= i)


def _indices(q: Array, k: Array) -> tuple[Array, Array]:
    return np.arange(q.shape[2])[:, None], np.arange(k.shape[2])[None]


def _scores(q: Array, k: Array) -> Array:
    return q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5


def _softmax(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _attend(q: Array, k: Array, v: Array, visible: Array) -> Array:
    """Correct attention under the mask that it is given."""
    return _softmax(np.where(visible, _scores(q, k), -np.inf)) @ v
