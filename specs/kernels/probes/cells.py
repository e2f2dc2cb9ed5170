"""Turns a probe's suspicion into a named query and key, by reading that key's own weight."""

from dataclasses import dataclass, replace

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.probes import checksum, ramp, weights
from causalcheck.specs.kernels.visibility import Visibility, visibility
from causalcheck.specs.kernels.wording import Row, first_row, hidden_key, share_of_rows
from causalcheck.specs.result import Finding

# Keys read for each of two suspect rows. With their hidden keys' sums, they fill a head of size 64.
CANDIDATES = 31

# Up to this many wrong rows, the keys found do not depend on the seed, and can go into a baseline.
FEW_ROWS = 2


@dataclass(frozen=True)
class WrongCell:
    row: Row
    key: int | None
    """None if some hidden key reaches the query, and it is not yet known which."""
    leak: bool
    """A hidden key is seen. Otherwise a visible one is missed."""
    weight: float | None
    """None if the key reaches the query through the denominator alone."""
    rows: Array
    """Every row that the probe found wrong."""
    extent: str

    def finding(self, case: Case, mask: Visibility, *, weighed: bool = False) -> Finding:
        """The cell in words. `weighed` states the weight that it got."""
        if not self.leak:
            verb = f"misses key {self.key}, which it should see"
        elif self.weight is None:
            verb = "loses weight to a hidden key"
        else:
            key = "hidden keys" if self.key is None else hidden_key(mask, self.row, self.key)
            verb = f"gives weight {self.weight:.3g} to {key}" if weighed else f"sees {key}"
        seen = f"{self.row.name(case)} {verb} ({share_of_rows(self.rows)})"
        return self.row.finding("leak" if self.leak else "missing", seen, key=self.key, extent=self.extent)


def leak_among(kernel: Kernel, case: Case, read: Array, keys: slice) -> WrongCell | None:
    """The first hidden key with a weight, given the weights of a range of keys."""
    mask = visibility(kernel, case)
    hidden = (~mask.cells(keys=keys) & mask.judged[..., None])[:, None]
    return _first_cell(hidden & (read != 0) & np.isfinite(read), read, keys.start or 0, leak=True)


def in_matrix(kernel: Kernel, case: Case) -> WrongCell | None:
    """The first wrong cell of the whole weight matrix."""
    mask, read = visibility(kernel, case), weights.matrix(kernel, case)
    if wrong := leak_among(kernel, case, read, slice(None)):
        return wrong
    visible = (mask.cells() & mask.judged[..., None])[:, None]
    wrong = _first_cell(visible & (read == 0), read, 0, leak=False)
    return wrong if wrong and _misses_even_a_sink(kernel, case, wrong.row, wrong.key or 0) else None


def in_checksum(kernel: Kernel, case: Case, reading: checksum.Checksum, error: Array) -> WrongCell | None:
    """A wrong cell in the first or the worst of the rows that a checksum doubts."""
    mask = visibility(kernel, case)
    doubted = ~(error <= checksum.faint_limit(case))
    clear = ~(error <= checksum.WRONG)
    rows = clear if clear.any() else doubted
    finite = rows & np.isfinite(error)
    if not (first := first_row(finite)):
        return _lone_key_missing(mask, rows)
    worst = first_row(finite & (error == error[finite].max())) or first

    suspects = {row: _candidates(case, mask, reading, row) for row in (first, worst)}
    groups = [
        np.column_stack([~mask.row(row.batch, row.query), np.arange(case.kv_len)[:, None] == keys])
        for row, keys in suspects.items()
    ]
    read = weights.weigh(kernel, case, reading.arrays, np.hstack(groups))
    parts = np.split(read, np.cumsum([group.shape[1] for group in groups]), axis=-1)
    for (row, keys), part in zip(suspects.items(), parts, strict=False):
        hidden_weight, key_weights = float(part[row][0]), part[row][1:]
        visible = mask.row(row.batch, row.query)[keys]
        if hidden_weight != 0 and np.isfinite(hidden_weight):
            leaked = ~visible & (key_weights != 0)
            weight = float(key_weights[leaked][0]) if leaked.any() else hidden_weight
            return _among_rows(row, keys[leaked], weight, rows, leak=True)
        missed = keys[visible & (key_weights == 0)]
        # Rounding flushes keys of equal logit alike, so one that has a weight vouches for the rest.
        vouched = (visible & (key_weights > 0) & (keys != reading.sink[row.batch])).any()
        if len(missed) and (vouched or _misses_even_a_sink(kernel, case, row, missed[0])):
            return _among_rows(row, missed, 0.0, rows, leak=False)
    return None


def in_ramp(kernel: Kernel, case: Case, reading: ramp.Ramp) -> WrongCell | None:
    """The first row that a ramp doubts, if it changes once its hidden keys are made like a visible one."""
    rows = ~(reading.error <= ramp.WRONG)
    if not (row := first_row(rows)):
        return None
    visible = visibility(kernel, case).row(row.batch, row.query)
    k = reading.arrays.k.copy()
    k[row.batch][:, ~visible] = k[row.batch][:, visible.argmax(), None]
    before = reading.output[row]
    after = kernel.forward(case, replace(reading.arrays, k=k))[row][: len(before)]
    if np.allclose(before, after, rtol=0, atol=ramp.WRONG / 2, equal_nan=True):
        return None
    return WrongCell(row, None, True, None, rows, f"from query {row.query}")


def _candidates(case: Case, mask: Visibility, reading: checksum.Checksum, row: Row) -> Array:
    """The keys at the edges of a row, and those whose values are most like its residual."""
    visible = np.flatnonzero(mask.row(row.batch, row.query))
    edges = [*visible[:2], *visible[-2:], visible[0] - 1, visible[-1] + 1, reading.sink[row.batch]]
    code = reading.code[row.batch, row.head // case.group]
    residual = reading.residual[row]
    likeness = np.abs(code @ (residual / max(np.abs(residual).max(), 1))) / (
        1 + np.linalg.norm(code, axis=-1)
    )
    likely = np.argsort(-likeness, kind="stable")[: CANDIDATES - len(edges)]
    return np.unique(np.clip([*edges, *likely], 0, case.kv_len - 1))


def _misses_even_a_sink(kernel: Kernel, case: Case, row: Row, key: int) -> bool:
    """Whether a key has no weight even when its logit is far above the rest, which rules out underflow."""
    arrays = checksum.tied_inputs(case, np.full(case.batch, key), checksum.sink_height(case))
    return bool(weights.weigh(kernel, case, arrays, np.arange(case.kv_len)[:, None] == key)[row][0] == 0)


def _lone_key_missing(mask: Visibility, not_finite: Array) -> WrongCell | None:
    """A query that misses its only key has nothing to normalise by, while fuller rows stay finite."""
    row = first_row(not_finite)
    if not row or (not_finite & (mask.count > 1)[:, None]).any() or mask.count.max() == 1:
        return None
    return _among_rows(row, np.flatnonzero(mask.row(row.batch, row.query)), 0.0, not_finite, leak=False)


def _first_cell(flags: Array, read: Array, first_key: int, *, leak: bool) -> WrongCell | None:
    rows = np.asarray(flags.any(-1))
    if not (row := first_row(rows)):
        return None
    column = int(flags[row].argmax())
    extent = f"{flags.sum()} cells from query {row.query} key {first_key + column}"
    return WrongCell(row, first_key + column, leak, float(read[row][column]), rows, extent)


def _among_rows(row: Row, keys: Array, weight: float, rows: Array, *, leak: bool) -> WrongCell:
    key = int(keys[0]) if len(keys) else None
    extent = f"{rows.sum()} rows from query {row.query}" + f" key {key}" * bool(rows.sum() <= FEW_ROWS)
    return WrongCell(row, key, leak, weight, rows, extent)
