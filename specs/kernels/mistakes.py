"""What kernels compute by mistake: masks, weights and calls, each with its name."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.declaration import Align
from causalcheck.specs.kernels.inputs import masks
from causalcheck.specs.kernels.kernel import Arrays, Kernel
from causalcheck.specs.kernels.reference import Reference, per_query_head, softmax
from causalcheck.specs.kernels.visibility import Visibility, visibility
from causalcheck.specs.plurals import counted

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
    yield acausal, dropped + ", or its fill leaves a weight" * (not kernel.declaration.softmax)

    other: Align = "top_left" if align == "bottom_right" else "bottom_right"
    misaligned = f"wrong alignment: the diagonal is {other.replace('_', '-')}, but {align} is declared"
    yield Visibility(case, other, pattern, key_mask, segment_ids).cells(), misaligned

    yield Visibility(case, align, None, key_mask, segment_ids).cells(), "the declared pattern is ignored"
    yield with_window(None), "window is ignored"
    if case.window:
        from_index = j > np.arange(case.q_len)[:, None] - case.window
        yield with_window(None) & from_index, "wrong alignment: the window ignores the cache's offset"
    yield Visibility(case, align, pattern, None, segment_ids).cells(), "key_mask is ignored"
    yield Visibility(case, align, pattern, key_mask, None).cells(), "segment_ids is ignored"
    yield np.ones_like(acausal), dropped

    for shift, amount in SHIFTS.items():
        if case.window and (size := case.window + shift) > 0:
            sees = f"a query sees {counted(size, 'key')}, itself included, not {case.window}"
            yield with_window(size), f"window off by {amount}: {sees}"
        diagonal = f"j <= i {'+' if shift > 0 else '−'} {abs(shift)}"
        yield acausal & (j <= p + shift), f"a shifted diagonal: the mask is {diagonal}"

    yield acausal & (j >= p), "the mask is transposed: each query sees its future and not its past"
    if case.heads == 1:
        swapped = (
            "each query sees only itself, as when heads and tokens are swapped: check the declared layout"
        )
        yield acausal & (j == p), swapped
    yield ~right.cells(), "the mask's polarity is inverted: hidden keys are seen, and visible ones are not"

    for tile in TILES:
        yield (
            acausal & (j // tile <= p // tile),
            f"the diagonal tile is seen whole, up to a tile edge of {tile}",
        )
        yield (
            right.cells() | acausal & (j == p + 1) & (j % tile == 0),
            f"off by one at a tile edge of {tile}",
        )
        yield (
            right.cells() & (j < case.kv_len // tile * tile),
            f"a ragged last tile of {tile} keys is dropped",
        )
        if case.window:
            whole_tiles = j // tile >= (p - case.window + 1) // tile
            yield with_window(None) & whole_tiles, f"the window is rounded out to a tile edge of {tile}"


def wrong_weights(case: Case, reference: Reference) -> Iterator[tuple[Array, str]]:
    """The weights of a right mask that is wrongly applied."""
    logits, visible = reference.logits, reference.visible
    zero_fill = "a 0 fill: hidden logits are set to 0, not −∞, and exp(0) = 1 gives each of them a weight"
    yield softmax(np.where(visible, logits, 0)), zero_fill
    yield softmax(logits + visible), "a boolean mask added to the logits as 0 and 1, which hides nothing"
    yield softmax(logits) * visible, "the mask is applied after the softmax, so hidden keys stay in its sum"
    if case.softcap:
        capped = f"the softcap is applied after the mask, and turns −∞ into −{case.softcap:g}"
        yield softmax(np.where(visible, logits, -case.softcap)), capped


def padded_tails(case: Case, reference: Reference, position: Array) -> Iterator[tuple[Array, str]]:
    """The weights where keys are padded to whole tiles, and a row sees that tail, or the part in its past."""
    logits = np.where(reference.visible, reference.logits, -np.inf)
    cause = "keys are padded with zeros to whole tiles, and the padded tail is not masked"
    for tile in TILES:
        padding = case.kv_len + np.arange(-case.kv_len % tile)
        for seen in (True, padding <= position[:, None]):
            tail = np.where(seen, np.zeros((*logits.shape[:3], len(padding))), -np.inf)
            yield softmax(np.concatenate([logits, tail], -1))[..., : case.kv_len], cause


def wrong_calls(case: Case, arrays: Arrays) -> Iterator[tuple[Case, Arrays, str | None]]:
    """Calls that a kernel may answer in place of this one. The right one comes first, and has no name."""
    yield case, arrays, None
    ungrouped, tiled = replace(case, kv_heads=case.heads), np.arange(case.heads) % case.kv_heads
    for names, noun in (("kv", "key/value"), ("k", "key"), ("v", "value")):
        k, v = (
            array[:, tiled] if name in names else per_query_head(case, array)
            for name, array in (("k", arrays.k), ("v", arrays.v))
        )
        cause = (
            f"wrong GQA grouping: query head h reads {noun} head h % kv_heads, not h // (heads / kv_heads)"
        )
        yield ungrouped, replace(arrays, k=k, v=v), cause
    yield replace(case, scale=None), arrays, "scale is ignored"
    yield replace(case, scale=1.0), arrays, "q·k is not scaled by 1/√head_dim"
    yield replace(case, softcap=None), arrays, "softcap is ignored"
    yield case, replace(arrays, bias=None), "bias is ignored"


def _everything(queries: Array, keys: Array) -> Array:
    return np.ones((1, 1), bool)
