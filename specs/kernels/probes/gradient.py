"""Checks every cell of a backward pass's mask in one call.

q and k use disjoint columns, so every logit is 0. The cotangent cancels each row's 1/count, and q, k and the
cotangent telescope as in the forward checksum. Each cell then adds a known small vector to dq, dk and dv.
"""

from dataclasses import dataclass
from math import ceil, log2

import numpy as np

from causalcheck.specs.dtypes import Array, epsilon, rounded
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.inputs import crafted_inputs, q_shape, widen
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.probes.checksum import WRONG, telescoping
from causalcheck.specs.kernels.reference import per_kv_head, per_query_head
from causalcheck.specs.kernels.rounding import rms
from causalcheck.specs.kernels.visibility import visibility

# Two columns carry the signs, and q and k need one each.
SMALLEST_HEAD = 4

# Of this many ternary columns, a wrong cell leaves enough non-zero to pass the limit.
COLUMNS = 32

# A query with one key has no gradient to its logits, nor would it with a second key of the same sign.
# This much more on its own key gives it one.
LONE_KEY = 4

# The cotangent is scaled down to this, so that its products stay finite in float16.
LARGEST_COTANGENT = 8192


@dataclass(frozen=True)
class Residual:
    """What one gradient holds beyond the right answer, as `[batch, heads, token, column]`."""

    name: str
    values: Array
    limit: Array
    terms: Array
    """What each token on the other side of a cell adds to this gradient, up to a factor."""

    @property
    def wrong(self) -> Array:
        return ~(rms(self.values) <= self.limit)


def read(kernel: Kernel, case: Case) -> list[Residual]:
    """The residuals of dv, dq and dk. A small head takes several calls."""
    half = min(case.head_dim // 2, COLUMNS)
    rounds = [_round(kernel, case, half, str(index)) for index in range(ceil(COLUMNS / half / 1.5))]
    residuals = []
    for name, parts in zip(("dv", "dq", "dk"), zip(*rounds, strict=True), strict=True):
        got, want, terms = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        # Sums over a scattered pattern do not telescope, and so are rounded at a larger size.
        limit = WRONG + 2 * epsilon(case.dtype) * rms(want)
        with np.errstate(invalid="ignore"):
            residuals.append(Residual(name, got - want, limit, terms))
    return residuals


def _round(kernel: Kernel, case: Case, half: int, draw: str) -> list[tuple[Array, Array, Array]]:
    """For dv, dq and dk: what the kernel gave, what is right, and each token's term."""
    mask = visibility(kernel, case)
    judged, count = mask.judged[:, None, :, None], np.maximum(mask.count, 1)[:, None, :, None]
    lone = judged & (count == 1)
    sign = (1 - 2 * (mask.real.cumsum(-1) % 2)).astype(np.float32)[:, None, :, None]

    q = telescoping(case, "q" + draw, mask.judged, case.heads, half)
    k = sign * telescoping(case, "k" + draw, mask.real, case.kv_heads, half, step=2)
    marks = telescoping(case, "marks" + draw, mask.judged, case.heads, min(2 * half - 2, COLUMNS))
    v = np.concatenate([sign, LONE_KEY * np.minimum(mask.sum_viewers(lone.astype(np.float32)), 1)], axis=-1)

    shrink = 2.0 ** -max(0, ceil(log2(count.max() / LARGEST_COTANGENT)))
    size = rounded(count * shrink, case.dtype).astype(np.float32) * judged
    cotangent = np.concatenate(
        [np.ones_like(marks[..., :1]), np.zeros_like(marks[..., :1]) + lone, marks], -1
    )
    arrays = crafted_inputs(case, q, np.concatenate([np.zeros_like(k), k], axis=-1), v)
    dq, dk, dv = kernel.vjp(case, arrays, widen(case, cotangent * size, q_shape(case)))

    # The gradient to the logit of cell (i, j) is share[i] · (sign[j] − mean[i]).
    share = size / shrink / count
    mean = mask.sum_visible(sign) / count
    key_sums = per_query_head(case, mask.sum_visible(np.concatenate([sign * k, k], axis=-1)))
    query_sums = mask.sum_viewers(share * np.concatenate([q, mean * q, marks], axis=-1))
    query_sums = per_kv_head(case, query_sums)
    unit = shrink * case.logit_scale
    return [
        (dv[..., 2 : cotangent.shape[-1]] / shrink, query_sums[..., 2 * half :], marks),
        (dq[..., half : 2 * half] / unit, share * (key_sums[..., :half] - mean * key_sums[..., half:]), k),
        (dk[..., :half] / unit, sign * query_sums[..., :half] - query_sums[..., half : 2 * half], q),
    ]
