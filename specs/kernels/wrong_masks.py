"""The masks that kernels apply by mistake, each with its name."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.declaration import Align
from causalcheck.specs.kernels.inputs import masks
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.visibility import Visibility, visibility

SMALLEST_TILE = 8
TILES = (256, 128, 64, 32, 16, SMALLEST_TILE)
SHIFTS = {1: "one", -1: "one", 2: "two", -2: "two"}


def wrong_masks(kernel: Kernel, case: Case, *, on_one_path: bool) -> Iterator[tuple[Array, str]]:
    """Each mask as `[batch, query, key]`, the more common faults first."""
    align, pattern = kernel.declaration.align, kernel.declaration.pattern
    key_mask, segment_ids = masks(case)
    right = visibility(kernel, case)
    p, j = right.position[:, None], np.arange(case.kv_len)[None]

    def with_window(window: int | None) -> Array:
        return Visibility(replace(case, window=window), align, pattern, key_mask, segment_ids).cells()

    acausal = Visibility(case, align, _everything, key_mask, segment_ids).cells()
    dropped = "the mask is dropped on one path" if on_one_path else "no causal mask is applied"
    yield acausal, dropped
    yield np.ones_like(acausal), dropped

    other: Align = "top_left" if align == "bottom_right" else "bottom_right"
    misaligned = f"wrong alignment: the diagonal is {other.replace('_', '-')}, but {align} is declared"
    yield Visibility(case, other, pattern, key_mask, segment_ids).cells(), misaligned

    yield with_window(None), "window is ignored"
    yield Visibility(case, align, pattern, None, segment_ids).cells(), "key_mask is ignored"
    yield Visibility(case, align, pattern, key_mask, None).cells(), "segment_ids is ignored"

    for shift, amount in SHIFTS.items():
        if case.window and (size := case.window + shift) > 0:
            sees = f"a query sees {size} keys, itself included, not {case.window}"
            yield with_window(size), f"window off by {amount}: {sees}"
        diagonal = f"j <= i {'+' if shift > 0 else '−'} {abs(shift)}"
        yield acausal & (j <= p + shift), f"a shifted diagonal: the mask is {diagonal}"

    yield acausal & (j >= p), "the mask is transposed: each query sees its future and not its past"
    yield ~right.cells(), "the mask's polarity is inverted: hidden keys are seen, and visible ones are not"

    for tile in TILES:
        yield (
            acausal & (j // tile <= p // tile),
            f"the diagonal tile is seen whole, up to a tile edge of {tile}",
        )
        if case.window:
            whole_tiles = j // tile >= (p - case.window + 1) // tile
            yield with_window(None) & whole_tiles, f"the window is rounded out to a tile edge of {tile}"


def _everything(queries: Array, keys: Array) -> Array:
    return np.ones((1, 1), bool)
