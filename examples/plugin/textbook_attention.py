"""Attention as the textbook writes it. This package's entry point names it `textbook`."""

import numpy as np

import causalcheck


@causalcheck.attention(framework="numpy", dtypes=["float32", "float64"], max_len=1025)
def attend(q, k, v):
    length, size = q.shape[2:]
    logits = np.where(np.tri(length, dtype=bool), q @ k.swapaxes(2, 3) * size**-0.5, -np.inf)
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights @ v / weights.sum(-1, keepdims=True)
