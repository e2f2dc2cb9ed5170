"""Faults in how or where a right mask is applied, and in what is computed around it."""

import math

import numpy as np
import torch

from causalcheck import attention
from tests.subjects import variants
from tests.subjects.calls import Cells
from tests.subjects.dense import Dense, added, hide, positions, selected
from tests.subjects.faults.fault import CACHE, SHORT, Fault, ahead, dropped, extra, missing, plant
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


def _finite_where(path):
    return selected(lambda call: -1e4 if path(call) else -torch.inf)


def _renormalise(call, logits, mask):
    weights = logits.softmax(-1) * mask
    return weights / weights.sum(-1, keepdim=True)


def _clamp_exponent(call, logits, mask):
    weights = (logits - logits.amax(-1, keepdim=True)).clamp(min=-30).exp()
    return weights / weights.sum(-1, keepdim=True)


def _floored_softmax(call, logits, mask):
    """With a guard against 0/0, a row whose logits all lie far below the floor comes out as zeros."""
    powers = (logits - logits.amax(-1, keepdim=True).clamp(min=-1e4)).exp()
    return powers / powers.sum(-1, keepdim=True).clamp(min=1e-30)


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


def _hide_zero_scores(call, logits, mask):
    """Zeroes the future, and then takes every zero for the future."""
    return hide(call, logits, mask & (logits != 0))


FINITE_FILL = {
    "selected-1e4": plant("mask-fill", Dense(hide=selected(-1e4))),
    "selected-5e4": plant("mask-fill", Dense(hide=selected(-5e4)), dtypes=["float32"]),
    "added-1e5": plant("mask-fill", Dense(hide=added(-1e5))),
    "added-1e4-in-float16": plant("mask-fill", Dense(hide=added(-1e4), narrow=True), dtypes=["float16"]),
    "added-100": plant("mask-fill", Dense(hide=added(-100.0))),
    "finite-for-padding": plant("mask-fill", Dense(hide=_finite_padding), "key_mask"),
    "finite-for-window": plant("mask-fill", Dense(hide=_finite_window), "window"),
    "finite-in-grad-mode": plant(
        "mask-fill", Dense(hide=_finite_where(lambda call: call.recording)), grad=True
    ),
    "finite-when-long": plant(
        "mask-fill", Dense(hide=_finite_where(lambda call: call.kv_len > 512)), max_len=1025
    ),
    "softcap-after-mask": plant("future-weight-zero", Dense(hide=_cap_after_mask), "softcap"),
    "exponent-clamped": plant("future-weight-zero", Dense(weigh=_clamp_exponent)),
    "sigmoid-zero-fill": plant(
        "future-weight-zero", Dense(hide=selected(0.0), weigh=variants.sigmoid), softmax=False
    ),
    "sink-logit-added-1e4": plant(FUTURE, Dense(hide=added(-1e4), weigh=variants.sink_logit), softmax=False),
    "softcap-after-mask-in-float16": plant(
        "future-weight-zero", Dense(hide=_cap_after_mask), "softcap", dtypes=["float16"]
    ),
    "maximum-starts-at-5e4": plant("mask-fill", Tiled(floor=-5e4)),
    "maximum-starts-at-1e4": plant("mask-fill", Dense(weigh=_floored_softmax)),
    "zero-scores-hidden": plant("rows-sum-to-one", Dense(hide=_hide_zero_scores)),
    "finite-in-chunks": plant(
        "mask-fill", Dense(hide=_finite_where(lambda call: call.q_len < call.kv_len)), **CACHE
    ),
    "finite-with-bias": plant("mask-fill", Dense(hide=_finite_where(lambda call: call.has("bias"))), "bias"),
}


def _extra_in_denominator(call, logits, mask):
    return hide(call, logits, torch.tensor(extra(511, 512)(Cells(call)))).softmax(-1) * mask


def _normalised_sigmoid(call, logits, mask):
    gates = logits.sigmoid()
    return gates * mask / (gates * torch.tensor(extra(383, 384)(Cells(call)))).sum(-1, keepdim=True)


WRONG_PLACE = {
    "renormalised-after-softmax": plant(FUTURE, Dense(hide=_open, weigh=_renormalise)),
    "future-in-maximum": plant(FUTURE, Tiled(only={"maximum": dropped(lambda c: True)})),
    "diagonal-tile-in-maximum": plant(FUTURE, Tiled(only={"maximum": dropped(_diagonal_tile)})),
    "padding-in-maximum": plant(FUTURE, Tiled(only={"maximum": lambda c: c.mask(real=True)}), "key_mask"),
    "next-key-in-denominator": plant("rows-sum-to-one", Tiled(only={"denominator": ahead(lambda c: 1)})),
    "padding-in-denominator": plant(
        "rows-sum-to-one", Tiled(only={"denominator": lambda c: c.mask(real=True)}), "key_mask"
    ),
    "one-cell-in-denominator": plant(
        "visible-set", Tiled(only={"denominator": extra(700, 900)}), max_len=1025
    ),
    "one-cell-in-maximum": plant("visible-set", Tiled(only={"maximum": extra(700, 900)}), max_len=1025),
    "one-cell-in-numerator": plant("visible-set", Tiled(only={"numerator": extra(1500, 1900)}), max_len=2049),
    "one-cell-not-in-numerator": plant(
        "visible-set", Tiled(only={"numerator": missing(1900, 7)}), max_len=2049
    ),
    "window-cell-in-denominator": plant(
        "future-independence",
        Tiled(
            only={"denominator": lambda c: c.mask(near=c.near() | (c.p > 512) & (c.p - c.j == c.call.window))}
        ),
        "window",
        max_len=1025,
    ),
    "diagonal-not-in-denominator": plant(
        "rows-sum-to-one", Tiled(only={"denominator": lambda c: (c.j < c.p) | (c.j == c.p) & (c.p < 64)})
    ),
    "sigmoid-sum-at-384": plant(
        FUTURE, Dense(hide=_open, weigh=_normalised_sigmoid), softmax=False, dtypes=["float32"], max_len=513
    ),
    "rope-cell-in-denominator": plant(
        FUTURE,
        Dense(prepare=variants.rope, hide=_open, weigh=_extra_in_denominator),
        softmax=False,
        max_len=1025,
    ),
}


def _best_block(call, logits, mask):
    """Each block of 64 queries sees itself and the earlier block that all its queries together like best."""
    p, j = positions(call)
    queries, keys = (torch.nn.functional.one_hot(each.flatten().long() // 64).float() for each in (p, j))
    votes = queries.T @ logits.nan_to_num(neginf=0) @ keys
    best = votes.masked_fill(torch.ones_like(votes).triu().bool(), -torch.inf).argmax(-1)[..., p // 64]
    return hide(call, logits, (j // 64 == best) | (j // 64 == p // 64)).softmax(-1)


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
    "k-scale-when-long": plant(
        FUTURE,
        Tiled(prepare=lambda call: call.but(k=_quantised(call.k, (2, 3))) if call.kv_len > 512 else call),
        max_len=1025,
    ),
    "blocks-chosen-by-all-queries": plant(FUTURE, Dense(weigh=_best_block), softmax=False),
}


def _backward(only, *features, **declaration):
    return plant("gradients", Tiled(only=only), *features, grad=True, **declaration)


def _straight_through(call, logits, mask):
    """Hidden weights are 0 going forward, and have a slope going back."""
    leaky = (logits * ~mask).clamp(-1, 1)
    return hide(call, logits, mask).softmax(-1) + (leaky - leaky.detach()) / 64


_SOUND, _FINITE = (Dense(hide=rule).declared() for rule in (hide, selected(-1e4)))


@attention(framework="torch", grad=True, max_len=SHORT)
def _finite_going_back(q, k, v):
    finite = _FINITE(q, k, v)
    return _SOUND(q, k, v).detach() + (finite - finite.detach())


def _cap_with_no_slope(call, logits, mask):
    if not call.has("softcap"):
        return hide(call, logits, mask)
    raw = call.q @ call.k.mT * call.factor
    return hide(call, logits.detach() + (raw - raw.detach()), mask)


def _scale_k_in_place(call):
    call.k[...] *= call.factor
    return call.but(k=call.k / call.factor)


BACKWARD_PASS = {
    "backward-finite-fill": Fault("gradients", _finite_going_back),
    "softcap-slope-left-out": plant("gradients", Dense(hide=_cap_with_no_slope), "softcap", grad=True),
    "backward-overwrites-k": plant(
        "isolation", Tiled(prepare_backward=_scale_k_in_place), dtypes=["float32"], grad=True
    ),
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
    "backward-in-float16": _backward(
        backward(ahead(lambda c: c.call.dtype == "float16")), dtypes=["float32", "bfloat16", "float16"]
    ),
    "backward-at-size-128": _backward(backward(ahead(lambda c: c.call.size == 128))),
    "dq-long-chunk-one-ahead": _backward(
        {"dq": ahead(lambda c: c.call.q_len < c.call.kv_len > 512)}, max_len=1025, **CACHE
    ),
    "backward-ignores-softcap": plant(
        "gradients", Tiled(prepare_backward=lambda call: call.but(softcap=None)), "softcap", grad=True
    ),
    "backward-ignores-bias": plant(
        "gradients", Tiled(prepare_backward=lambda call: call.but(bias=None)), "bias", grad=True
    ),
    "group-gradients-averaged": plant(
        "gradients", Tiled(gather=lambda heads: heads.mean(2)), gqa=True, grad=True
    ),
    "no-softmax-dv-one-cell": _backward({"dv": extra(511, 512)}, softmax=False, max_len=1025),
}
