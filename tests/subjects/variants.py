"""Attention that is not a plain softmax under `j <= i`, for correct and faulty subjects to share."""

import torch

from tests.subjects.calls import Cells, declare
from tests.subjects.dense import positions


def prefix_lm(i, j):
    return (j <= i) | (j < 5)


def chunked(i, j):
    return (j <= i) & (i // 48 == j // 48)


def dilated(i, j):
    return (j <= i) & ((i - j) % 3 == 0)


def sinks_and_window(i, j):
    return (j <= i) & ((j < 4) | (i - j < 100))


def block_causal(i, j):
    return j // 8 <= i // 8


def strictly_past(i, j):
    return j < i


def sigmoid(call, logits, mask):
    return (logits - 3).sigmoid()


def sink_logit(call, logits, mask):
    """Each head has a logit of its own that takes weight and has no value."""
    sinks = torch.linspace(-1, 2, logits.shape[1]).reshape(-1, 1, 1).expand(*logits.shape[:3], 1)
    return torch.cat([logits, sinks], -1).softmax(-1)[..., :-1]


def alibi(call, logits, mask):
    p, j = positions(call)
    slopes = 2 ** (-8 * torch.arange(1, logits.shape[1] + 1) / logits.shape[1])
    return (logits - slopes.reshape(-1, 1, 1) * (p - j).abs()).softmax(-1)


def rope(call):
    p, j = positions(call)
    return call.but(q=rotate(call.q, p), k=rotate(call.k, j.T))


def rotate(tensor, places):
    half = tensor.shape[-1] // 2
    angles = places * 10_000 ** (-torch.arange(half) / max(half, 1))
    x, y, odd = tensor.split([half, half, tensor.shape[-1] % 2], -1)
    return torch.cat([x * angles.cos() - y * angles.sin(), x * angles.sin() + y * angles.cos(), odd], -1)


def unit_q_and_k(call):
    q, k = (tensor * (tensor.square().mean(-1, keepdim=True) + 1e-6).rsqrt() for tensor in (call.q, call.k))
    return call.but(q=q, k=k)


def linear(*, inside=Cells.mask, normaliser=lambda k: k.cumsum(2), chunk=64, **declaration):
    """Linear attention by chunks: a masked product inside each, and a running state between them."""

    def compute(call):
        q, k = (torch.nn.functional.elu(tensor.float()) + 1 for tensor in (call.q, call.k))
        state, outputs = q.new_zeros(*q.shape[:2], call.size, call.size), []
        pieces = zip(q.split(chunk, 2), k.split(chunk, 2), call.v.float().split(chunk, 2), strict=True)
        for number, (queries, keys, values) in enumerate(pieces):
            here = slice(number * chunk, (number + 1) * chunk)
            mask = torch.tensor(inside(Cells(call, here))[..., here])
            outputs.append(queries @ state + (queries @ keys.mT).masked_fill(~mask, 0) @ values)
            state = state + keys.mT @ values
        total = (q * normaliser(k)).sum(-1, keepdim=True)
        return (torch.cat(outputs, 2) / (total + 1e-6)).to(call.q.dtype)

    return declare(compute, (), framework="torch", softmax=False, **declaration)
