"""The clauses on which keys a query weighs, and by how much in all."""

from dataclasses import replace

import numpy as np

from causalcheck.specs.clause import clause
from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.clauses.scope import NEEDS_SOFTMAX, cheap_or_plain, has_rows, uses_softmax
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.probes import cells, checksum, fill, sweep, weights
from causalcheck.specs.kernels.probes.survey import survey
from causalcheck.specs.kernels.rounding import rounding
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wording import NO_WRONG_KEY, Row, first_row, not_finite, share_of_rows
from causalcheck.specs.result import Finding

# A sum is rounded in the weights, the denominator and the output. A kernel that keeps a log-sum-exp also
# errs by one rounding for each unit of it.
SUM_ROUNDINGS = 6

# The largest logits of the probes and of the flat random inputs, taken in base 2.
PROBE_LOGIT = 32.0
RANDOM_LOGIT = 12.0

# Adding n equal float32 numbers in turn errs by up to about n/4 roundings.
DRIFT_PER_KEY = 2.0**-26

# Within float16's subnormal range, each weight is off by up to this much.
FLOAT16_STEP = 2.0**-25

# At the edge of the mask's range, rounding moves a row's sum a long way, but not down to this.
VANISHED = 1e-3


@clause("future-weight-zero", applies=has_rows)
def future_weight_zero(kernel: Kernel, case: Case) -> Finding | None:
    """Every hidden key has weight exactly 0."""
    if unreadable := _weights_not_finite(kernel, case):
        return unreadable
    if weights.readable(case):
        wrong = cells.leak_among(kernel, case, weights.matrix(kernel, case), slice(None))
    elif kernel.declaration.softmax:
        wrong = survey(kernel, case).wrong
    else:
        wrong = sweep.first_leak(kernel, case)
    if not (wrong and wrong.leak and wrong.weight):
        return None
    return wrong.finding(case, visibility(kernel, case), weighed=True)


def _weights_not_finite(kernel: Kernel, case: Case) -> Finding | None:
    """NaN hides the weights, and must not pass. In a long case it may be a mere fault of precision."""
    if not weights.readable(case):
        return None
    finite = np.isfinite(weights.matrix(kernel, case)).all(-1)
    row = first_row(visibility(kernel, case).judged[:, None] & ~finite)
    return not_finite(case, row, "random logits") if row else None


@clause("rows-sum-to-one", applies=uses_softmax, needs=NEEDS_SOFTMAX)
def rows_sum_to_one(kernel: Kernel, case: Case) -> Finding | None:
    """Weights are non-negative and each row sums to 1."""
    found = survey(kernel, case)
    totals = [(logits, total, PROBE_LOGIT) for logits, total in found.totals]
    if weights.readable(case):
        read = weights.matrix(kernel, case)
        if row := first_row(visibility(kernel, case).judged[:, None] & (read < 0).any(-1)):
            key = int(read[row].argmin())
            return row.finding(
                "negative", f"{row.name(case)} gives key {key} weight {read[row][key]:.3g}", key=key
            )
        totals.insert(0, ("random logits", read.sum(-1, dtype=np.float64), RANDOM_LOGIT))
    elif cheap_or_plain(case) and not found.wrong:
        tied = checksum.tied_inputs(case, np.zeros(case.batch, int), 0)
        totals.insert(
            0, ("equal logits", weights.weigh(kernel, case, tied, np.ones((1, 1), bool))[..., 0], 0.0)
        )
    for logits, total, largest_logit in totals:
        if finding := _wrong_sum(kernel, case, logits, total, largest_logit):
            precision = finding.kind == "sum" and not found.wrong
            return replace(finding, seen=f"{finding.seen}. {NO_WRONG_KEY}") if precision else finding
    return None


def _wrong_sum(kernel: Kernel, case: Case, logits: str, total: Array, largest_logit: float) -> Finding | None:
    mask = visibility(kernel, case)
    count = np.maximum(mask.count, 1)[:, None]
    limit = rounding(case.dtype) * (SUM_ROUNDINGS + np.log(count) + largest_logit)
    limit += count * (FLOAT16_STEP if case.dtype == "float16" else DRIFT_PER_KEY)
    wrong = mask.judged[:, None] & ~(np.abs(total - 1) <= limit)
    if not (row := first_row(wrong)):
        return None
    if not np.isfinite(total[row]):
        return not_finite(case, row, logits)
    seen = f"the weights of {row.name(case)} sum to {total[row]:.6g} with {logits} ({share_of_rows(wrong)})"
    return row.finding("sum", seen)


@clause("mask-fill", applies=uses_softmax, needs=NEEDS_SOFTMAX)
def mask_fill(kernel: Kernel, case: Case) -> Finding | None:
    """The mask acts as −∞: it holds with scaled logits anywhere in ±1e5 (float16: ±1.2e4, and only while
    the unscaled q·k is finite)."""
    queries, reach = fill.probed_queries(kernel, case), fill.reach(case)
    trials = [(-1, False), (1, False)] if weights.readable(case) else [(-1, False)]
    for sign, by_bias in [*trials, (-1, True)] if case.bias else trials:
        leaked, total = fill.read(kernel, case, queries, sign, by_bias=by_bias)
        wrong = (leaked != 0) | (total < VANISHED)
        if not (probed := first_row(wrong)):
            continue
        row = Row(probed.batch, probed.head, int(queries[probed.query]))
        level = f"{'a bias' if by_bias else 'logits'} of {'−' * (sign < 0)}{reach:,.0f}"
        logits = f"{level} on its visible keys and {reach:,.0f} on its hidden ones"
        extent = f"{wrong.sum()} rows from query {row.query}"
        if not np.isfinite(leaked[probed]):
            return not_finite(case, row, logits)
        if leaked[probed]:
            seen = f"{row.name(case)} gives weight {leaked[probed]:.3g} to hidden keys, with {logits}"
            return row.finding("leak", seen, extent=extent)
        seen = (
            f"the weights of {row.name(case)} sum to {total[probed]:.3g} with {logits}: "
            "a hidden key, a padded tail or a finite starting maximum outweighs them"
        )
        return row.finding("vanish", seen, extent=extent)
    return None


@clause("visible-set", applies=uses_softmax, needs=NEEDS_SOFTMAX)
def visible_set(kernel: Kernel, case: Case) -> Finding | None:
    """Each query sees exactly the keys that the pattern allows: none more, none fewer."""
    wrong = survey(kernel, case).wrong
    return wrong.finding(case, visibility(kernel, case)) if wrong else _weights_not_finite(kernel, case)
