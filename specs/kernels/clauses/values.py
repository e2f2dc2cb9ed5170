"""The clauses on the values of the output."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from causalcheck.specs.clause import clause
from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import DENSE_LIMIT, Case
from causalcheck.specs.kernels.clauses.scope import NEEDS_SOFTMAX, cheap_or_plain, has_rows, uses_softmax
from causalcheck.specs.kernels.inputs import chooser
from causalcheck.specs.kernels.kernel import Arrays, Kernel
from causalcheck.specs.kernels.probes import change
from causalcheck.specs.kernels.probes.survey import survey
from causalcheck.specs.kernels.reference import Reference
from causalcheck.specs.kernels.rounding import excess, rms
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wording import NO_WRONG_KEY, Row, first_row, not_finite
from causalcheck.specs.plurals import counted
from causalcheck.specs.result import Finding

# Random inputs are compared on this many queries. The probes cover every row.
COMPARED_QUERIES = 48

# The probes leave a bias at zero, so with one, queries are compared until they have this many cells.
BIAS_CELLS = 1 << 21

# An error of up to this share of a row's size can be a narrower type's rounding.
PRECISION_SHARE = 0.25


@clause("matches-reference", applies=uses_softmax, needs=NEEDS_SOFTMAX)
def matches_reference(kernel: Kernel, case: Case) -> Finding | None:
    """Outputs agree with float64 attention, within the error that the dtype explains (float64 is held to
    float32's, as several libraries compute in that)."""
    # The probes leave a bias at zero and a softcap nearly idle, so those need random inputs at any length.
    affordable = case.length <= DENSE_LIMIT and (cheap_or_plain(case) or case.bias or case.softcap)
    return (_on_random_inputs(kernel, case) if affordable else None) or survey(kernel, case).inexact


def _on_random_inputs(kernel: Kernel, case: Case) -> Finding | None:
    mask, output = visibility(kernel, case), change.ordinary_output(kernel, case)
    if row := first_row(mask.judged[:, None] & ~np.isfinite(output).all(-1)):
        return not_finite(case, row, "random logits")
    queries, wrong = np.arange(case.q_len), survey(kernel, case).wrong
    room = max(COMPARED_QUERIES, BIAS_CELLS // (case.batch * case.heads * case.kv_len) if case.bias else 0)
    if case.q_len > room:
        sample = chooser(case).choice(queries[1:-1], room - 2, replace=False)
        # Without a row that is known to be wrong, the outcome would turn on the sample.
        queries = np.union1d(sample, [0, wrong.row.query if wrong else 0, case.q_len - 1])
    reference = Reference(case, change.ordinary_inputs(kernel, case), mask, queries)
    got, want = output[:, :, queries], reference.output
    errors = excess(got, want, reference.output_noise, mask.judged[:, None, queries], case.dtype)
    if errors.max() <= 1 or not (worst := first_row(errors == errors.max())):
        return None
    row, error = Row(worst.batch, worst.head, int(queries[worst.query])), got[worst] - want[worst]
    seen = (
        f"{row.name(case)} is off by {np.abs(error).max():.3g} on random inputs, "
        f"{errors[worst]:,.1f} times what {case.dtype} rounding explains"
    )
    if rms(error) <= PRECISION_SHARE * rms(want[worst]) and not wrong:
        return row.finding("precision", f"{seen}. {NO_WRONG_KEY}")
    return row.finding("mismatch", seen, extent=wrong.extent if wrong else "")


def can_decode(kernel: Kernel, case: Case) -> bool:
    if kernel.declaration.align != "bottom_right" or not case.square or case.segments:
        return False
    mask = visibility(kernel, case)
    looks_ahead = (mask.stop > mask.position + 1).any()
    return (
        has_rows(kernel, case) and not looks_ahead and any(not step.square for step in _steps(kernel, case))
    )


@clause(
    "cache-consistent", applies=can_decode, needs='align="bottom_right" and a pattern that allows no j > i'
)
def cache_consistent(kernel: Kernel, case: Case) -> Finding | None:
    """Decoding by one token or by chunks gives the rows of the full run."""
    arrays, full = change.ordinary_inputs(kernel, case), change.ordinary_output(kernel, case)
    judged = visibility(kernel, case).judged[:, None]
    for step in _steps(kernel, case):
        new = slice(step.kv_len - step.q_len, step.kv_len)
        decoded, rows = full.copy(), np.zeros_like(judged)
        decoded[:, :, new], rows[:, :, new] = kernel.forward(step, _prefix(arrays, new)), judged[:, :, new]
        if moved := change.caused(kernel, case, arrays, full, decoded, rows):
            how = "alone" if step.q_len == 1 else f"in a chunk of {step.q_len}"
            seen = (
                f"{moved.row.name(case)} {moved.words} when decoded {how} after {counted(new.start, 'token')}"
            )
            return moved.row.finding(
                "step" if step.q_len == 1 else "chunk", seen, extent=f"after {new.start}"
            )
    return None


def _steps(kernel: Kernel, case: Case) -> Iterator[Case]:
    """A prefill, one token, two tokens, a longer chunk and a last token: those that the kernel takes."""
    unit = kernel.declaration.len_multiple
    units = case.kv_len // unit
    edges = sorted(
        {min(edge, units) for edge in (0, units // 2, units // 2 + 1, units // 2 + 3, units - 1, units)}
    )
    steps = (
        replace(case, q_len=(stop - start) * unit, kv_len=stop * unit) for start, stop in pairwise(edges)
    )
    return filter(kernel.declaration.admits, steps)


def _prefix(arrays: Arrays, new: slice) -> Arrays:
    """The inputs of one decoding step: the new queries, and every key so far."""

    def seen(array: Array) -> Array:
        return array[:, :, : new.stop]

    return Arrays(
        arrays.q[:, :, new],
        seen(arrays.k),
        seen(arrays.v),
        key_mask=None if arrays.key_mask is None else arrays.key_mask[:, : new.stop],
        bias=None if arrays.bias is None else arrays.bias[:, :, new, : new.stop],
    )
