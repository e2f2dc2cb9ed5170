"""The mask that an adapter hands to its library.

This repeats the spec's rule on purpose: were the two one piece of code, a mistake in it would pass.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import DENSE_LIMIT, Case


@dataclass(frozen=True)
class Mask:
    """The keys that each query sees. `key_mask` and `segment_ids` are arrays of any framework."""

    window: Any = None
    key_mask: Any = None
    segment_ids: Any = None
    offset: Any = 0
    """The position of the first query: 0 for top-left, `kv_len − q_len` for bottom-right."""
    causal: bool = True
    """False leaves the future to the library's own flag."""

    @property
    def banded(self) -> bool:
        """Whether positions alone decide."""
        return self.key_mask is None and self.segment_ids is None

    @property
    def triangular(self) -> bool:
        """Whether a causal flag says it all."""
        return self.banded and self.window is None

    def sees(self, batch: Any, query: Any, key: Any) -> Any:
        """Whether a query sees a key, on index arrays that broadcast together."""
        position = query + self.offset
        visible = key <= position if self.causal else True
        if self.window is not None:
            visible = visible & (key > position - self.window)
        if self.key_mask is not None:
            visible = visible & self.key_mask[batch, key]
        if self.segment_ids is not None:
            visible = visible & (self.segment_ids[batch, query] == self.segment_ids[batch, key])
        return visible

    def tile(self, queries: range, keys: range) -> Array:
        """Booleans `[batch or 1, 1, queries, keys]`, True where a key is visible."""
        # NumPy compares 32-bit integers several times faster than torch does, and compiles nothing.
        key_mask, segment_ids = _on_host(self.key_mask, bool), _on_host(self.segment_ids, np.int32)
        rows = max((len(array) for array in (key_mask, segment_ids) if array is not None), default=1)
        batch, _, query, key = np.ix_(
            *(
                np.arange(run.start, run.stop, dtype=np.int32)
                for run in (range(rows), range(1), queries, keys)
            )
        )
        return replace(self, key_mask=key_mask, segment_ids=segment_ids).sees(batch, query, key)

    def dense(self, q_len: int, kv_len: int) -> Array:
        """The whole mask as one tile."""
        return self.tile(range(q_len), range(kv_len))

    def beside_flag(self, q_len: int, kv_len: int) -> Array | None:
        """What a library needs beside its causal flag, if anything.

        It leaves the future visible, or it would cover for a library that drops its flag when given a mask.
        """
        if self.triangular:
            return None
        visible = replace(self, causal=False).dense(q_len, kv_len)
        # Padding alone is one row for all queries, which onnxruntime and cuDNN refuse.
        return visible if visible.shape[2] == q_len else visible.repeat(q_len, axis=2)


def fits_if_masked(case: Case) -> bool:
    """The limit of a fused kernel that takes any feature but `scale` as an n×n mask."""
    return case.length <= DENSE_LIMIT or set(case.features) <= {"scale"}


def _on_host(array: Any, dtype: type) -> Array | None:
    if array is None:
        return None
    return np.asarray(array.cpu().numpy() if hasattr(array, "cpu") else array, dtype)
