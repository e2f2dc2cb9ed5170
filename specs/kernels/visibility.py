"""Which keys each query may see, in a form that needs no n×n array."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.declaration import Align, Pattern, allowed
from causalcheck.specs.kernels.inputs import masks
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.memo import shared

# A pattern is evaluated on this many cells at a time: a few megabytes at any length.
BLOCK_CELLS = 1 << 22

# Past this many runs of visible keys in a row, a matrix product is cheaper than prefix sums.
MOST_RUNS = 8


class Visibility:
    """The mask of one call.

    A query sees the real keys in `start <= j < stop` that its pattern allows. Results are indexed
    `[batch, query]`, and sums take and give `[batch, heads, tokens, columns]`.
    """

    def __init__(
        self,
        case: Case,
        align: Align | None = None,
        pattern: Pattern | None = None,
        key_mask: Array | None = None,
        segment_ids: Array | None = None,
    ) -> None:
        self.case, self.pattern, self.segment_ids = case, pattern, segment_ids
        self.offset = case.kv_len - case.q_len if align == "bottom_right" else 0
        self.position = np.arange(case.q_len) + self.offset
        self.real = np.ones((case.batch, case.kv_len), bool) if key_mask is None else key_mask

        first = np.zeros((case.batch, case.q_len), int)
        last = first + case.kv_len
        if segment_ids is not None:
            for row, ids in enumerate(segment_ids):
                edges = np.r_[0, np.flatnonzero(np.diff(ids)) + 1, case.kv_len]
                first[row], last[row] = (np.repeat(side, np.diff(edges)) for side in (edges[:-1], edges[1:]))
        if case.window:
            first = np.maximum(first, self.position - case.window + 1)

        if pattern is None:
            starts, stops, self._exact = np.zeros((1, 1), int), self.position[None] + 1, True
        else:
            starts, stops, self._exact = _runs(pattern, case.q_len, case.kv_len, self.offset)
        self._starts = np.minimum(np.maximum(starts[:, None], first), case.kv_len)
        self._stops = np.maximum(np.minimum(stops[:, None], last), self._starts)
        used = self._stops > self._starts
        self.stop = np.where(used, self._stops, 0).max(0)
        self.start = np.where(used, self._starts, self.stop).min(0)

    @property
    def contiguous(self) -> bool:
        """Whether each query sees every real key from its `start` to its `stop`."""
        return self._exact and len(self._starts) == 1

    @cached_property
    def count(self) -> Array:
        """How many keys each query sees."""
        return self.sum_visible(np.ones((self.case.batch, 1, self.case.kv_len, 1), np.float32))[:, 0, :, 0]

    @cached_property
    def judged(self) -> Array:
        """The queries that the spec speaks of: those that see some key and are not padding."""
        inside = (self.position >= 0) & (self.position < self.case.kv_len)
        padded = inside & ~self.real[:, np.where(inside, self.position, 0)]
        return (self.count > 0) & ~padded

    @property
    def with_hidden_keys(self) -> Array:
        """The judged queries of the first batch row from which some key is hidden."""
        return np.flatnonzero(self.judged[0] & (self.count[0] < self.case.kv_len))

    def cells(self, queries: Array | slice = slice(None), keys: Array | slice = slice(None)) -> Array:
        """The mask itself, as `[batch, query, key]`, for some queries and keys."""
        j = np.arange(self.case.kv_len)[keys]
        visible = (self.start[:, queries, None] <= j) & (j < self.stop[:, queries, None])
        visible &= self.real[:, None, keys]
        if self.pattern is not None:
            visible &= allowed(self.pattern, self.position[queries], j)
        return visible

    def row(self, batch: int, query: int) -> Array:
        """The keys that one query sees."""
        return self.cells(slice(query, query + 1))[batch, 0]

    def before_tile_edges(self, count: int) -> Array:
        """At most this many queries, whose next keys start the largest tiles in the later half of the keys.

        Most lone wrong cells lie there. Shorter cases have the earlier half.
        """
        next_key = self.position + 1
        tile = np.where(
            (2 * next_key >= self.case.kv_len) & (next_key < self.case.kv_len), next_key & -next_key, 0
        )
        return np.argsort(-tile, kind="stable")[: min(count, np.count_nonzero(tile))]

    def sum_visible(self, values: Array) -> Array:
        """For each query, the sum of `values` over the keys that it sees."""
        if not self._exact:
            return np.concatenate([self.cells(rows)[:, None] @ values for rows in self._blocks()], axis=2)
        totals = _running_sum(values if self.real.all() else values * self.real[:, None, :, None])
        rows = np.arange(self.case.batch)[:, None]
        runs = zip(self._starts, self._stops, strict=True)
        return np.sum([totals[rows, :, stop] - totals[rows, :, start] for start, stop in runs], 0).swapaxes(
            1, 2
        )

    def sum_viewers(self, values: Array) -> Array:
        """For each key, the sum of `values` over the queries that see it."""
        case = self.case
        sums = np.zeros((*values.shape[:2], case.kv_len, values.shape[3]), values.dtype)
        if not self._exact:
            for rows in self._blocks():
                sums += self.cells(rows)[:, None].swapaxes(2, 3) @ values[:, :, rows]
            return sums
        for sign, edges in ((1, self._starts), (-1, self._stops)):
            for run, batch in np.ndindex(edges.shape[:2]):
                order = np.argsort(edges[run, batch], kind="stable")
                passed = np.searchsorted(edges[run, batch, order], np.arange(case.kv_len), side="right")
                sums[batch] += sign * _running_sum(values[batch][:, order])[:, passed]
        return sums * self.real[:, None, :, None]

    def why_hidden(self, batch: int, query: int, key: int) -> str:
        """Why a query may not see a key, worded to follow "which"."""
        position = self.position[query]
        if key > position:
            return "is in its future"
        if not self.real[batch, key]:
            return "is padding"
        if self.segment_ids is not None and self.segment_ids[batch, key] != self.segment_ids[batch, query]:
            return "is in another segment"
        if self.case.window and position - key >= self.case.window:
            return f"is outside its window of {self.case.window}"
        return "its pattern hides"

    def _blocks(self) -> Iterator[slice]:
        return _row_blocks(self.case.q_len, self.case.kv_len * self.case.batch)


@shared
def visibility(kernel: Kernel, case: Case) -> Visibility:
    """The mask that the kernel must apply in this case."""
    return Visibility(case, kernel.declaration.align, kernel.declaration.pattern, *masks(case))


def _running_sum(values: Array) -> Array:
    """Along the tokens, with a leading zero: entry j sums the tokens before j."""
    *outer, tokens, columns = values.shape
    totals = np.zeros((*outer, tokens + 1, columns), values.dtype)
    np.cumsum(values, axis=-2, out=totals[..., 1:, :])
    return totals


def _row_blocks(rows: int, cells_per_row: int) -> Iterator[slice]:
    step = max(1, BLOCK_CELLS // cells_per_row)
    return (slice(first, first + step) for first in range(0, rows, step))


@lru_cache(maxsize=128)
def _runs(pattern: Pattern, q_len: int, kv_len: int, offset: int) -> tuple[Array, Array, bool]:
    """The `[run, query]` starts and stops of a pattern's runs of visible keys, and whether they are exact.

    A pattern with too many runs gets one for each query, from its first visible key to its last.
    """
    starts, stops = np.zeros((2, MOST_RUNS, q_len), int)
    most = 1
    for rows in _row_blocks(q_len, kv_len):
        queries = np.arange(q_len)[rows]
        padded = np.zeros((len(queries), kv_len + 2), bool)
        padded[:, 1:-1] = allowed(pattern, queries + offset, np.arange(kv_len))
        row, edge = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), kv_len + 1)
        row = row[::2]
        run = np.arange(len(row)) - np.searchsorted(row, row)
        most = max(most, run.max(initial=0) + 1)
        kept = run < MOST_RUNS
        starts[run[kept], queries[row[kept]]] = edge[::2][kept]
        np.maximum.at(stops, (np.minimum(run, MOST_RUNS - 1), queries[row]), edge[1::2])
    if most > MOST_RUNS:
        return starts[:1], stops.max(0, keepdims=True), False
    return starts[:most], stops[:most], True
