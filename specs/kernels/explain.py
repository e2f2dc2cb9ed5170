"""Turns a bare finding into one that says where, why, and what passes."""

from dataclasses import replace

import numpy as np

from causalcheck.specs.clause import Clause
from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels import pictures
from causalcheck.specs.kernels.case import DENSE_LIMIT, Case
from causalcheck.specs.kernels.causes import likely_cause
from causalcheck.specs.kernels.inputs import crafted_inputs
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.probes import fill
from causalcheck.specs.kernels.shrink import Shrinker
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wording import NO_WRONG_KEY, Row, hidden_key
from causalcheck.specs.result import Finding

# Without a softmax, nothing bounds the output, so the search for a key uses logits of this size.
MILD_LOGIT = 4.0

# The outputs of that search are about 1, and no rounding moves them by this much.
MOVED = 0.05


def explain(
    kernel: Kernel, clause: Clause[Kernel, Case], case: Case, finding: Finding
) -> tuple[Case, Finding]:
    """Past `DENSE_LIMIT` one call may take minutes, so there the kernel is not called again."""
    on_one_path = False
    if case.length <= DENSE_LIMIT:
        shrinker = Shrinker(kernel, clause, case, finding)
        shrinker.shrink()
        case, finding = shrinker.case, _with_key(kernel, shrinker.case, shrinker.finding)
        finding, on_one_path = replace(finding, passes=shrinker.passes), bool(shrinker.other_paths)
    if cause := likely_cause(kernel, clause.name, case, finding, on_one_path=on_one_path):
        finding = replace(finding, likely=cause, seen=finding.seen.removesuffix(f". {NO_WRONG_KEY}"))
    if finding.query is not None and finding.key is not None and not finding.heatmaps:
        row = Row(finding.batch, finding.head, finding.query)
        finding = replace(finding, heatmaps=pictures.draw(kernel, case, row, finding.key))
    return case, finding


def _with_key(kernel: Kernel, case: Case, finding: Finding) -> Finding:
    """Names the key behind a leak that was seen only as a change in a row."""
    if finding.kind != "leak" or finding.key is not None or finding.query is None:
        return finding
    row = Row(finding.batch, finding.head, finding.query)
    key = _first_hidden_key_seen(kernel, case, row)
    if key is None:
        return finding
    seen = f"{finding.seen}: query {row.query} sees {hidden_key(visibility(kernel, case), row, key)}"
    return replace(finding, key=key, seen=seen)


def _first_hidden_key_seen(kernel: Kernel, case: Case, row: Row) -> int | None:
    """Bisects on the hidden keys, raising some above the visible ones while the rest lie below."""
    visible = visibility(kernel, case).row(row.batch, row.query)
    a, b = fill.factors(case, fill.reach(case) if kernel.declaration.softmax else MILD_LOGIT)

    def output(raised: Array) -> Array:
        k, v = np.where(visible, -b / 2, -b), visible.astype(float)
        k[raised], v[raised] = b, -1
        return kernel.forward(case, crafted_inputs(case, np.full(1, a), k[:, None], v[:, None]))[row][:1]

    suspects = np.flatnonzero(~visible)
    calm = output(suspects[:0])

    def matters(keys: Array) -> bool:
        return not np.allclose(output(keys), calm, rtol=MOVED, atol=0, equal_nan=True)

    if not len(suspects) or not matters(suspects):
        return None
    while len(suspects) > 1:
        first, second = np.array_split(suspects, 2)
        suspects = first if matters(first) else second
    return int(suspects[0]) if matters(suspects) else None
