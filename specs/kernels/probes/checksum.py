"""Checks every cell of a mask in one call.

Keys with tied logits weigh the same. If key j has the value R[j+1] − R[j], for random bits R, the sum over
any run of keys telescopes to small integers that every dtype holds, and one wrong key changes it by about 1.
"""

from dataclasses import dataclass

import numpy as np

from causalcheck.specs.dtypes import Array, epsilon, rounded
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.inputs import bits, crafted_inputs
from causalcheck.specs.kernels.kernel import Arrays, Kernel
from causalcheck.specs.kernels.probes import weights
from causalcheck.specs.kernels.reference import per_query_head
from causalcheck.specs.kernels.rounding import mean_square, rms
from causalcheck.specs.kernels.visibility import Visibility, visibility

# With this many random columns, no two of 131,072 keys have like values and none is near zero.
COLUMNS = 63

# One wrong key leaves a residual of about 0.7. Rounding leaves under 0.05.
WRONG = 0.25

# A smaller residual is still followed up if the dtype does not explain it, as a leak may be faint.
FAINT_ROUNDINGS = 32
FAINTEST = 2.0**-10

# A kernel that rounds the sink's logit scales all other weights alike, by no more than this.
SCALE_RANGE = (0.7, 1.4)

# A power of two, so that the sink's logit is as exact as its k.
QUERY = 4.0


@dataclass(frozen=True)
class Checksum:
    """One reading. Rows are `[batch, heads, query]`."""

    arrays: Arrays
    sink: Array
    """The key of each batch row that has the raised logit."""
    code: Array
    """The values, `[batch, kv_heads, key, column]`."""
    residual: Array
    """What each row holds beyond the sum of its visible keys' values."""
    total: Array
    """The sum of each row's weights."""
    error: Array
    """The residual's size, beyond what a sum that does not telescope explains. NaN if not finite."""


def sink_height(case: Case) -> float:
    """As high as leaves the other keys a weight that the dtype holds."""
    return 12.0 if case.dtype == "float16" else 20.0


def faint_limit(case: Case) -> float:
    return min(max(FAINT_ROUNDINGS * epsilon(case.dtype), FAINTEST), WRONG / 2)


def tied_inputs(case: Case, sink: Array, height: float) -> Arrays:
    """Inputs on which every logit is 0, but for one key of each batch row, which has about `height`."""
    # No q or k is all zeros, which a kernel that divides by their size could not take.
    k = np.ones((case.batch, 1, case.kv_len, 1)) * [0, 1][: case.head_dim]
    k[np.arange(case.batch), 0, sink, 0] = rounded(height / case.logit_scale / QUERY, case.dtype)
    return crafted_inputs(case, np.full(1, QUERY), k, np.zeros(1))


def read(kernel: Kernel, case: Case, height: float) -> Checksum:
    """The checksum of a softmax kernel, with the first real key raised by `height`.

    Such a sink changes no sum here, and exposes kernels that skip tiles whose scores are low.
    """
    mask = visibility(kernel, case)
    sink = mask.real.argmax(-1)
    arrays = tied_inputs(case, sink, height)
    is_sink = np.arange(case.kv_len) == sink[:, None]
    code = telescoping(case, "checksum", mask.real & ~is_sink, case.kv_heads, COLUMNS)
    code[np.arange(case.batch), :, sink] = 0

    logit = QUERY * float(arrays.k[0, 0, sink[0], 0]) * case.logit_scale
    logit = case.softcap * np.tanh(logit / case.softcap) if case.softcap else logit
    sees_sink = mask.sum_visible(is_sink[:, None, :, None].astype(np.float32))
    denominator = mask.count[:, None, :, None] + sees_sink * np.float32(np.expm1(logit))

    columns = np.ones((*code.shape[:3], 1 + COLUMNS), np.float32)
    np.multiply(code, weights.VALUE, out=columns[..., 1:])
    output = weights.read(kernel, case, arrays, columns)
    want = per_query_head(case, mask.sum_visible(code))
    with np.errstate(invalid="ignore", over="ignore"):
        got = output[..., 1:] * (denominator / weights.VALUE)
        residual = got - np.clip(_fitted_scale(got, want), *SCALE_RANGE) * want
        return Checksum(arrays, sink, code, residual, output[..., 0], _error(case, mask, residual, want))


def error_without_softmax(kernel: Kernel, case: Case) -> Array:
    """Each row's residual, for any scale of its weights.

    A kernel may weigh equal keys unequally, so a large one is no evidence of a fault.
    """
    mask = visibility(kernel, case)
    code = telescoping(case, "checksum", mask.real, case.kv_heads, COLUMNS)
    want = per_query_head(case, mask.sum_visible(code))
    errors = []
    # Rotary embeddings tie only zeros, and a feature map such as ReLU gives zeros no weight.
    for level in (0.0, 0.25):
        tied = np.full(case.head_dim, level)
        got = weights.read(kernel, case, crafted_inputs(case, tied, tied, np.zeros(1)), code)
        with np.errstate(all="ignore"):
            errors.append(_error(case, mask, got / _fitted_scale(got, want) - want, want))
        if (errors[-1] <= faint_limit(case)).all():
            break
    return max(errors, key=lambda error: (error <= faint_limit(case)).sum())


def telescoping(case: Case, name: str, chained: Array, heads: int, columns: int, *, step: int = 1) -> Array:
    """Values in −1, 0, 1 whose sum over any run of `chained` tokens stays small. Other tokens get ±1.

    `chained` is `[batch, token]`. With `step=2`, the odd and the even ones also telescope apart.
    """
    batch, tokens = chained.shape
    draws = bits(case, name, (batch, heads, tokens + step, columns))
    code = (draws[:, :, step:] - draws[:, :, :-step]).astype(np.float32)
    for row in np.flatnonzero(~chained.all(-1)):
        links = np.flatnonzero(chained[row])
        code[row][:, links] = code[row][:, : len(links)].copy()
        code[row][:, ~chained[row]] = 2 * draws[row][:, step + len(links) :] - 1
    return code


def _fitted_scale(got: Array, want: Array) -> Array:
    overlap = np.einsum("...i,...i->...", got, want) / want.shape[-1]
    return (overlap / np.maximum(mean_square(want), 1 / COLUMNS))[..., None]


def _error(case: Case, mask: Visibility, residual: Array, want: Array) -> Array:
    size = rms(residual)
    if not mask.contiguous:
        size -= epsilon(case.dtype) / 2 * rms(want)
    return np.where(mask.judged[:, None], size, 0)
