"""Chunked linear attention, checked as a kernel and as a whole layer.

    causalcheck run --backend examples/linear_attention.py:kernel,examples/linear_attention.py:layer

`softmax=False` leaves the clauses that hold for any causal mixing, whatever its weights are.
"""

import torch
import torch.nn.functional as F
from torch import nn

import causalcheck

CHUNK = 32


@causalcheck.attention(framework="torch", grad=True, softmax=False)
def kernel(q, k, v):
    """Inside a chunk, a masked product. Across chunks, a running sum of k·vᵀ."""
    q, k = F.elu(q) + 1, F.elu(k) + 1
    # A column of ones makes the last output channel the denominator.
    v = F.pad(v, (0, 1), value=1.0)
    state = q.new_zeros(*q.shape[:2], k.shape[-1], v.shape[-1])
    chunks = []
    for q_chunk, k_chunk, v_chunk in zip(*(x.split(CHUNK, dim=2) for x in (q, k, v)), strict=True):
        chunks.append(q_chunk @ state + (q_chunk @ k_chunk.mT).tril() @ v_chunk)
        state = state + k_chunk.mT @ v_chunk
    mixed = torch.cat(chunks, dim=2)
    return mixed[..., :-1] / (mixed[..., -1:] + 1e-6)


class LinearAttention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.out(kernel(q, k, v).transpose(1, 2).flatten(2))


@causalcheck.model(time_axis=1)
def layer():
    torch.manual_seed(0)
    # Longer than two chunks, so that the running sum is used.
    return LinearAttention(width=32, heads=2), torch.randn(2, 2 * CHUNK + 5, 32)
