"""Kernels that take a moment to check. Each test's project gets a copy of this file."""

import numpy as np

import causalcheck

declared = causalcheck.attention(framework="numpy", max_len=9, head_dims=[8])


def attend(q, k, v, ahead=0, blind=False):
    scores = q.astype(np.float64) @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    i, j = np.indices(scores.shape[-2:])
    visible = (j <= i + ahead) & ~(blind & (j == 0) & (i > 0))
    scores = np.where(visible, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ v).astype(q.dtype)


@declared
def sound(q, k, v):
    return attend(q, k, v)


@declared
def peeks(q, k, v):
    return attend(q, k, v, ahead=1)


@declared
def peeks_at_nine(q, k, v):
    return attend(q, k, v, ahead=q.shape[2] == 9)


@declared
def raises(q, k, v):
    raise RuntimeError("no such luck")


@causalcheck.attention(framework="numpy", supports=lambda case: False)
def takes_nothing(q, k, v):
    return attend(q, k, v)
