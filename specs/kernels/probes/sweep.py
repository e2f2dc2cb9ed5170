"""Looks for a hidden key with a weight, in a kernel that is no softmax and is too long to read whole.

Its checksum clears it only if it weighs equal keys equally. If not, the rows that the checksum doubts most
are asked for the weight of all their hidden keys, which takes one call at any length.
"""

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import CHEAP, DENSE_LIMIT, Case
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.probes import cells, checksum, weights
from causalcheck.specs.kernels.probes.cells import WrongCell
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wording import Row, first_row

# Groups of keys that are weighed at a time: one call at the usual head size.
GROUPS = 64


def first_leak(kernel: Kernel, case: Case) -> WrongCell | None:
    error = checksum.error_without_softmax(kernel, case)
    if (error <= checksum.faint_limit(case)).all():
        return None
    if not _read_whole(kernel, case):
        return _in_doubted_rows(kernel, case, error)
    for keys in weights.chunks(case.kv_len, case.head_dim):
        if wrong := cells.leak_among(kernel, case, weights.of_keys(kernel, case, keys), keys):
            return wrong
    return None


def _read_whole(kernel: Kernel, case: Case) -> bool:
    """Whether to spend a call on each head's worth of keys: in cheap cases, and in the longest plain ones."""
    declared = kernel.declaration
    longest = min(declared.max_len or DENSE_LIMIT, DENSE_LIMIT)
    plain = case.batch == case.heads == 1 and not (case.features or case.grad)
    return case.length <= CHEAP or (plain and longest - declared.len_multiple < case.length <= longest)


def _in_doubted_rows(kernel: Kernel, case: Case, error: Array) -> WrongCell | None:
    mask = visibility(kernel, case)
    doubted = np.argsort(-np.nan_to_num(error).max((0, 1)), kind="stable")[: GROUPS // 2]
    queries = np.union1d(doubted, mask.before_tile_edges(GROUPS // 2))
    hidden = ~mask.cells(queries) & mask.judged[:, queries, None]
    read = weights.weigh(kernel, case, weights.flat_inputs(kernel, case), hidden.mT[:, None])
    leaked = read[:, :, queries, np.arange(len(queries))]
    rows = np.zeros(error.shape, bool)
    rows[:, :, queries] = (leaked != 0) & np.isfinite(leaked)
    return _named(kernel, case, row, rows) if (row := first_row(rows)) else None


def _named(kernel: Kernel, case: Case, row: Row, rows: Array) -> WrongCell:
    """Narrows a row's hidden keys down to the first that has a weight."""
    arrays = weights.flat_inputs(kernel, case)
    suspects = np.flatnonzero(~visibility(kernel, case).row(row.batch, row.query))
    while True:
        parts = np.array_split(suspects, min(GROUPS, len(suspects)))
        groups = np.zeros((case.kv_len, len(parts)), bool)
        for column, keys in enumerate(parts):
            groups[keys, column] = True
        read = weights.weigh(kernel, case, arrays, groups)[row]
        first = int((read != 0).argmax())
        suspects = parts[first]
        if len(suspects) == 1:
            return WrongCell(row, int(suspects[0]), True, float(read[first]), rows, f"from query {row.query}")
