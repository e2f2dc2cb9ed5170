"""The inputs that a case stands for."""

import zlib
from functools import lru_cache
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from causalcheck.specs.dtypes import Array, carrier, rounded
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.kernel import Arrays

# Random values are cut from one pool, which is far cheaper than drawing them. Its size is a prime,
# so an array that wraps around it repeats no row.
POOL = 262_147

# The share of each batch row that is padded. The rows differ, and one has no padding.
PADDED_SHARES = (0.3, 0.55, 0.0)
HOLE_SHARE = 0.25

# With more segments than this, one starts with a tile. With fewer, they are left to cross every tile's edge.
FEW_SEGMENTS = 3

# Multiplies successive queries, so that one call has both flat and sharply peaked rows.
QUERY_GAINS = (1, 1, 4, 1, 1, 16, 1, 2)


def q_shape(case: Case) -> tuple[int, int, int, int]:
    return case.batch, case.heads, case.q_len, case.head_dim


def kv_shape(case: Case) -> tuple[int, int, int, int]:
    return case.batch, case.kv_heads, case.kv_len, case.head_dim


def normal(case: Case, name: str, shape: tuple[int, ...]) -> Array:
    """Standard normal values that the case's dtype holds. Each name gives others. Read-only."""
    pool, size = _pool(case.seed, case.dtype), prod(shape)
    start = zlib.crc32(f"{name} {shape}".encode()) % POOL
    if size <= POOL:
        return pool[start : start + size].reshape(shape)
    return np.resize(pool[start : start + POOL], shape)


def bits(case: Case, name: str, shape: tuple[int, ...]) -> Array:
    """Random zeros and ones, as int8. Each name gives others."""
    size = prod(shape)
    source = np.random.PCG64([case.seed, zlib.crc32(name.encode()), size])
    return (
        np.unpackbits(source.random_raw(size // 64 + 1).view(np.uint8), count=size)
        .view(np.int8)
        .reshape(shape)
    )


def chooser(case: Case) -> np.random.Generator:
    """Picks positions. It ignores the seed, so that a baseline made with one seed holds under another."""
    return np.random.default_rng(zlib.crc32(case.label.encode()))


def random_inputs(case: Case, *, sharpest: int = max(QUERY_GAINS)) -> Arrays:
    """Random q, k, v and bias, with the case's masks. Logits have a spread of 1 to `sharpest` by row."""
    gains = np.minimum(QUERY_GAINS, sharpest).astype(np.float32)[np.arange(case.q_len) % len(QUERY_GAINS)]
    q = normal(case, "q", q_shape(case)) * gains[:, None]
    k, v = (normal(case, name, kv_shape(case)) for name in "kv")
    return Arrays(q, k, v, *masks(case), _random_bias(case) if case.bias else None)


def crafted_inputs(case: Case, q: Array, k: Array, v: Array) -> Arrays:
    """The given leading columns of q, k and v, broadcast and filled up with zeros. Any bias is zero."""
    bias = np.broadcast_to(np.zeros((), carrier(case.dtype)), bias_shape(case)) if case.bias else None
    keys = kv_shape(case)
    return Arrays(
        widen(case, q, q_shape(case)), widen(case, k, keys), widen(case, v, keys), *masks(case), bias
    )


def widen(case: Case, columns: Array, shape: tuple[int, ...]) -> Array:
    """An array of this shape that starts with these columns and is zero in the rest."""
    array = np.zeros(shape, carrier(case.dtype))
    array[..., : columns.shape[-1]] = columns
    return array


def bias_shape(case: Case) -> tuple[int, int, int, int]:
    return 1 if case.bias == "shared" else case.batch, case.heads, case.q_len, case.kv_len


@lru_cache(maxsize=512)
def masks(case: Case) -> tuple[Array | None, Array | None]:
    """The case's `key_mask` and `segment_ids`."""
    if not (case.padding or case.segments):
        return None, None
    rng = np.random.default_rng(case.kv_len)
    starts = np.zeros((case.batch, case.kv_len), bool)
    for row in starts:
        edges = 1 + rng.permutation(case.kv_len - 1)
        if (case.segments or 0) > FEW_SEGMENTS:
            edges = edges[np.argsort(edges != _tile_edge(2 * case.kv_len // 3), kind="stable")]
        row[edges[: (case.segments or 1) - 1]] = True
    return _key_mask(case, rng, starts), starts.cumsum(-1) if case.segments else None


def _key_mask(case: Case, rng: np.random.Generator, segment_starts: Array) -> Array | None:
    if case.padding is None:
        return None
    n = case.kv_len
    keys = np.arange(n)
    if case.padding == "holes":
        real = rng.random((case.batch, n)) >= HOLE_SHARE
        # One gap is wide enough to swallow whole tiles, where no window could then run empty.
        real[0, n // 2 : n // 2 + (1 if case.window else 1 + n // 6)] = False
        return real | segment_starts | (keys == 0) | (keys == n - 1)
    shares = np.resize(PADDED_SHARES, (case.batch, 1)) * (case.padding != "empty")
    padded = np.minimum(np.ceil(shares * n), n - 1).astype(int)
    edges = n - padded if case.padding == "right" else padded
    if case.batch > 1:
        # The second row's real keys start or end with a tile.
        edges[1] = _tile_edge(edges[1, 0])
    return keys < edges if case.padding == "right" else keys >= edges


def _tile_edge(limit: int) -> int:
    """The largest power of two up to `limit`, where a tile of any smaller size starts. 0 for 0."""
    return 1 << int(limit).bit_length() >> 1


def _random_bias(case: Case) -> Array:
    # Overlapping windows of one short vector, so that the cost does not grow with q_len × kv_len.
    shape, steps = bias_shape(case), (211, 101, 3, 1)
    values = normal(case, "bias", (sum(size * step for size, step in zip(shape, steps, strict=True)),))
    return as_strided(values, shape, [step * values.itemsize for step in steps], writeable=False)


@lru_cache(maxsize=8)
def _pool(seed: int, dtype: str) -> Array:
    values = rounded(np.random.default_rng(seed).standard_normal(POOL, carrier(dtype)), dtype)
    pool = np.concatenate([values, values])
    pool.flags.writeable = False
    return pool
