"""Attention as models write it in plain torch, with the whole score matrix. Every step can be replaced."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from tests.subjects.calls import Cells, declare, rounded


def selected(fill):
    """Replaces hidden logits with a number, or with what `fill(call)` returns."""
    return lambda call, logits, mask: logits.masked_fill(~mask, fill(call) if callable(fill) else fill)


def added(fill):
    return lambda call, logits, mask: logits + selected(fill)(call, torch.zeros(mask.shape), mask)


def lowest(call):
    return torch.finfo(getattr(torch, call.dtype)).min


def hide(call, logits, mask):
    return logits.masked_fill(~mask, -torch.inf)


def softmax(call, logits, mask):
    return logits.softmax(-1)


def softmax_or_zeros(call, logits, mask):
    """A row with no visible key gets zeros, not NaN."""
    empty = ~mask.any(-1, keepdim=True)
    return (
        logits.masked_fill(empty, 0).softmax(-1).masked_fill(empty, 0) if empty.any() else logits.softmax(-1)
    )


def positions(call):
    """Each query's position as a column, and each key's as a row."""
    cells = Cells(call)
    return torch.from_numpy(cells.p), torch.from_numpy(cells.j)


@dataclass(frozen=True, kw_only=True)
class Dense:
    mask: Callable = Cells.mask
    prepare: Callable = lambda call: call
    """Changes the call before any work."""
    hide: Callable = hide
    weigh: Callable = softmax
    narrow: bool = False
    """Whether every intermediate, and so every gradient, is rounded to the inputs' type."""

    def declared(self, *features, **declaration):
        return declare(self._compute, features, framework="torch", **declaration)

    def _compute(self, call):
        native = call.q.dtype
        wide = torch.promote_types(native, torch.float32)
        q, k, v = (tensor.to(wide) for tensor in (call.q, call.k, call.v))
        call = self.prepare(call.but(q=q, k=k, v=v, recording=q.requires_grad))

        def store(tensor):
            return rounded(tensor, call.dtype) if self.narrow else tensor

        k, v = (tensor.repeat_interleave(call.group, 1) for tensor in (call.k, call.v))
        logits = store(store(call.q @ k.mT) * call.factor)
        if call.has("softcap"):
            logits = store(call.softcap * torch.tanh(logits / call.softcap))
        if call.has("bias"):
            logits = store(logits + call.bias)
        mask = torch.tensor(self.mask(Cells(call)))
        weights = store(self.weigh(call, self.hide(call, logits, mask), mask))
        return (weights @ v).to(native)
