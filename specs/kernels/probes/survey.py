"""Everything that the exact probes find in one case, read once for all clauses.

A probe only raises a suspicion. A key is called seen or missed once its own weight has been read, which no
rounding can turn from zero to non-zero. What a probe sees and no key explains is a fault of arithmetic.
"""

from dataclasses import dataclass, replace

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.memo import shared
from causalcheck.specs.kernels.probes import cells, checksum, ramp, weights
from causalcheck.specs.kernels.probes.cells import WrongCell
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wording import NO_WRONG_KEY, first_row, not_finite, share_of_rows
from causalcheck.specs.result import Finding


@dataclass(frozen=True)
class Survey:
    wrong: WrongCell | None = None
    """The first cell of the mask that is shown to be wrong."""
    inexact: Finding | None = None
    """A wrong output that no wrong cell explains."""
    totals: tuple[tuple[str, Array], ...] = ()
    """Each probe's logits in words, and the row sums that it read."""


@shared
def survey(kernel: Kernel, case: Case) -> Survey:
    if weights.readable(case) and (wrong := cells.in_matrix(kernel, case)):
        return Survey(wrong)
    found = _checksums(kernel, case)
    for direction in ramp.directions(case, visibility(kernel, case)):
        if found.wrong:
            break
        reading = ramp.read(kernel, case, direction)
        logits = f"logits that {'rise to' if direction == 1 else 'fall from'} about −16"
        found = Survey(
            cells.in_ramp(kernel, case, reading),
            found.inexact or _inexact(case, reading.error, ramp.WRONG, logits),
            (*found.totals, (logits, reading.total.copy())),
        )
    return replace(found, inexact=None) if found.wrong else found


def _checksums(kernel: Kernel, case: Case) -> Survey:
    """The checksum with a sink, and without one where the sink may have drowned what is wrong."""
    found = Survey()
    for height, logits in (
        (checksum.sink_height(case), "one logit far above the rest"),
        (0.0, "equal logits"),
    ):
        reading = checksum.read(kernel, case, height)
        judged = visibility(kernel, case).judged[:, None]
        error = np.maximum(reading.error, np.where(judged & ~(reading.total > 0.5), 1, 0))
        found = replace(found, totals=(*found.totals, (logits, reading.total.copy())))
        if (error <= checksum.faint_limit(case)).all():
            break
        if wrong := cells.in_checksum(kernel, case, reading, error):
            return replace(found, wrong=wrong)
        found = replace(found, inexact=found.inexact or _inexact(case, error, checksum.WRONG, logits))
    return found


def _inexact(case: Case, error: Array, limit: float, logits: str) -> Finding | None:
    wrong = ~(error <= limit)
    if not (row := first_row(wrong)):
        return None
    if not np.isfinite(error[row]):
        return not_finite(case, row, logits)
    seen = f"{row.name(case)} is off by {error[row]:.2g} of one key's value with {logits}"
    return row.finding("precision", f"{seen} ({share_of_rows(wrong)}). {NO_WRONG_KEY}")
