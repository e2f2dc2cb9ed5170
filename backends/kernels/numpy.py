"""Attention in NumPy, one tile at a time with a running softmax, so that memory grows with the length."""

from collections.abc import Iterator

import numpy as np

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.masks import Mask
from causalcheck.specs.dtypes import DTYPES, Array, carrier

# One head's tile of float32 logits is then 512 KB, and stays in the processor's cache between passes.
TILE_QUERIES = 128
TILE_KEYS = 1024


@attention(framework="numpy", dtypes=list(DTYPES), align="bottom_right", gqa=True)
def blockwise(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    window: int | None = None,
    key_mask: Array | None = None,
    segment_ids: Array | None = None,
    softcap: float | None = None,
    bias: Array | None = None,
) -> Array:
    """Computes in float32 or wider and rounds once. A row with no visible key is zeros."""
    (batch, heads, q_len, size), (kv_heads, kv_len) = q.shape, k.shape[1:3]
    wide = carrier(str(q.dtype))
    mask = Mask(window, key_mask, segment_ids, offset=kv_len - q_len)
    grouped = (kv_heads, heads // kv_heads, q_len, -1)
    queries = q.astype(wide, copy=False).reshape(batch, *grouped) * float(
        size**-0.5 if scale is None else scale
    )
    keys = k.astype(wide, copy=False)[:, :, None].swapaxes(-1, -2)
    values = v.astype(wide, copy=False)[:, :, None]
    if bias is not None:
        bias = bias.reshape(len(bias), *grouped)

    output = np.zeros(queries.shape, wide)
    for first in range(0, q_len, TILE_QUERIES):
        rows = slice(first, min(first + TILE_QUERIES, q_len))
        mixed = output[..., rows, :]
        # A finite start keeps a row that has met only −∞ so far clear of ∞ − ∞.
        peak = np.full((*mixed.shape[:-1], 1), np.finfo(wide).min)
        total = np.zeros_like(peak)
        for columns, visible in _tiles(mask, rows):
            logits = queries[..., rows, :] @ keys[..., columns]
            if softcap is not None:
                logits = softcap * np.tanh(logits / softcap)
            if bias is not None:
                logits += bias[..., rows, columns].astype(wide, copy=False)
            if visible is not None:
                np.copyto(logits, -np.inf, where=~visible[:, :, None])
            before, peak = peak, np.maximum(peak, logits.max(-1, keepdims=True))
            weights = np.exp(np.subtract(logits, peak, out=logits), out=logits)
            decay = np.exp(before - peak)
            total = total * decay + weights.sum(-1, keepdims=True)
            mixed *= decay
            mixed += weights @ values[..., columns, :]
        mixed /= np.where(total == 0, 1, total)
    return output.reshape(q.shape).astype(q.dtype, copy=False)


def _tiles(mask: Mask, rows: slice) -> Iterator[tuple[slice, Array | None]]:
    """The runs of keys of which these queries see any, each with its mask unless all of it is visible."""
    first, last = rows.start + mask.offset, rows.stop - 1 + mask.offset
    reach = last + 1 if mask.window is None else mask.window
    oldest = max(0, first - reach + 1)
    # From the diagonal backwards, so that one tile holds all of the triangle.
    for stop in range(last + 1, oldest, -TILE_KEYS):
        start = max(oldest, stop - TILE_KEYS)
        if mask.banded and stop - 1 <= first and start > last - reach:
            yield slice(start, stop), None
        elif (visible := mask.tile(range(rows.start, rows.stop), range(start, stop))).any():
            yield slice(start, stop), visible
