"""Faults in which keys a position reaches: caches, windows, tiles, padding, indices and heads."""

import numpy as np

from tests.subjects import variants
from tests.subjects.calls import Cells
from tests.subjects.dense import Dense
from tests.subjects.faults.fault import CACHE, ahead, dropped, extra, masked, missing, plant
from tests.subjects.tiled import Tiled

LEAK, SET = "future-weight-zero", "visible-set"


def _decoding(c):
    return c.call.q_len < c.call.kv_len


def _rope_from_zero(call):
    return variants.rope(call.but(align=None)).but(align=call.align)


CACHE_ALIGNMENT = {
    "chunks-top-left": masked(
        "cache-consistent", lambda c: c.j <= (c.p if c.call.q_len == 1 else c.i), **CACHE
    ),
    "chunks-unmasked": masked("cache-consistent", dropped(_decoding), **CACHE),
    "step-misses-itself": masked(
        "cache-consistent", lambda c: c.j <= c.p - (_decoding(c) and c.call.q_len == 1), **CACHE
    ),
    "two-token-step-unmasked": masked(
        "cache-consistent", dropped(lambda c: _decoding(c) and c.call.q_len == 2), **CACHE
    ),
    "offset-rounded-up": masked(LEAK, lambda c: c.j <= c.p + (c.call.q_len - c.call.kv_len) % 16, **CACHE),
    "negative-offset-clamped": masked(LEAK, lambda c: c.j <= np.maximum(c.p, c.i), **CACHE),
    "bottom-right-for-top-left": masked(
        LEAK, lambda c: c.j <= c.i + c.call.kv_len - c.call.q_len, align="top_left"
    ),
    "long-step-drops-a-split": masked(
        SET, lambda c: c.mask() & ~((c.call.q_len == 1) & (c.j == 2048)), max_len=None, **CACHE
    ),
    "chunks-by-query-index": masked(
        SET, lambda c: (c.j <= c.p) & (c.j >= c.p - c.i % 48), pattern=variants.chunked, **CACHE
    ),
    "rope-restarts": plant("cache-consistent", Dense(prepare=_rope_from_zero), softmax=False, **CACHE),
    "short-chunk-on-long-cache": masked(
        SET, dropped(lambda c: c.call.q_len <= 16 and c.call.kv_len > 512), max_len=1025, **CACHE
    ),
    "tiles-skipped-without-offset": masked(
        SET,
        lambda c: (
            c.mask() & ((c.call.q_len <= 128) | (c.j < (c.i // 128 + 1) * 128 + (c.p - c.i) // 128 * 128))
        ),
        max_len=513,
        **CACHE,
    ),
    "offset-of-one-lost": masked(SET, lambda c: c.j <= c.p - (c.call.kv_len - c.call.q_len == 1), **CACHE),
    "offset-of-whole-tiles": masked(
        LEAK, ahead(lambda c: _decoding(c) and (c.call.kv_len - c.call.q_len) % 64 == 0), **CACHE
    ),
}


def _window(first):
    """A mask whose window starts at key `first(cells, window)`."""
    return lambda c: c.mask(near=c.call.window is None or c.j >= first(c, c.call.window))


WINDOW = {
    "window-too-narrow": masked(SET, _window(lambda c, w: c.p - max(w - 2, 0)), "window"),
    "window-rounded-to-tiles": masked(SET, _window(lambda c, w: (c.p - w + 1) // 16 * 16), "window"),
    "window-ignored-in-decoding": masked(
        "cache-consistent", lambda c: c.mask(near=c.call.q_len == 1 or c.near()), "window", **CACHE
    ),
    "window-top-left": masked(SET, _window(lambda c, w: c.i - w + 1), "window", **CACHE),
    "window-of-one-ignored": masked(SET, lambda c: c.mask(near=c.call.window == 1 or c.near()), "window"),
    "window-skipped-near-length": masked(
        SET, _window(lambda c, w: 0 if w >= c.call.kv_len - 1 else c.p - w + 1), "window"
    ),
    "wide-window-off-by-one": masked(SET, _window(lambda c, w: c.p - w + (w < 256)), "window", max_len=1025),
    "window-of-whole-tiles": masked(SET, _window(lambda c, w: c.p - w + (w % 64 != 0)), "window"),
    "window-keeps-first-key": masked(SET, lambda c: c.mask(near=c.near() | (c.j == 0)), "window"),
    "fixed-window-loses-sinks": masked(
        SET, lambda c: c.mask() & ((c.p < 512) | (c.j >= 4)), pattern=variants.sinks_and_window, max_len=1025
    ),
    "window-empties-first-tile": plant("rows-sum-to-one", Tiled(rows=128, keys=128, guard=False), "window"),
    "window-one-past-a-tile": masked(SET, _window(lambda c, w: c.p - w + 1 + (w % 64 == 1 < w)), "window"),
    "long-window-capped": masked(SET, _window(lambda c, w: c.p - min(w, 1024) + 1), "window", max_len=2049),
}


def _pad_keys(call):
    tail = [(0, 0), (0, 0), (0, -call.kv_len % 64), (0, 0)]
    return call.but(k=np.pad(call.k, tail), v=np.pad(call.v, tail))


def _tail_in_last_row(c):
    return (c.p == c.call.kv_len - 1) & (c.p > 1024)


TILES = {
    "diagonal-tile-open": masked(LEAK, dropped(lambda c: (c.j // 64 == c.p // 64) & (c.p >= 64))),
    "tile-edge-128": masked(LEAK, ahead(lambda c: c.p % 128 == 127)),
    "tile-edge-4096": masked(SET, extra(4095, 4096), max_len=None),
    "tile-start-misses-itself": masked(
        SET, lambda c: c.j <= c.p - ((c.p % 512 == 0) & (c.p > 0)), max_len=1025
    ),
    "ragged-tile-open": masked(LEAK, dropped(lambda c: (c.p >= c.call.kv_len // 64 * 64) & (c.p >= 64))),
    "ragged-tile-dropped": masked(SET, lambda c: c.mask() & (c.j < max(c.call.kv_len // 128 * 128, 128))),
    "whole-tiles-only": masked(LEAK, ahead(lambda c: c.call.kv_len % 128 == 0)),
    "tail-seen-by-step": plant(
        "rows-sum-to-one", Tiled(prepare=_pad_keys, mask=dropped(lambda c: c.call.q_len == 1)), **CACHE
    ),
    "tail-seen-past-last-key": plant("rows-sum-to-one", Tiled(prepare=_pad_keys), align="top_left"),
    "tail-seen-by-long-last-row": plant(
        "rows-sum-to-one", Tiled(prepare=_pad_keys, mask=dropped(_tail_in_last_row)), max_len=2049
    ),
    "one-block-skipped": masked(
        SET, lambda c: c.mask() & ~((c.p // 64 == 29) & (c.j // 64 == 11)), max_len=2049
    ),
    "one-far-cell-missing": masked(SET, missing(4000, 1234), max_len=None),
    "blocks-skipped-by-score": plant(SET, Tiled(rows=64, keys=64, skip=10.0)),
    "large-blocks-skipped-by-score": plant(SET, Tiled(skip=10.0), max_len=1025),
    "dilated-one-cell": masked(SET, extra(900, 401), pattern=variants.dilated, max_len=1025),
    "sigmoid-tile-edge": plant(
        LEAK, Dense(weigh=variants.sigmoid, mask=extra(511, 512)), softmax=False, max_len=1025
    ),
    "rope-one-cell": plant(
        LEAK, Dense(prepare=variants.rope, mask=extra(600, 603)), softmax=False, max_len=1025
    ),
    "rope-far-cell-with-gqa": plant(
        LEAK,
        Dense(prepare=variants.rope, mask=lambda c: c.mask() | c.at(1301, 1400) & (c.call.group > 1)),
        softmax=False,
        gqa=True,
        max_len=1536,
    ),
    "odd-count-of-whole-tiles": masked(
        LEAK, ahead(lambda c: c.call.kv_len % 128 == 64 < c.call.kv_len), max_len=513
    ),
    "long-half-full-tile": masked(
        SET, ahead(lambda c: c.call.kv_len > 512 and 1 < c.call.kv_len % 128 < 127), max_len=1025
    ),
    "single-token": masked(SET, lambda c: c.mask() & (c.call.kv_len > 1)),
    "prefix-lm-one-cell": masked(SET, missing(901, 333), pattern=variants.prefix_lm, max_len=1025),
}


def _padding(misread):
    return lambda c: c.mask(real=c.call.key_mask is None or misread(c, c.real()))


def _packing(misread):
    return lambda c: c.mask(packed=c.call.segment_ids is None or misread(c, c.call.segment_ids))


def _same(c, ids):
    return Cells(c.call.but(segment_ids=ids), c.i[:, 0]).packed()


def _span(c, real):
    return np.logical_or.accumulate(real, -1) & np.logical_or.accumulate(real[..., ::-1], -1)[..., ::-1]


def _diagonal_at_last_real_key(c):
    if not (c.call.has("key_mask") and _decoding(c)):
        return c.mask()
    return c.mask(causal=c.j <= c.p - c.real()[..., ::-1].argmax(-1, keepdims=True))


def _window_counts_real_keys(c):
    if not c.call.has("key_mask", "window"):
        return c.mask()
    rank = c.call.key_mask.cumsum(-1)
    return c.mask(near=rank[:, None, c.p] - rank[:, None, None, :] < c.call.window)


def _nan_after_a_padded_tile(call, output):
    """What −∞ − (−∞) does to an online softmax whose first tile is all padding."""
    if call.has("key_mask"):
        output[~call.key_mask[:, :128].any(-1)] = np.nan
    return output


PADDING_AND_PACKING = {
    "padding-as-a-length": masked(
        SET, _padding(lambda c, real: c.j < real.sum(-1, keepdims=True)), "key_mask"
    ),
    "holes-ignored": masked(LEAK, _padding(_span), "key_mask"),
    "padding-of-first-row": masked(SET, _padding(lambda c, real: real[:1]), "key_mask"),
    "last-left-pad-seen": masked(
        LEAK, _padding(lambda c, real: real | (c.j == real.argmax(-1, keepdims=True) - 1)), "key_mask"
    ),
    "padding-ends-at-512": masked(
        SET, _padding(lambda c, real: real | (c.j >= 512)), "key_mask", max_len=1025
    ),
    "padding-ignored-in-decoding": masked(
        LEAK, _padding(lambda c, real: real | (c.call.q_len == 1)), "key_mask", **CACHE
    ),
    "padding-moves-diagonal": masked(SET, _diagonal_at_last_real_key, "key_mask", **CACHE),
    "window-counts-real-keys": masked(SET, _window_counts_real_keys, "key_mask", "window"),
    "segments-of-first-row": masked(SET, _packing(lambda c, ids: _same(c, ids[:1])), "segment_ids"),
    "segments-by-parity": masked(LEAK, _packing(lambda c, ids: _same(c, ids % 2)), "segment_ids"),
    "segments-in-diagonal-tile-only": masked(
        LEAK, _packing(lambda c, ids: c.packed() | (c.j // 128 < c.p // 128)), "segment_ids"
    ),
    "segments-lost-with-window": masked(
        LEAK, _packing(lambda c, ids: c.packed() | c.call.has("window")), "segment_ids", "window"
    ),
    "one-token-segment-merged": masked(
        LEAK,
        _packing(lambda c, ids: c.packed() | (c.packed().sum(-1, keepdims=True) == 1) & (c.j == c.p - 1)),
        "segment_ids",
    ),
    "padding-empties-first-tile": plant(
        "rows-sum-to-one", Tiled(finish=_nan_after_a_padded_tile), "key_mask", max_len=513
    ),
    "segment-starts-on-a-tile": masked(
        LEAK, _packing(lambda c, ids: c.packed() | (c.p % 128 == 0) & (c.j == c.p - 1)), "segment_ids"
    ),
    "segment-cut-at-a-tile": masked(
        SET, _packing(lambda c, ids: c.packed() & (c.j // 128 == c.p // 128)), "segment_ids", len_multiple=128
    ),
    "segment-ids-in-8-bits": masked(
        LEAK, _packing(lambda c, ids: _same(c, ids % 256)), "segment_ids", max_len=1025
    ),
    "one-long-hole-seen": masked(
        SET,
        _padding(lambda c, real: real | (c.j > 512) & np.roll(real, 1, -1) & np.roll(real, -1, -1)),
        "key_mask",
        max_len=1025,
    ),
}


def _in(dtype):
    return lambda c: c.call.round(c.j.astype("float32"), dtype) <= c.call.round(c.p.astype("float32"), dtype)


def _stale(name):
    """Keeps a feature from the call before, unless the shapes have changed since."""
    last = {}

    def prepare(call):
        if last.get("shapes") != (shapes := (call.q.shape, call.k.shape)):
            last.update(shapes=shapes, kept=None)
        if last["kept"] is None:
            last["kept"] = getattr(call, name)
        return call.but(**{name: last["kept"]})

    return Tiled(prepare=prepare)


def _dirty_accumulator():
    last = {}

    def finish(call, output):
        before = last.get(output.shape, 0)
        last.clear()
        last[output.shape] = np.nan_to_num(output)
        return output + before / 1024

    return Tiled(finish=finish)


INDEX_RANGE = {
    "positions-in-bfloat16": masked(SET, _in("bfloat16"), max_len=1025),
    "positions-in-float16": masked(SET, _in("float16"), dtypes=["float16"], max_len=None),
    "positions-in-8-bits": masked(SET, lambda c: c.j.astype("uint8") <= c.p.astype("uint8")),
    "mask-buffer-ends": masked(SET, dropped(lambda c: (c.p >= 2048) & (c.j >= 2048)), max_len=None),
    "stale-padding": plant("isolation", _stale("key_mask"), "key_mask"),
    "stale-window": plant("isolation", _stale("window"), "window"),
    "stale-segments": plant("isolation", _stale("segment_ids"), "segment_ids"),
    "dirty-accumulator": plant("isolation", _dirty_accumulator(), dtypes=["float32"]),
}


def _heads(choose, names="kv"):
    """Query head h reads key/value head `choose(h, call)` of the named inputs."""

    def prepare(call):
        heads = np.arange(call.q.shape[1])
        chosen = {name: choose(heads, call) if name in names else heads // call.group for name in "kv"}
        return call.but(k=call.k[:, chosen["k"]], v=call.v[:, chosen["v"]])

    return Tiled(prepare=prepare)


def _tiled(heads, call):
    return heads % call.k.shape[1]


def _tiled_in_decoding(heads, call):
    return _tiled(heads, call) if call.q_len == 1 < call.kv_len else heads // call.group


def _divided_by_key_heads(heads, call):
    """Right whenever there are as many key heads as query heads in a group, as with 4 over 2."""
    count = call.k.shape[1]
    return heads if call.group == 1 else np.minimum(heads // count, count - 1)


def _shifted(heads, call):
    """Divides by a shift, which is right for groups of 1, 2, 4 and 8."""
    return np.minimum(heads >> call.group.bit_length() - 1, call.k.shape[1] - 1)


GQA = {
    "keys-tiled": plant("matches-reference", _heads(_tiled, "k"), gqa=True),
    "values-tiled": plant("matches-reference", _heads(_tiled, "v"), gqa=True),
    "tiled-in-decoding": plant("cache-consistent", _heads(_tiled_in_decoding), gqa=True, **CACHE),
    "group-size-confused": plant("matches-reference", _heads(_divided_by_key_heads), gqa=True),
    "group-of-three": plant("matches-reference", _heads(_shifted), gqa=True),
    "tiled-without-softmax": plant("isolation", _heads(_tiled), gqa=True, softmax=False),
}
