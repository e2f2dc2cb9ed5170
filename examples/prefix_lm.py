"""A prefix LM: the first tokens all see each other, and the rest are causal.

    causalcheck run --backend examples/prefix_lm.py:prefix_lm

`pattern` takes the place of `j <= i` in every clause. Without it, this kernel fails for seeing its future.
"""

import torch
import torch.nn.functional as F

import causalcheck

PREFIX = 6


@causalcheck.attention(
    framework="torch",
    dtypes=["float32", "bfloat16"],
    grad=True,
    max_len=1025,
    pattern=lambda i, j: (j <= i) | (j < PREFIX),
)
def prefix_lm(q, k, v):
    length = q.shape[2]
    visible = torch.ones(length, length, dtype=torch.bool).tril()
    visible[:, :PREFIX] = True
    return F.scaled_dot_product_attention(q, k, v, attn_mask=visible)
