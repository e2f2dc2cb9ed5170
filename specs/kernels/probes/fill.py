"""Pits a mask against extreme logits.

Each probed query gets a column of its own, in which its visible keys lie at one logit and its hidden keys at
another. The hidden keys have the value 1 there and the visible ones 0, so the output must be exactly 0.
"""

from dataclasses import replace
from math import floor, log2

import numpy as np

from causalcheck.specs.dtypes import Array, epsilon, rounded
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.inputs import bias_shape, chooser, crafted_inputs
from causalcheck.specs.kernels.kernel import Arrays, Kernel
from causalcheck.specs.kernels.visibility import visibility

# The mask must hold for scaled logits up to this size. Models in training have passed 1e4.
REACH = 1e5
FLOAT16_REACH = 1.2e4

# An unscaled q·k up to this size is finite in float16, with room to round.
FLOAT16_PRODUCT = 6e4

MOST_QUERIES = 63


def reach(case: Case) -> float:
    """The largest logit at which the mask must hold."""
    return min(FLOAT16_REACH, FLOAT16_PRODUCT * case.logit_scale) if case.dtype == "float16" else REACH


def factors(case: Case, logit: float) -> tuple[float, float]:
    """A q and a k of like size, held by the dtype, whose logit is as near to this one as does not pass it."""
    product = logit / case.logit_scale
    q = 2.0 ** floor(log2(product) / 2)
    return q, float(rounded(product / q * (1 - epsilon(case.dtype)), case.dtype))


def probed_queries(kernel: Kernel, case: Case) -> Array:
    """One query for each column: the first and last ones, some at tile edges, and a sample of the rest."""
    mask, room = visibility(kernel, case), min(max(case.head_dim - 1, 1), MOST_QUERIES)
    queries = chooser(case).permutation(np.flatnonzero(mask.judged.any(0)))
    wanted = np.r_[queries.min(), queries.max() - 1, queries.max(), mask.before_tile_edges(room // 4)]
    return np.sort(queries[np.argsort(~np.isin(queries, wanted), kind="stable")[:room]])


def inputs(kernel: Kernel, case: Case, queries: Array, visible_sign: int, *, by_bias: bool = False) -> Arrays:
    """Hidden keys lie at the top of the range. Visible keys lie at its bottom, or with them at the top.

    If the head has a column to spare, V is 1 there on every key.
    """
    hidden = ~visibility(kernel, case).cells(queries)
    signs = np.where(hidden, np.float32(1), np.float32(visible_sign))
    a, b = factors(case, reach(case))
    q = np.zeros((case.q_len, len(queries)), np.float32)
    q[queries, np.arange(len(queries))] = 0 if by_bias else a
    v = np.concatenate([hidden, np.ones_like(hidden[:, :1])], axis=1)[:, : case.head_dim]
    arrays = crafted_inputs(case, q, b * signs.mT[:, None], v.mT[:, None])
    if not by_bias:
        return arrays
    bias = np.zeros(bias_shape(case), arrays.q.dtype)
    bias[:, :, queries] = rounded(a * b * case.logit_scale, case.dtype) * signs[: len(bias), None]
    return replace(arrays, bias=bias)


def read(
    kernel: Kernel, case: Case, queries: Array, visible_sign: int, *, by_bias: bool
) -> tuple[Array, Array]:
    """Each probed query's weight on hidden keys, and on all keys, as `[batch, heads, probed query]`."""
    output = kernel.forward(case, inputs(kernel, case, queries, visible_sign, by_bias=by_bias))[:, :, queries]
    judged, columns = visibility(kernel, case).judged[:, None, queries], np.arange(len(queries))
    total = output[..., len(queries)] if case.head_dim > 1 else np.ones(output.shape[:3])
    return np.where(judged, output[:, :, columns, columns], 0), np.where(judged, total, 1)
