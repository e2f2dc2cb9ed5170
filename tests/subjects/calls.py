"""What a test kernel is called with, the mask that it should apply, and how it becomes a declared function.

Nothing here comes from the package's own patterns or reference, so that a mistake there cannot hide.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import torch

from causalcheck.backends.declare import attention

EVERY_FEATURE = ("scale", "window", "key_mask", "segment_ids", "softcap", "bias")


def rounded(tensor, dtype):
    return tensor.to(getattr(torch, dtype)).to(tensor.dtype)


@dataclass(frozen=True)
class Call:
    """One call. q, k and v are `[batch, heads, tokens, size]`, in float32 or float64."""

    q: Any
    k: Any
    v: Any
    dtype: str
    kv_len: int
    recording: bool = False
    align: str | None = None
    pattern: Callable | None = None
    scale: float | None = None
    window: int | None = None
    key_mask: np.ndarray | None = None
    segment_ids: np.ndarray | None = None
    softcap: float | None = None
    bias: Any = None

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def q_len(self):
        return self.q.shape[2]

    @property
    def size(self):
        return self.q.shape[3]

    @property
    def group(self):
        return self.q.shape[1] // self.k.shape[1]

    @property
    def factor(self):
        return self.size**-0.5 if self.scale is None else self.scale

    def has(self, *features):
        return all(getattr(self, feature) is not None for feature in features)

    def round(self, array, dtype=None):
        """The nearest values of `dtype`, by default the call's own, in the array's type."""
        dtype = dtype or self.dtype
        if dtype in (array.dtype.name, "float64"):
            return array
        # torch casts with vector instructions, and NumPy one number at a time.
        return rounded(torch.from_numpy(array), dtype).numpy()


class Cells:
    """Some rows of the score matrix, as index arrays that broadcast to `[batch, heads, rows, keys]`."""

    def __init__(self, call, rows=slice(None)):
        self.call = call
        self.batch = np.arange(call.q.shape[0]).reshape(-1, 1, 1, 1)
        self.head = np.arange(call.q.shape[1]).reshape(-1, 1, 1)
        self.i = np.arange(call.q_len, dtype=np.int32)[rows, None]
        self.j = np.arange(call.k.shape[2], dtype=np.int32)[None]
        self.p = self.i + (call.kv_len - call.q_len if call.align == "bottom_right" else 0)

    def causal(self):
        return self.call.pattern(self.p, self.j) if self.call.pattern else self.j <= self.p

    def near(self):
        return self.call.window is None or self.j > self.p - self.call.window

    def real(self):
        return self.call.key_mask is None or self.call.key_mask[:, None, None, :]

    def packed(self):
        ids = self.call.segment_ids
        return ids is None or ids[:, None, self.i] == ids[:, None, None, :]

    def mask(self, **wrong):
        """The visible cells, with any of the four parts above replaced by what is given for it."""
        names = ("causal", "near", "real", "packed")
        parts = [wrong[name] if name in wrong else getattr(self, name)() for name in names]
        mask = reduce(np.logical_and, [part for part in parts if part is not True] or [np.True_])
        return np.broadcast_to(mask, np.broadcast_shapes(mask.shape, (self.i.size, self.j.size)))

    def at(self, query, key):
        return (self.p == query) & (self.j == key)


def declare(compute, features, *, framework, layout="bhsd", **declaration):
    """A decorated function that takes these features, and gives `compute` a `Call` of its own arrays."""

    def function(q, k, v, **given):
        if layout == "bshd":
            q, k, v = (array.swapaxes(1, 2) for array in (q, k, v))
        for name in given.keys() & {"key_mask", "segment_ids"}:
            given[name] = np.asarray(given[name])
        dtype = str(q.dtype).removeprefix("torch.")
        shape = {"align": declaration.get("align"), "pattern": declaration.get("pattern")}
        output = compute(Call(q, k, v, dtype, k.shape[2], **shape, **given))
        return output.swapaxes(1, 2) if layout == "bshd" else output

    parameter = inspect.Parameter
    function.__signature__ = inspect.Signature(
        [parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in "qkv"]
        + [parameter(name, parameter.KEYWORD_ONLY, default=None) for name in features]
    )
    return attention(framework=framework, layout=layout, **declaration)(function)
