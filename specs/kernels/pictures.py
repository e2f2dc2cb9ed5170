"""Heatmaps of what a kernel should weigh, what it does weigh, and where the two differ."""

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import DENSE_LIMIT, Case
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.probes import weights
from causalcheck.specs.kernels.reference import Reference
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wording import Row
from causalcheck.specs.result import Grid, Heatmap

# A case of up to this many tokens is drawn whole. A longer one gets an overview of this size, and a zoom.
WHOLE = 48
ZOOM = 24


def grid(values: Array) -> Grid:
    return tuple(
        tuple(float(f"{cell:.6g}") if np.isfinite(cell) else None for cell in row) for row in values.tolist()
    )


def comparison(want: Array, got: Array, wrong: Array, row: int = 0, column: int = 0) -> tuple[Heatmap, ...]:
    """Expected, observed and wrong cells, for the part of a matrix that starts at `row` and `column`."""
    return (
        Heatmap(title="Expected", values=grid(want), first_row=row, first_column=column),
        Heatmap(title="Observed", values=grid(got), first_row=row, first_column=column),
        Heatmap(title="Wrong cells", values=grid(wrong), shows="wrong", first_row=row, first_column=column),
    )


def wrong_cells(got: Array, visible: Array) -> Array:
    """1 where a hidden key has a weight, and −1 where a visible one has none."""
    return np.where(np.isfinite(got), (got != 0).astype(int) - visible, 0)


def draw(kernel: Kernel, case: Case, row: Row, key: int) -> tuple[Heatmap, ...]:
    """The weights around one wrong cell. Past `DENSE_LIMIT` a call is too costly, so none are observed."""
    mask = visibility(kernel, case)
    queries, keys = (
        slice(0, length) if case.length <= WHOLE else _around(centre, length)
        for centre, length in ((row.query, case.q_len), (key, case.kv_len))
    )
    visible = mask.cells(keys=keys)[row.batch]
    want, got = visible[queries].astype(float), np.full(visible.shape, np.nan)
    if case.length <= DENSE_LIMIT:
        judged = mask.judged[row.batch]
        got[judged] = weights.of_keys(kernel, case, keys)[row.batch, row.head, judged]
        if kernel.declaration.softmax:
            reference = Reference(case, weights.flat_inputs(kernel, case), mask, queries)
            want = reference.weights[row.batch, row.head][:, keys]
    wrong = wrong_cells(got, visible)
    # The cell may be wrong where these weights cannot show it: in a denominator, or in the backward pass.
    wrong[row.query, key - keys.start] = -1 if visible[row.query, key - keys.start] else 1

    zoom = comparison(want, got[queries], wrong[queries], queries.start, keys.start)
    if case.length <= WHOLE:
        return zoom
    expected, _, cells = zoom
    return _overview(case, wrong, keys.start), *(zoom if case.length <= DENSE_LIMIT else (expected, cells))


def _around(centre: int, length: int) -> slice:
    first = max(0, min(centre - ZOOM // 2, length - ZOOM))
    return slice(first, min(first + ZOOM, length))


def _overview(case: Case, wrong: Array, first_key: int) -> Heatmap:
    """Where in the whole matrix the wrong cells of one band of keys lie."""
    step = -(-case.length // WHOLE)
    blocks = np.zeros((-(-case.q_len // step), -(-case.kv_len // step)))
    queries, keys = np.nonzero(wrong)
    blocks[queries // step, (first_key + keys) // step] = wrong[queries, keys]
    title = f"Overview: wrong cells among keys {first_key:,} to {first_key + wrong.shape[1] - 1:,}"
    return Heatmap(title=title, values=grid(blocks), shows="wrong", step=step)
