"""A FlashAttention forward pass in Triton, with a fault at the edge of a tile, and its mend.

    causalcheck run --backend examples/triton_attention.py:faulty,examples/triton_attention.py:mended

The faulty loop over key tiles stops one key early. That matters only when the last query is the first
of its tile, at 65, 129, 193, ... tokens: one query then misses one key, its own.
With no GPU, the kernel runs under Triton's interpreter.
"""

import os

import torch

import causalcheck

ON_GPU = torch.cuda.is_available()
if not ON_GPU:
    # Triton reads this as it is imported.
    os.environ["TRITON_INTERPRET"] = "1"

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

TILE = 64


@triton.jit
def forward(q, k, v, out, length, scale, SIZE: tl.constexpr, TILE: tl.constexpr, FAULTY: tl.constexpr):
    head = tl.program_id(1).to(tl.int64) * length * SIZE
    queries = tl.program_id(0) * TILE + tl.arange(0, TILE)
    channels = tl.arange(0, SIZE)[None, :]
    rows = head + queries[:, None] * SIZE + channels
    q_tile = tl.load(q + rows, mask=queries[:, None] < length, other=0.0)

    peak = tl.full([TILE], float("-inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    mixed = tl.zeros([TILE, SIZE], tl.float32)
    last_query = tl.minimum((tl.program_id(0) + 1) * TILE, length) - 1
    end = tl.maximum(last_query, 1) if FAULTY else last_query + 1
    for start in range(0, end, TILE):
        keys = start + tl.arange(0, TILE)
        columns = head + keys[:, None] * SIZE + channels
        k_tile = tl.load(k + columns, mask=keys[:, None] < length, other=0.0)
        v_tile = tl.load(v + columns, mask=keys[:, None] < length, other=0.0)
        # Without "ieee", float32 tiles are multiplied in TF32.
        logits = tl.dot(q_tile, tl.trans(k_tile), input_precision="ieee") * scale
        logits = tl.where(keys[None, :] <= queries[:, None], logits, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(logits, 1))
        weights = tl.exp(logits - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        mixed = mixed * decay[:, None] + tl.dot(weights.to(v_tile.dtype), v_tile, input_precision="ieee")
        peak = new_peak
    tl.store(out + rows, (mixed / total[:, None]).to(q_tile.dtype), mask=queries[:, None] < length)


def launch(q, k, v, scale, *, faulty):
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    batch, heads, length, size = q.shape
    out = torch.empty_like(q)
    grid = (triton.cdiv(length, TILE), batch * heads)
    forward[grid](q, k, v, out, length, scale or size**-0.5, size, TILE, faulty)
    return out


declare = causalcheck.attention(
    framework="torch",
    device="cuda" if ON_GPU else "cpu",
    head_dims=[16, 32, 64],
    # The interpreter takes milliseconds a tile, and has no bfloat16 arithmetic.
    dtypes=["float32", "float16", "bfloat16"] if ON_GPU else ["float32"],
    max_len=None if ON_GPU else 2 * TILE + 1,
)


@declare
def faulty(q, k, v, *, scale=None):
    return launch(q, k, v, scale, faulty=True)


@declare
def mended(q, k, v, *, scale=None):
    return launch(q, k, v, scale, faulty=False)
