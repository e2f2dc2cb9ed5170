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


def comparison(want: Array, got: Array, visible: Array, row: int = 0, column: int = 0) -> tuple[Heatmap, ...]:
    """Expected, observed and wrong cells, for the part of a matrix that starts at `row` and `column`."""
    wrong = np.where(np.isfinite(got), (got != 0).astype(int) - visible, np.nan)
    return (
        Heatmap(title="Expected", values=grid(want), first_row=row, first_column=column),
        Heatmap(title="Observed", values=grid(got), first_row=row, first_column=column),
        Heatmap(title="Wrong cells", values=grid(wrong), shows="wrong", first_row=row, first_column=column),
    )


def draw(kernel: Kernel, case: Case, row: Row, key: int) -> tuple[Heatmap, ...]:
    """The weights around one cell, or nothing if none of them is wrong.

    Past `DENSE_LIMIT` a call is too costly, so only the cell's place is drawn.
    """
    mask = visibility(kernel, case)
    queries, keys = (
        slice(0, length) if case.length <= WHOLE else _around(centre, length)
        for centre, length in ((row.query, case.q_len), (key, case.kv_len))
    )
    visible = mask.cells(queries, keys)[row.batch]
    sign = -1 if visible[row.query - queries.start, key - keys.start] else 1
    if case.length > DENSE_LIMIT:
        marked = np.zeros(visible.shape)
        marked[row.query - queries.start, key - keys.start] = sign
        place = {"first_row": queries.start, "first_column": keys.start}
        return (
            _overview(case, np.array([row.query]), np.array([key]), np.array([sign])),
            Heatmap(
                title="Expected", values=grid(visible / mask.count[row.batch, queries, None].clip(1)), **place
            ),
            Heatmap(title="First wrong cell", values=grid(marked), shows="wrong", **place),
        )

    judged = mask.judged[row.batch][:, None]
    band = np.where(judged, weights.of_keys(kernel, case, keys)[row.batch, row.head], np.nan)
    want = visible.astype(float)
    if kernel.declaration.softmax:
        reference = Reference(case, weights.flat_inputs(kernel, case), mask, queries)
        want = reference.weights[row.batch, row.head][:, keys]
    wrong = np.where(np.isfinite(band), (band != 0).astype(int) - mask.cells(keys=keys)[row.batch], 0)
    if not wrong.any():
        wrong[row.query, key - keys.start] = sign
    expected, observed, cells = comparison(want, band[queries], visible, queries.start, keys.start)
    cells = Heatmap(**vars(cells) | {"values": grid(wrong[queries])})
    if case.length <= WHOLE:
        return expected, observed, cells
    rows, columns = np.nonzero(wrong)
    return _overview(case, rows, columns + keys.start, wrong[rows, columns]), expected, observed, cells


def _around(centre: int, length: int) -> slice:
    first = max(0, min(centre - ZOOM // 2, length - ZOOM))
    return slice(first, min(first + ZOOM, length))


def _overview(case: Case, queries: Array, keys: Array, signs: Array) -> Heatmap:
    step = -(-case.length // WHOLE)
    blocks = np.zeros((-(-case.q_len // step), -(-case.kv_len // step)))
    blocks[queries // step, keys // step] = signs
    return Heatmap(title="Overview: wrong cells found", values=grid(blocks), shows="wrong", step=step)
