"""A kernel for packed documents of unequal length, with the `cu_seqlens` interface of FlashAttention.

    causalcheck run --backend examples/varlen.py:packed

The kernel keeps its own interface. A few lines turn `segment_ids` into the offsets that it takes.
"""

import itertools

import torch
import torch.nn.functional as F

import causalcheck


def varlen_attention(q, k, v, cu_seqlens):
    """q, k and v are `[total tokens, heads, head_dim]`. Document n is `cu_seqlens[n]:cu_seqlens[n + 1]`."""
    documents = []
    for start, stop in itertools.pairwise(cu_seqlens.tolist()):
        one = [x[None, start:stop].transpose(1, 2) for x in (q, k, v)]
        documents.append(F.scaled_dot_product_attention(*one, is_causal=True)[0].transpose(0, 1))
    return torch.cat(documents)


@causalcheck.attention(framework="torch", layout="bshd", dtypes=["float32", "bfloat16"], grad=True)
def packed(q, k, v, *, segment_ids=None):
    # A document starts with each batch row, and wherever the id changes.
    starts = torch.zeros(q.shape[:2], dtype=torch.bool)
    starts[:, 0] = True
    if segment_ids is not None:
        starts[:, 1:] = segment_ids[:, 1:] != segment_ids[:, :-1]
    cu_seqlens = F.pad(starts.flatten().nonzero()[:, 0], (0, 1), value=starts.numel())
    return varlen_attention(q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), cu_seqlens).reshape(q.shape)
