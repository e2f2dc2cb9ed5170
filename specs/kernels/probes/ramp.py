"""Finds a hidden key that counts in a denominator or a row maximum, where values cannot show it.

Logits rise by about 1 with each key, and each query's last visible key lies at −16. Any later key, and any
tail that a kernel pads with zeros, then takes over the row. The logits are built from the digits of the
positions, so that they are exact in every dtype and need no n×n array.
"""

from dataclasses import dataclass
from math import ceil, floor, log2

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.inputs import bits, crafted_inputs
from causalcheck.specs.kernels.kernel import Arrays, Kernel
from causalcheck.specs.kernels.probes.fill import reach
from causalcheck.specs.kernels.reference import per_query_head
from causalcheck.specs.kernels.visibility import Visibility, visibility

TOP_LOGIT = -16

# The nearest hidden key takes 0.39 of the row or more. Logits rounded to bfloat16 move it by about 0.06.
WRONG = 0.125

# Columns of random signs, which show that each visible key has its own logit.
SIGNS = 7

# Keys further back than this have under 1e-4 of the weight, at the gentlest slope that reads signs.
DEPTH = 40
GENTLEST = 0.25

# Bfloat16 holds whole numbers of up to 8 bits.
WIDEST_DIGIT = 8


@dataclass(frozen=True)
class Ramp:
    """One reading. Rows are `[batch, heads, query]`."""

    arrays: Arrays
    output: Array
    error: Array
    """The largest difference from the right output. NaN if the output is not finite."""

    @property
    def total(self) -> Array:
        """The sum of each row's weights."""
        return self.output[..., 0]


def directions(case: Case, mask: Visibility) -> tuple[int, ...]:
    """Which ramps this case needs: 1 for hidden keys after the visible ones, −1 for those before."""
    if _digit_width(case) > WIDEST_DIGIT:
        return ()
    return (1, -1) if (mask.judged & (mask.start > 0)).any() else (1,)


def read(kernel: Kernel, case: Case, direction: int) -> Ramp:
    mask = visibility(kernel, case)
    # Padding is left out of the ranks and has K = 0, like a padded tail.
    passed = np.pad(mask.real.cumsum(-1), ((0, 0), (1, 0)))
    rank = passed[:, :-1] if direction == 1 else passed[:, -1:] - passed[:, 1:]
    rows = np.arange(case.batch)[:, None]
    top = passed[rows, mask.stop] - 1 if direction == 1 else passed[:, -1:] - passed[rows, mask.start] - 1
    top = np.maximum(top, 0)

    gain = 2.0 ** floor(log2(min(1, reach(case) / (case.kv_len - TOP_LOGIT)) / case.logit_scale))
    slope = gain * case.logit_scale
    q, k = _factors(case, top, rank, gain)
    exact = mask.contiguous and not case.softcap and _digit_width(case) == 1 and slope >= GENTLEST
    v = np.ones(
        (case.batch, case.kv_heads, case.kv_len, min(1 + SIGNS, case.head_dim) if exact else 1), np.float32
    )
    v[..., 1:] -= 2 * bits(case, "ramp", v[..., 1:].shape)

    arrays = crafted_inputs(case, q[:, None], (k * mask.real[..., None])[:, None], v)
    output = kernel.forward(case, arrays)[..., : v.shape[-1]]
    want = per_query_head(case, _expected(mask, v, top, slope, direction)) if exact else 1
    return Ramp(arrays, output, np.where(mask.judged[:, None], np.abs(output - want).max(-1), 0))


def _digit_width(case: Case) -> int:
    """Bits per digit. Each digit takes two columns of the head, and the offset takes one."""
    digits = (case.head_dim - 1) // 2
    return ceil(case.kv_len.bit_length() / digits) if digits else WIDEST_DIGIT + 1


def _factors(case: Case, top: Array, rank: Array, gain: float) -> tuple[Array, Array]:
    """Leading columns of q and k for which q·k is `gain · (rank − top)` and the offset."""
    width = _digit_width(case)
    places = np.arange(0, case.kv_len.bit_length(), width)
    # Each place value is split between q and k, so that neither overflows float16.
    low, high = 2.0 ** (places // 2), 2.0 ** (places - places // 2)
    offset = -(2.0 ** round(log2(-TOP_LOGIT / case.logit_scale)))

    q, k = (np.empty((*index.shape, 2 * len(places) + 1), np.float32) for index in (top, rank))
    q_digits, k_digits = (index[..., None] >> places & (1 << width) - 1 for index in (top, rank))
    q[..., 0:-1:2], k[..., 0:-1:2] = gain * low, k_digits * high
    q[..., 1:-1:2], k[..., 1:-1:2] = -gain * low * q_digits, high
    q[..., -1], k[..., -1] = offset / 4, 4
    return q, k


def _expected(mask: Visibility, v: Array, top: Array, slope: float, direction: int) -> Array:
    """Each row's values, averaged with weights that decay from its top key to its last visible one."""
    decay = np.float32(np.exp(-slope))
    want = np.empty((*v.shape[:2], *top.shape[1:], v.shape[3]), np.float32)
    for batch, real in enumerate(mask.real):
        # Doubling the reach of each partial sum takes log(DEPTH) passes, not DEPTH.
        sums = v[batch][:, real][:, ::direction].copy()
        for shift in 2 ** np.arange(DEPTH.bit_length()):
            sums[:, shift:] += decay ** int(shift) * sums[:, :-shift]
        sums = np.concatenate([np.zeros_like(sums[:, :1]), sums], axis=1)
        count = mask.count[batch].astype(int)
        beyond = (decay ** mask.count[batch])[:, None] * sums[:, np.maximum(top[batch] + 1 - count, 0)]
        want[batch] = sums[:, top[batch] + 1] - beyond
    with np.errstate(invalid="ignore"):
        return want / want[..., :1]
