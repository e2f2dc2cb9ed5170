"""Attention by tiles, with an online softmax and a backward pass of its own. Every step can be replaced.

The arithmetic is a fused GPU kernel's: sums are float32, and weights are rounded to the inputs' type
before they meet V. It is written in NumPy, and handed to torch or JAX as a custom operation.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import torch

from tests.subjects.calls import Cells, declare

FORWARD = ("maximum", "denominator", "numerator")
BACKWARD = ("dq", "dk", "dv")


def backward(rule):
    return dict.fromkeys(BACKWARD, rule)


@dataclass(frozen=True, kw_only=True)
class Tiled:
    rows: int = 256
    keys: int = 512
    mask: Callable = Cells.mask
    only: dict[str, Callable] = field(default_factory=dict)
    """Masks that replace `mask` in single steps of `FORWARD` and `BACKWARD`."""
    prepare: Callable = lambda call: call
    """Changes the call before any work."""
    finish: Callable = lambda call, output: output
    prepare_backward: Callable = lambda call: call
    gather: Callable = lambda heads: heads.sum(2)
    """Gives a key/value head the gradients of the query heads that read it."""
    order: Callable = lambda starts: starts
    """The order in which key tiles are visited."""
    shards: int = 1
    """Key tiles are dealt to this many shards, whose outputs are merged by log-sum-exp."""
    base2: bool = False
    floor: float = -np.inf
    """Where the running maximum starts."""
    guard: bool = True
    """Whether a row that has seen no key yet is kept from computing −∞ − (−∞)."""
    lazy: float | None = None
    """The running maximum moves only if some row of the block outgrows it by this much."""
    skip: float | None = None
    """A tile is left out if, in every row, its logits lie this far below the running maximum."""
    sums: tuple[str, str] = ("float64", "float64")
    """The types to which the running denominator and numerator are rounded."""
    empty: float = 0.0
    """What a row with no visible key returns."""

    def declared(self, *features, framework=None, **declaration):
        """This kernel as a decorated function: a NumPy one, or a torch one if it has gradients."""
        framework = framework or ("torch" if declaration.get("grad") else "numpy")
        compute = {"numpy": self._numpy, "torch": self._torch, "jax": self._jax}[framework]
        return declare(compute, features, framework=framework, **declaration)

    @np.errstate(all="ignore")
    def forward(self, given):
        """The output, and each row's log-sum-exp."""
        call = self.prepare(given)
        k, v = _per_head(call)
        output, lse = np.empty(call.q.shape, k.dtype), np.empty((*call.q.shape[:3], 1), k.dtype)
        for rows, tiles in self._blocks(call, FORWARD):
            shards = [self._sweep(call, k, v, rows, tiles[n :: self.shards]) for n in range(self.shards)]
            output[:, :, rows], lse[:, :, rows] = shards[0] if self.shards == 1 else _merge(call, shards)
        if self.empty != 0:
            output = np.where(lse == -np.inf, self.empty, output)
        return call.round(self.finish(given, output)), lse

    @np.errstate(all="ignore")
    def pull_back(self, given, output, lse, upstream):
        """The gradients of q, k and v."""
        call = self.prepare_backward(given)
        k, v = _per_head(call)
        dq, dk, dv = np.zeros_like(call.q), np.zeros_like(k), np.zeros_like(v)
        delta = (upstream * output).sum(-1, keepdims=True)
        for rows, tiles in self._blocks(call, BACKWARD):
            for keys, (for_q, for_k, for_v) in tiles:
                logits, slope = _logits(call, k, rows, keys)
                weights = np.exp(logits - lse[:, :, rows])
                pull = upstream[:, :, rows] @ v[:, :, keys].mT - delta[:, :, rows]
                pull = call.round(weights * pull * slope)
                dq[:, :, rows] += _keep(for_q, pull) @ k[:, :, keys]
                dk[:, :, keys] += _keep(for_k, pull).mT @ call.q[:, :, rows]
                dv[:, :, keys] += _keep(for_v, call.round(weights)).mT @ upstream[:, :, rows]
        dk, dv = (self.gather(each.reshape(*call.k.shape[:2], -1, *each.shape[2:])) for each in (dk, dv))
        return dq * call.factor, dk * call.factor, dv

    def _blocks(self, call, steps):
        """Each block of rows, with the key tiles that it visits and their mask for each step."""
        rules = [self.only.get(step, self.mask) for step in steps]
        for first in range(0, call.q_len, self.rows):
            rows = slice(first, first + self.rows)
            masks = {rule: rule(Cells(call, rows)) for rule in set(rules)}
            tiles = []
            for start in self.order(list(range(0, call.k.shape[2], self.keys))):
                keys = slice(start, start + self.keys)
                parts = {rule: mask[..., keys] for rule, mask in masks.items()}
                if any(part.any() for part in parts.values()):
                    parts = {rule: None if part.all() else part for rule, part in parts.items()}
                    tiles.append((keys, [parts[rule] for rule in rules]))
            yield rows, tiles

    def _sweep(self, call, k, v, rows, tiles):
        exp, unit = (np.exp2, float(np.log2(np.e))) if self.base2 else (np.exp, 1.0)
        numerator = np.zeros_like(call.q[:, :, rows])
        denominator = np.zeros_like(numerator[..., :1])
        top = np.full_like(denominator, self.floor)
        for keys, (for_top, for_denominator, for_numerator) in tiles:
            logits, _ = _logits(call, k, rows, keys, unit)
            highest = _keep(for_top, logits, -np.inf).max(-1, keepdims=True)
            if self.skip is not None and (highest < top - self.skip).all():
                continue
            before = top
            if self.lazy is None or (highest > top + self.lazy).any():
                top = np.maximum(top, highest)
            shift = np.where(top == -np.inf, 0, top) if self.guard else top
            logits -= shift
            weights, decay = exp(logits, out=logits), exp(before - shift)
            denominator = denominator * decay + _keep(for_denominator, weights).sum(-1, keepdims=True)
            numerator = numerator * decay + call.round(_keep(for_numerator, weights)) @ v[:, :, keys]
            denominator, numerator = map(call.round, (denominator, numerator), self.sums)
        return numerator / np.where(top == -np.inf, 1, denominator), top / unit + np.log(denominator)

    def _numpy(self, call):
        return self.forward(_on_host(call, np.asarray))[0].astype(call.q.dtype)

    def _torch(self, call):
        def to_numpy(tensor):
            return (tensor.float() if tensor.element_size() < 4 else tensor).detach().numpy()

        host = _on_host(call, to_numpy).but(recording=call.q.requires_grad)
        output, lse = self.forward(host)

        class Operation(torch.autograd.Function):
            @staticmethod
            def forward(_, q, k, v):
                return torch.tensor(output, dtype=q.dtype)

            @staticmethod
            def backward(_, upstream):
                gradients = self.pull_back(host, output, lse, to_numpy(upstream))
                return tuple(torch.tensor(each, dtype=upstream.dtype) for each in gradients)

        return Operation.apply(call.q, call.k, call.v)

    def _jax(self, call):
        import jax

        saved = []

        def forward(q, k, v):
            host = _on_host(call.but(q=q, k=k, v=v), np.asarray)
            saved[:] = host, *self.forward(host)
            return jax.device_put(saved[1].astype(q.dtype)), None

        def pull_back(_, upstream):
            gradients = self.pull_back(*saved, _widen(np.asarray(upstream)))
            return tuple(jax.device_put(each.astype(upstream.dtype)) for each in gradients)

        operation = jax.custom_vjp(lambda q, k, v: forward(q, k, v)[0])
        operation.defvjp(forward, pull_back)
        return operation(call.q, call.k, call.v)


def _on_host(call, to_numpy):
    names = [name for name in ("q", "k", "v", "bias") if call.has(name)]
    return call.but(**{name: _widen(to_numpy(getattr(call, name))) for name in names})


def _widen(array):
    return array.astype(np.float32) if array.itemsize < 4 else array


def _per_head(call):
    return [each if call.group == 1 else each.repeat(call.group, 1) for each in (call.k, call.v)]


def _keep(mask, array, otherwise=0):
    return array if mask is None else np.where(mask, array, array.dtype.type(otherwise))


def _logits(call, k, rows, keys, unit=1.0):
    """A tile of logits times `unit`, and the slope of the softcap there."""
    logits, slope = call.q[:, :, rows] @ k[:, :, keys].mT, 1.0
    logits *= call.factor * unit
    if call.has("softcap"):
        squashed = np.tanh(logits / (call.softcap * unit))
        logits, slope = call.softcap * unit * squashed, 1 - squashed**2
    if call.has("bias"):
        logits += call.bias[:, :, rows, keys] * unit
    return logits, slope


def _merge(call, shards):
    lse = reduce(np.logaddexp, [each for _, each in shards])
    shift = np.where(lse == -np.inf, 0, lse)
    return sum(call.round(output) * np.exp(each - shift) for output, each in shards), lse
