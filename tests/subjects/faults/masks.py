"""Masks that are wrong everywhere, or on one code path."""

import numpy as np

from tests.subjects import variants
from tests.subjects.dense import Dense
from tests.subjects.faults.fault import CACHE, Fault, ahead, dropped, masked, plant
from tests.subjects.tiled import Tiled

LEAK, SET = "future-weight-zero", "visible-set"
EVERY_DTYPE = ["float32", "bfloat16", "float16", "float64"]


def _leak_faintly(call, output):
    """Adds a ten-thousandth of the next value."""
    return output + 1e-4 * np.pad(call.v[:, :, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)])


def _ignore_strides(call):
    return call.but(k=call.k.ravel(order="K").reshape(call.k.shape))


def _swap_heads_and_tokens(call):
    q, k, v = (array.swapaxes(1, 2) for array in (call.q, call.k, call.v))
    return call.but(q=q, k=k, v=v, kv_len=k.shape[2])


def _first_head_bias(call):
    return call.but(bias=call.bias[:, :1]) if call.has("bias") else call


def _first_row_bias(call):
    return call.but(bias=call.bias[:1]) if call.has("bias") else call


def _next_row_bias(call):
    rows = np.arange(call.q_len)
    return (
        call.but(bias=call.bias[:, :, rows + (rows == 599) * (call.q_len > 600)])
        if call.has("bias")
        else call
    )


def _scale_q_in_place(call):
    call.q[...] *= call.factor
    return call.but(scale=1.0)


def _fold_mask_into_bias(call):
    if call.has("bias"):
        call.bias[..., np.triu(np.ones(call.bias.shape[2:], bool), 1)] = -np.inf
    return call


def _zero_padded_values(call):
    if call.has("key_mask"):
        call.v[...] *= call.key_mask[:, None, :, None]
    return call


def _leak_faintly_once(call, output):
    if call.kv_len > 900:
        output[:, :, 700] += 1e-6 * call.v[:, :, 900]
    return output


WRONG_MASK = {
    "transposed": masked(LEAK, lambda c: c.j >= c.p),
    "inverted": masked(LEAK, lambda c: c.j > c.p),
    "misses-itself": masked(SET, lambda c: (c.j < c.p) | (c.j == 0)),
    "boolean-added": plant(LEAK, Dense(hide=lambda call, logits, mask: logits + mask)),
    "first-query-sees-all": masked(LEAK, dropped(lambda c: c.p == 0)),
    "last-key-seen-by-all": masked(LEAK, dropped(lambda c: c.j == c.call.kv_len - 1)),
    "faint-next-value": plant(LEAK, Tiled(finish=_leak_faintly), dtypes=["float32"]),
    "prefix-too-long": masked(LEAK, dropped(lambda c: c.j < 6), pattern=variants.prefix_lm),
    "prefix-ignored": masked(SET, lambda c: c.j <= c.p, pattern=variants.prefix_lm),
    "dilation-by-key": masked(SET, lambda c: (c.j <= c.p) & (c.j % 3 == 0), pattern=variants.dilated),
    "sigmoid-one-ahead": plant(LEAK, Dense(weigh=variants.sigmoid, mask=ahead(lambda c: 1)), softmax=False),
    "linear-open-chunk": Fault(LEAK, variants.linear(inside=dropped(lambda c: c.p >= 64), max_len=257)),
    "faint-far-cell": plant(LEAK, Tiled(finish=_leak_faintly_once), dtypes=["float32"], max_len=1025),
}

ONE_PATH = {
    "with-bias": masked(LEAK, dropped(lambda c: c.call.has("bias")), "bias"),
    "with-scale": masked(LEAK, dropped(lambda c: c.call.has("scale")), "scale"),
    "with-softcap": masked(LEAK, ahead(lambda c: c.call.has("softcap")), "softcap"),
    "with-window": masked(LEAK, dropped(lambda c: c.call.has("window")), "window"),
    "with-segments": masked(LEAK, dropped(lambda c: c.call.has("segment_ids")), "segment_ids"),
    "with-gqa": masked(LEAK, ahead(lambda c: c.call.group > 1), gqa=True),
    "with-one-key-head": masked(LEAK, ahead(lambda c: c.call.group > 1 == c.call.k.shape[1]), gqa=True),
    "in-float16": masked(LEAK, ahead(lambda c: c.call.dtype == "float16"), dtypes=EVERY_DTYPE),
    "in-float64": masked(LEAK, ahead(lambda c: c.call.dtype == "float64"), dtypes=EVERY_DTYPE),
    "at-head-size-128": masked(LEAK, ahead(lambda c: c.call.size == 128)),
    "at-head-size-256": masked(LEAK, ahead(lambda c: c.call.size > 128)),
    "at-declared-size-96": masked(LEAK, ahead(lambda c: c.call.size == 96), head_dims=[32, 64, 96, 128, 160]),
    "at-odd-head-sizes": masked(LEAK, ahead(lambda c: c.call.size % 2)),
    "in-later-heads": masked(LEAK, ahead(lambda c: c.head >= 4)),
    "in-last-odd-head": masked(
        LEAK, ahead(lambda c: (c.head == c.head.max()) & (c.head % 2 == 0) & (c.head > 0))
    ),
    "in-later-batch-rows": masked(LEAK, ahead(lambda c: c.batch >= 2)),
    "with-one-head-alone": masked(LEAK, ahead(lambda c: c.head.size * c.batch.size == 1)),
    "when-not-contiguous": masked(LEAK, ahead(lambda c: not c.call.q.flags.c_contiguous), dtypes=["float32"]),
    "in-grad-mode": masked(LEAK, ahead(lambda c: c.call.recording), grad=True),
    "outside-grad-mode": masked(LEAK, ahead(lambda c: not c.call.recording), grad=True),
    "with-window-and-padding": masked(
        LEAK, dropped(lambda c: c.call.has("window", "key_mask")), "window", "key_mask", "scale"
    ),
    "with-softcap-and-bias": masked(
        LEAK, ahead(lambda c: c.call.has("softcap", "bias")), "softcap", "bias", "window"
    ),
    "with-gqa-and-segments": masked(
        LEAK, ahead(lambda c: c.call.group > 1 and c.call.has("segment_ids")), "segment_ids", gqa=True
    ),
    "with-float16-and-padding": masked(
        LEAK,
        ahead(lambda c: c.call.dtype == "float16" and c.call.has("key_mask")),
        "key_mask",
        dtypes=EVERY_DTYPE,
    ),
    "with-window-at-size-128": masked(
        LEAK, ahead(lambda c: c.call.has("window") and c.call.size == 128), "window"
    ),
    "past-2048-tokens": masked(SET, ahead(lambda c: c.call.kv_len > 2048), max_len=None),
    "long-in-float16": masked(
        SET, ahead(lambda c: (c.p > 1024) & (c.call.dtype == "float16")), dtypes=EVERY_DTYPE[:3], max_len=2049
    ),
    "long-in-second-head": masked(SET, ahead(lambda c: (c.p > 512) & (c.head == 1)), max_len=1025),
    "long-in-second-row": masked(SET, ahead(lambda c: (c.p > 512) & (c.batch == 1)), max_len=1025),
    "long-in-grad-mode": masked(
        SET, ahead(lambda c: (c.p > 512) & c.call.recording), grad=True, max_len=1025
    ),
    "long-at-size-128": masked(SET, ahead(lambda c: (c.p > 512) & (c.call.size == 128)), max_len=1025),
    "long-with-bias": masked(SET, ahead(lambda c: (c.p > 512) & c.call.has("bias")), "bias", max_len=1025),
    "long-with-softcap-and-padding": masked(
        SET,
        ahead(lambda c: (c.p > 512) & c.call.has("softcap", "key_mask")),
        "softcap",
        "key_mask",
        max_len=1025,
    ),
    "alibi-with-padding": plant(
        LEAK,
        Dense(weigh=variants.alibi, mask=dropped(lambda c: c.call.has("key_mask"))),
        "key_mask",
        softmax=False,
    ),
    "in-ninth-head": masked(LEAK, ahead(lambda c: c.head >= 8)),
    "at-small-head-sizes": masked(LEAK, ahead(lambda c: c.call.size == 32)),
    "at-head-size-80": masked(LEAK, ahead(lambda c: 64 < c.call.size < 128)),
    "with-nothing-padded": masked(
        LEAK, dropped(lambda c: c.call.has("key_mask") and c.call.key_mask.all()), "key_mask"
    ),
    "with-one-segment": masked(
        LEAK, dropped(lambda c: c.call.has("segment_ids") and not np.ptp(c.call.segment_ids)), "segment_ids"
    ),
    "with-window-past-length": masked(
        LEAK, dropped(lambda c: (c.call.window or 0) >= c.call.kv_len), "window"
    ),
    "with-scale-of-one": masked(LEAK, dropped(lambda c: c.call.scale == 1), "scale"),
    "at-size-128-in-float16": masked(
        LEAK, ahead(lambda c: c.call.size == 128 and c.call.dtype == "float16"), dtypes=EVERY_DTYPE
    ),
    "long-in-fourth-head": masked(SET, ahead(lambda c: (c.p > 512) & (c.head == 3)), max_len=1025),
    "with-segments-and-left-padding": masked(
        LEAK,
        dropped(lambda c: c.call.has("segment_ids", "key_mask") and not c.call.key_mask[:, 0].all()),
        "segment_ids",
        "key_mask",
    ),
    "with-unlike-strides": masked(
        LEAK, ahead(lambda c: c.call.k.strides != c.call.v.strides), dtypes=["float32"]
    ),
    "with-windows-of-100": masked(
        LEAK,
        dropped(lambda c: c.call.has("window")),
        "window",
        supports=lambda case: (case.window or 0) % 100 == 0,
    ),
    "with-groups-of-16": masked(
        LEAK, ahead(lambda c: c.call.group > 1), gqa=True, supports=lambda case: case.group in (1, 16)
    ),
    "with-eight-heads-past-a-tile": masked(
        LEAK, ahead(lambda c: c.p == 63), supports=lambda case: case.heads == 8
    ),
    "long-with-gqa": masked(SET, ahead(lambda c: (c.p > 2048) & (c.call.group > 1)), gqa=True, max_len=None),
}

# The mask is right in these. They break the rest of the contract.
OTHER = {
    "layout-misdeclared": plant(
        SET, Tiled(prepare=_swap_heads_and_tokens, finish=lambda call, out: out.swapaxes(1, 2))
    ),
    "all-nan": plant(SET, Tiled(finish=lambda call, out: out * np.nan)),
    "strides-ignored": plant("matches-reference", Tiled(prepare=_ignore_strides), dtypes=["float32"]),
    "scale-ignored": plant("matches-reference", Tiled(prepare=lambda call: call.but(scale=None)), "scale"),
    "softcap-ignored": plant(
        "matches-reference", Tiled(prepare=lambda call: call.but(softcap=None)), "softcap"
    ),
    "scale-of-padded-size": plant(
        "matches-reference", Tiled(prepare=lambda call: call.but(scale=(-(-call.size // 32) * 32) ** -0.5))
    ),
    "bias-of-first-head": plant("matches-reference", Tiled(prepare=_first_head_bias), "bias"),
    "bias-of-first-row": plant("matches-reference", Tiled(prepare=_first_row_bias), "bias"),
    "bias-of-next-row": plant("matches-reference", Tiled(prepare=_next_row_bias), "bias", max_len=1025),
    "overwrites-q": plant("isolation", Tiled(prepare=_scale_q_in_place), dtypes=["float32"]),
    "overwrites-bias": plant("isolation", Tiled(prepare=_fold_mask_into_bias), "bias", dtypes=["float32"]),
    "overwrites-padded-v": plant(
        "isolation", Tiled(prepare=_zero_padded_values), "key_mask", dtypes=["float32"]
    ),
    "batch-rows-mix": plant("isolation", Tiled(finish=lambda call, out: out + (out[:1] - out) / 512)),
    "heads-mix": plant("isolation", Tiled(finish=lambda call, out: out + (out[:, -1:] - out) / 512)),
    "overwrites-in-decoding": plant(
        "isolation",
        Tiled(prepare=lambda call: _scale_q_in_place(call) if call.q_len == 1 < call.kv_len else call),
        dtypes=["float32"],
        **CACHE,
    ),
}
