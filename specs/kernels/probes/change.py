"""Tells whether rows of an output have changed by more than rounding."""

from typing import NamedTuple

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.inputs import random_inputs
from causalcheck.specs.kernels.kernel import Arrays, Kernel
from causalcheck.specs.kernels.memo import shared
from causalcheck.specs.kernels.reference import Reference
from causalcheck.specs.kernels.rounding import excess, rms
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wording import Row, first_row

# At most this many queries, those that moved most, are weighed against the reference's noise.
WEIGHED_QUERIES = 128

# With no reference to say more, a row's noise is taken as this many roundings of a typical row.
UNKNOWN_NOISE = 4


class Change(NamedTuple):
    row: Row
    size: float

    @property
    def words(self) -> str:
        return f"changes by {self.size:.3g}" if np.isfinite(self.size) else "turns to NaN or infinity"


def ordinary_inputs(kernel: Kernel, case: Case) -> Arrays:
    """Random inputs. Only a softmax is sure to stay finite on sharply peaked rows."""
    return random_inputs(case) if kernel.declaration.softmax else random_inputs(case, sharpest=1)


@shared
def ordinary_output(kernel: Kernel, case: Case) -> Array:
    return kernel.forward(case, ordinary_inputs(kernel, case))


def identical(before: Array, after: Array, rows: Array) -> bool:
    """Whether these `[batch, heads, query]` rows are exactly equal. NaN is not, nor an output all of ∞."""
    return bool(np.isfinite(before).any()) and not ((before != after).any(-1) & rows).any()


def beyond_rounding(
    kernel: Kernel, case: Case, arrays: Arrays, before: Array, after: Array, rows: Array
) -> Change | None:
    """The first of `rows` on which two outputs for `arrays` differ by more than rounding explains."""
    if identical(before, after, rows):
        return None
    rows = np.broadcast_to(rows, before.shape[:3])
    if row := first_row(rows & ~np.isfinite(before).all(-1)):
        raise SubjectError(f"returned NaN or infinity for {row.name(case)} on finite random inputs")
    with np.errstate(invalid="ignore", over="ignore"):
        moved = np.where(rows, np.nan_to_num(np.abs(after - before).max(-1), nan=np.inf, posinf=np.inf), 0)
    queries = np.sort(np.argsort(-moved.max((0, 1)), kind="stable")[:WEIGHED_QUERIES])
    if kernel.declaration.softmax:
        noise = Reference(case, arrays, visibility(kernel, case), queries).output_noise
    else:
        sizes = rms(np.where(rows[..., None], before, 0).astype(np.float64))
        noise = UNKNOWN_NOISE * (sizes[:, :, queries] + np.median(sizes[rows]))
    wrong = np.zeros(rows.shape, bool)
    # Each of the two outputs has its own rounding.
    errors = excess(
        after[:, :, queries], before[:, :, queries], 2**0.5 * noise, rows[:, :, queries], case.dtype
    )
    wrong[:, :, queries] = errors > 1
    return Change(row, float(moved[row])) if (row := first_row(wrong)) else None


def caused(
    kernel: Kernel, case: Case, arrays: Arrays, before: Array, after: Array, rows: Array
) -> Change | None:
    """A change that other inputs caused. Raises if the kernel differs as much from itself."""
    if not (change := beyond_rounding(kernel, case, arrays, before, after, rows)):
        return None
    if noise := beyond_rounding(kernel, case, arrays, before, kernel.forward(case, arrays), rows):
        raise unrepeatable(case, noise)
    return change


def unrepeatable(case: Case, noise: Change) -> SubjectError:
    return SubjectError(
        f"is not repeatable: on the same inputs, {noise.row.name(case)} {noise.words}, which is more than "
        "rounding. Turn off dropout, and keep no state between calls"
    )
