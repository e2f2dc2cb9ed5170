"""The clauses on what a row's output must not depend on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from causalcheck.specs.clause import clause
from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.clauses.scope import has_gradients, has_rows
from causalcheck.specs.kernels.inputs import masks
from causalcheck.specs.kernels.kernel import Arrays, Kernel
from causalcheck.specs.kernels.probes import cells, change, future, weights
from causalcheck.specs.kernels.reference import per_kv_head
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wording import first_row
from causalcheck.specs.result import Finding

# Lifts any trace of an input far above rounding, in every dtype but float16.
HUGE = 2.0**40

# Other heads' q and k grow by this much, which moves any statistic that is taken across heads.
OTHER_HEADS_GAIN = 4

# A kernel that zeroes low scores may give a few queries no weight at all, but not this many.
MANY_QUERIES = 16


@clause("future-independence", applies=has_rows)
def future_independence(kernel: Kernel, case: Case) -> Finding | None:
    """Replacing hidden k or v, or other rows' q, leaves a row's output unchanged; large values too, within
    `mask-fill`'s range."""
    arrays, before = change.ordinary_inputs(kernel, case), change.ordinary_output(kernel, case)
    if case.q_len >= MANY_QUERIES and not kernel.declaration.softmax and before.min() == before.max():
        raise SubjectError(f"returned {before.min():g} everywhere on random inputs, so no leak could show")
    for whole in future.cuts(kernel, case):
        thin = future.thinned(case, whole)
        for vary, cut in ((future.with_large_queries, thin), (future.with_large_keys, whole)):
            after = kernel.forward(case, vary(kernel, case, arrays, cut))
            if change.identical(before, after, cut.kept):
                continue
            moved = change.caused(kernel, case, arrays, before, after, cut.kept)
            if moved := moved or _when_amplified(kernel, case, arrays, cut):
                seen = f"{moved.row.name(case)} {moved.words} when hidden keys and other queries are replaced"
                return moved.row.finding("leak", seen)
    return None


def _when_amplified(kernel: Kernel, case: Case, arrays: Arrays, cut: future.Cut) -> change.Change | None:
    """Settles a change of rounding's size: a leak grows with the hidden inputs, and rounding does not."""
    huge = future.large_value(kernel, case) if case.dtype == "float16" else HUGE
    _, k, v = future.redrawn(case)
    if kernel.declaration.softmax and case.head_dim > 1:
        # In a column where every q is 0, k can be huge and leave all logits in range.
        spare = np.arange(case.head_dim) == 0
        arrays, k = replace(arrays, q=arrays.q * ~spare), np.where(spare, huge, k)
    after = kernel.forward(case, future.spliced(arrays, cut.kept, cut.hidden, arrays.q, k, v * huge))
    return change.caused(kernel, case, arrays, kernel.forward(case, arrays), after, cut.kept)


@clause("isolation", applies=has_rows)
def isolation(kernel: Kernel, case: Case) -> Finding | None:
    """Batch rows and heads do not affect each other; inputs are not modified; earlier calls leave no
    trace."""
    arrays, before = change.ordinary_inputs(kernel, case), change.ordinary_output(kernel, case)
    if names := kernel.overwrites(case, arrays, arrays.q if has_gradients(kernel, case) else None):
        return Finding(
            seen=f"the call overwrites or donates its input {' and '.join(names)}",
            kind="overwrite",
            extent=" ".join(names),
        )

    judged = visibility(kernel, case).judged[:, None]
    q, k, v = future.redrawn(case)
    others = (q * OTHER_HEADS_GAIN, k * OTHER_HEADS_GAIN, v * future.large_value(kernel, case))
    if trace := _trace(kernel, case, arrays, replace(arrays, q=others[0], k=others[1], v=others[2])):
        return trace
    if stale := _stale_mask(kernel, case, arrays):
        return stale
    for kept, which in _halves(case):
        unread = per_kv_head(case, kept) == 0
        after = kernel.forward(case, future.spliced(arrays, kept, unread, *others))
        if moved := change.caused(kernel, case, arrays, before, after, kept & judged):
            return moved.row.finding(
                "crosstalk", f"{moved.row.name(case)} {moved.words} when {which} are replaced"
            )
    return None


def _halves(case: Case) -> Iterator[tuple[Array, str]]:
    """Sets of heads to keep, as `[batch, heads, 1]`, that part each head from its neighbours."""
    batch, head = np.indices((case.batch, case.heads, 1))[:2]
    splits = (
        (batch % 2, case.batch, "other batch rows"),
        (head // case.group % 2, case.kv_heads, "other heads"),
        (head % case.group % 2, case.group, "the queries of other heads"),
    )
    for side, count, which in splits:
        if count > 1:
            yield side == 0, which
            yield side == 1, which


def _trace(kernel: Kernel, case: Case, arrays: Arrays, other: Arrays) -> Finding | None:
    """A change that a call on other inputs leaves behind."""

    def after(earlier: Arrays) -> Array:
        kernel.forward(case, earlier)
        return kernel.forward(case, arrays)

    def differs(one: Array, two: Array) -> change.Change | None:
        return change.beyond_rounding(
            kernel, case, arrays, one, two, visibility(kernel, case).judged[:, None]
        )

    disturbed = after(other)
    if not (moved := differs(change.ordinary_output(kernel, case), disturbed)):
        return None
    # The same history gives the same output, unless the kernel is random.
    if noise := differs(disturbed, after(other)):
        raise change.unrepeatable(case, noise)
    return moved.row.finding("trace", f"{moved.row.name(case)} {moved.words} after a call on other inputs")


def _stale_mask(kernel: Kernel, case: Case, arrays: Arrays) -> Finding | None:
    """A sound mask that stays in force for the next call of the same shape, which asks for another."""
    changes: dict[str, dict[str, Any]] = {
        "window": {"window": (case.window or 0) + 1},
        "key_mask": {"padding": "empty"},
        "segment_ids": {"segments": 1},
    }
    for keyword in (keyword for keyword in changes if keyword in case.features):
        other = replace(case, **changes[keyword])
        if not weights.readable(case) or not has_rows(kernel, other):
            continue
        mask, other_mask = visibility(kernel, case), visibility(kernel, other)
        rows = ((mask.cells() != other_mask.cells()).any(-1) & mask.judged & other_mask.judged)[:, None]
        # A kernel that ignores the keyword is wrong on the first call too, and other clauses say so.
        if not rows.any() or cells.in_matrix(kernel, case):
            continue
        first = kernel.forward(case, arrays)
        key_mask, segment_ids = masks(other)
        second = kernel.forward(other, replace(arrays, key_mask=key_mask, segment_ids=segment_ids))
        if (row := first_row(rows)) and change.identical(first, second, rows):
            seen = f"{row.name(case)} keeps the {keyword} of the call before, which had the same shape"
            return row.finding("stale", seen, extent=keyword)
    return None
