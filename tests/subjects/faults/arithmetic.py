"""Faults in how or where a right mask is applied, and in what is computed around it."""

import math

import numpy as np
import torch

from tests.subjects import variants
from tests.subjects.calls import Cells
from tests.subjects.dense import Dense, added, hide, selected
from tests.subjects.faults.fault import CACHE, Fault, ahead, dropped, extra, missing, plant
from tests.subjects.tiled import Tiled, backward

FUTURE = "future-independence"


def _open(call, logits, mask):
    return logits


def _cap_after_mask(call, logits, mask):
    hidden = hide(call, logits, mask)
    return call.softcap * torch.tanh(hidden / call.softcap) if call.has("softcap") else hidden


def _finite_padding(call, logits, mask):
    cells = Cells(call)
    return added(-1e4)(call, hide(call, logits, torch.tensor(cells.mask(real=True))), mask)


def _finite_window(call, logits, mask):
    return selected(-1e4)(call, logits, mask).masked_fill(torch.tensor(~Cells(call).causal()), -torch.inf)


def _finite_in_grad_mode(call, logits, mask):
    return selected(-1e4 if call.recording else -torch.inf)(call, logits, mask)


def _finite_when_long(call, logits, mask):
    return selected(-1e4 if call.kv_len > 512 else -torch.inf)(call, logits, mask)


def _renormalise(call, logits, mask):
    weights = logits.softmax(-1) * mask
    return weights / weights.sum(-1, keepdim=True)


def _clamp_exponent(call, logits, mask):
    weights = (logits - logits.amax(-1, keepdim=True)).clamp(min=-30).exp()
    return weights / weights.sum(-1, keepdim=True)


def _quantised(array, axes):
    step = np.abs(array).max(axes, keepdims=True).clip(min=1e-30) / 127
    return np.round(array / step) * step


def _quantise_k_by_block(call):
    blocks = np.split(call.k, range(64, call.kv_len, 64), 2)
    return call.but(k=np.concatenate([_quantised(block, (2, 3)) for block in blocks], 2))


def _centre_k(call):
    """The softmax ignores a shift of K, so only rounding carries the future back."""
    return call.but(k=call.round(call.k - call.k.mean(2, keepdims=True)))


def _rescale_large_v(call):
    """Guards against overflow by shrinking V if any of it is large, which ordinary inputs never are."""
    return call.but(v=call.v / max(1.0, float(np.abs(call.v).max()) / 256))


def _sigmoid_by_length(call, logits, mask):
    return (logits - math.log(call.kv_len)).sigmoid()


def _diagonal_tile(c):
    return c.j // 64 == c.p // 64


FINITE_FILL = {
    "selected-1e4": plant("mask-fill", Dense(hide=selected(-1e4))),
    "selected-5e4": plant("mask-fill", Dense(hide=selected(-5e4)), dtypes=["float32"]),
    "added-1e5": plant("mask-fill", Dense(hide=added(-1e5))),
    "added-1e4-in-float16": plant("mask-fill", Dense(hide=added(-1e4), narrow=True), dtypes=["float16"]),
    "added-100": plant("mask-fill", Dense(hide=added(-100.0))),
    "finite-for-padding": plant("mask-fill", Dense(hide=_finite_padding), "key_mask"),
    "finite-for-window": plant("mask-fill", Dense(hide=_finite_window), "window"),
    "finite-in-grad-mode": plant("mask-fill", Dense(hide=_finite_in_grad_mode), grad=True),
    "finite-when-long": plant("mask-fill", Dense(hide=_finite_when_long), max_len=1025),
    "softcap-after-mask": plant("future-weight-zero", Dense(hide=_cap_after_mask), "softcap"),
    "exponent-clamped": plant("future-weight-zero", Dense(weigh=_clamp_exponent)),
    "sigmoid-zero-fill": plant(
        "future-weight-zero", Dense(hide=selected(0.0), weigh=variants.sigmoid), softmax=False
    ),
    "sink-logit-added-1e4": plant(FUTURE, Dense(hide=added(-1e4), weigh=variants.sink_logit), softmax=False),
}

WRONG_PLACE = {
    "renormalised-after-softmax": plant(FUTURE, Dense(hide=_open, weigh=_renormalise)),
    "future-in-maximum": plant(FUTURE, Tiled(only={"maximum": dropped(lambda c: True)})),
    "diagonal-tile-in-maximum": plant(FUTURE, Tiled(only={"maximum": dropped(_diagonal_tile)})),
    "padding-in-maximum": plant(FUTURE, Tiled(only={"maximum": lambda c: c.mask(real=True)}), "key_mask"),
    "next-key-in-denominator": plant("rows-sum-to-one", Tiled(only={"denominator": ahead(lambda c: 1)})),
    "padding-in-denominator": plant(
        "rows-sum-to-one", Tiled(only={"denominator": lambda c: c.mask(real=True)}), "key_mask"
    ),
    "one-cell-in-denominator": plant(FUTURE, Tiled(only={"denominator": extra(1500, 1900)}), max_len=2049),
    "one-cell-in-maximum": plant(FUTURE, Tiled(only={"maximum": extra(1023, 1024)}), max_len=2049),
    "one-cell-in-numerator": plant("visible-set", Tiled(only={"numerator": extra(1500, 1900)}), max_len=2049),
    "one-cell-not-in-numerator": plant(
        "visible-set", Tiled(only={"numerator": missing(1900, 7)}), max_len=2049
    ),
}

STATISTICS = {
    "k-scale-per-tensor": plant(FUTURE, Tiled(prepare=lambda call: call.but(k=_quantised(call.k, (2, 3))))),
    "k-scale-per-block": plant(FUTURE, Tiled(prepare=_quantise_k_by_block)),
    "q-scale-per-tensor": plant(FUTURE, Tiled(prepare=lambda call: call.but(q=_quantised(call.q, (2, 3))))),
    "v-scale-per-channel": plant(FUTURE, Tiled(prepare=lambda call: call.but(v=_quantised(call.v, 2)))),
    "k-centred": plant(FUTURE, Tiled(prepare=_centre_k)),
    "large-v-rescaled": plant(FUTURE, Tiled(prepare=_rescale_large_v)),
    "linear-normaliser": Fault(
        FUTURE, variants.linear(normaliser=lambda k: k.sum(2, keepdim=True), max_len=257)
    ),
    "sigmoid-bias-by-length": plant(
        "cache-consistent", Dense(weigh=_sigmoid_by_length), softmax=False, **CACHE
    ),
}


def _backward(only, *features, **declaration):
    return plant("gradients", Tiled(only=only), *features, grad=True, **declaration)


def _straight_through(call, logits, mask):
    """Hidden weights are 0 going forward, and have a slope going back."""
    leaky = (logits * ~mask).clamp(-1, 1)
    return hide(call, logits, mask).softmax(-1) + (leaky - leaky.detach()) / 64


BACKWARD_PASS = {
    "backward-one-ahead": _backward(backward(ahead(lambda c: 1))),
    "backward-in-jax": _backward(backward(ahead(lambda c: 1)), framework="jax"),
    "backward-top-left": _backward(backward(lambda c: c.j <= c.i), **CACHE),
    "backward-ignores-window": _backward(backward(lambda c: c.mask(near=True)), "window"),
    "backward-ignores-segments": _backward(backward(lambda c: c.mask(packed=True)), "segment_ids"),
    "backward-in-later-head": _backward(backward(ahead(lambda c: c.head >= 1))),
    "dq-diagonal-tile": _backward({"dq": dropped(_diagonal_tile)}),
    "dk-misses-diagonal": _backward({"dk": lambda c: c.j < c.p}),
    "dv-ignores-padding": _backward({"dv": lambda c: c.mask(real=True)}, "key_mask"),
    "dq-one-extra-cell": _backward({"dq": extra(700, 900)}, max_len=1025),
    "dk-one-missing-cell": _backward({"dk": missing(1000, 301)}, max_len=1025),
    "dv-one-extra-cell": _backward({"dv": extra(1023, 1024)}, max_len=1025),
    "dk-long-window-too-wide": _backward(
        {"dk": lambda c: c.mask(near=c.near() | (c.p > 512) & (c.p - c.j == c.call.window))},
        "window",
        max_len=1025,
    ),
    "straight-through-mask": plant("gradients", Dense(hide=_open, weigh=_straight_through), grad=True),
    "rope-backward-leak": plant(
        "gradients",
        Dense(prepare=variants.rope, hide=_open, weigh=_straight_through),
        softmax=False,
        grad=True,
    ),
}
