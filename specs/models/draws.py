"""Inputs that resemble the example, and ways to change some of their steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.random import Generator

from causalcheck.specs.dtypes import Array
from causalcheck.specs.models.model import Inputs

Style = Literal["plain", "loud"]
"""`plain` draws new values. `loud` draws huge floats, or one token over and over among special ones."""

# Enough to move a maximum or pass a threshold, yet far from overcoming any mask fill in use.
LOUDNESS = 100.0


def is_float(array: Array) -> bool:
    return array.dtype.kind == "f"


def batch_axis(array: Array, time_axis: int) -> int | None:
    """Where a batch axis would lie: first, or second if time is first."""
    if time_axis % array.ndim:
        return 0
    return 1 if array.ndim > 1 + is_float(array) else None


def spread(cells: Array, array: Array, time_axis: int) -> Array:
    """A `[batch or 1, time]` table, shaped to broadcast against an array."""
    shape = [1] * array.ndim
    shape[time_axis] = cells.shape[1]
    if len(cells) > 1 and (rows := batch_axis(array, time_axis)) is not None:
        shape[rows] = len(cells)
    return (cells if time_axis % array.ndim else cells.T).reshape(shape)


@dataclass(frozen=True)
class Draws:
    """Draws inputs with the example's shape and range of values."""

    example: Inputs
    axis: int
    vocab: Sequence[int] | None
    resample: bool = False
    """Whether to draw only whole steps of the example, as the model takes no other values."""

    movable: bool = True
    """Whether ordered integers may grow. Positions that fill their table may not, and stay as they are."""

    @cached_property
    def orders(self) -> tuple[int, ...]:
        """For each input, 1 if it rises along time as timestamps do, -1 if it falls, and else 0."""
        first, *rest = arrays = self.example.arrays
        orders = [_order(array, self.axis) for array in arrays]
        # `arange` also serves as a row of token ids.
        if orders[0] and not self.floats:
            counts = not rest and np.ptp(np.diff(first, axis=self.axis)) == 0
            orders[0] *= self.vocab is None and not counts
        return tuple(orders)

    @property
    def length(self) -> int:
        return int(self.example.arrays[0].shape[self.axis])

    @property
    def floats(self) -> bool:
        """Whether any varied input is continuous."""
        return any(map(is_float, self.example.arrays))

    @property
    def varied(self) -> bool:
        """Whether the example's steps differ. Zeros, or one repeated token, would hide most leaks."""
        return all((array != array.take([0], self.axis)).any() for array in self.example.arrays)

    def fresh(self, length: int, rng: Generator) -> Inputs:
        """Random inputs of a given length."""
        return Inputs(
            tuple(
                self._ordered(like, length, rng)
                if order and not self.resample
                else self._plain(like, length, rng)
                for like, order in zip(self.example.arrays, self.orders, strict=True)
            )
        )

    def change(self, inputs: Inputs, steps: Array, style: Style, rng: Generator) -> Inputs:
        """The inputs with other values at the steps marked in a `[batch or 1, time]` table."""
        return self.splice(inputs, self.other(inputs, style, rng), steps)

    def splice(self, inputs: Inputs, source: Inputs, steps: Array) -> Inputs:
        """The inputs with the marked steps taken from `source`."""
        pairs = zip(inputs.arrays, source.arrays, strict=True)
        return replace(inputs, arrays=tuple(np.where(spread(steps, a, self.axis), b, a) for a, b in pairs))

    def other(self, inputs: Inputs, style: Style, rng: Generator) -> Inputs:
        """Inputs that differ from these at every step."""
        arrays = []
        for array, like, order in zip(inputs.arrays, self.example.arrays, self.orders, strict=True):
            if order and not self.resample:
                arrays.append(self._advanced(array, order, style, rng))
                continue
            if style == "loud" and not self.resample:
                new = self._loud(like, array.shape, rng)
            else:
                new = self._plain(like, array.shape[self.axis], rng)
            if not is_float(array) and not self.resample:
                tokens = self._tokens(like)
                following = tokens[(np.searchsorted(tokens, new) + 1) % len(tokens)]
                new = np.where(new == array, following, new)
            arrays.append(new.astype(array.dtype))
        return replace(inputs, arrays=tuple(arrays))

    def _ordered(self, like: Array, length: int, rng: Generator) -> Array:
        """Starts as the example does, and goes on by its intervals in another order."""
        intervals = np.diff(like.astype(np.float64 if is_float(like) else np.int64), axis=self.axis)
        intervals = intervals.take(rng.integers(self.length - 1, size=length - 1), self.axis)
        if is_float(like):
            intervals *= rng.uniform(0.75, 1, intervals.shape)
        steps = np.concatenate([like.take([0], self.axis), intervals], self.axis)
        return steps.cumsum(self.axis).astype(like.dtype)

    def _advanced(self, array: Array, order: int, style: Style, rng: Generator) -> Array:
        """Each value moves on, but not past the next, so that the order holds wherever it is spliced in."""
        if not is_float(array):
            return (array.astype(np.int64) + order * self.movable).astype(array.dtype)
        intervals = np.diff(array, axis=self.axis)
        if style == "loud":
            return np.asarray(array + LOUDNESS * intervals.sum(self.axis, keepdims=True))
        room = np.concatenate([intervals, intervals.mean(self.axis, keepdims=True)], self.axis)
        return (array + room * rng.uniform(0.25, 0.75, array.shape)).astype(array.dtype)

    def _plain(self, like: Array, length: int, rng: Generator) -> Array:
        if self.resample:
            return like.take(rng.integers(self.length, size=length), self.axis)
        shape = list(like.shape)
        shape[self.axis] = length
        if not is_float(like):
            # The first or last id often marks padding, and a row that starts with it has nothing to see.
            tokens = self._tokens(like)
            usual = tokens[1:-1] if len(tokens) > 4 else tokens
            # Equal tokens make ties, so none is repeated where there are enough.
            return rng.choice(usual, shape, replace=np.prod(shape) > len(usual))
        centre, width = _moments(like)
        low, high = np.nanmin(like), np.nanmax(like)
        if 0 <= low < high < np.inf:
            return rng.uniform(low, high, shape).astype(like.dtype)
        return rng.normal(centre, width, shape).astype(like.dtype)

    def _loud(self, like: Array, shape: tuple[int, ...], rng: Generator) -> Array:
        if is_float(like):
            centre, width = _moments(like)
            return centre + LOUDNESS * width * rng.normal(rng.choice([-1, 1]), 1, shape)
        tokens = self._tokens(like)
        # Padding and the end of a text have ids at the ends of the vocabulary, and a model may count those.
        ids = tokens if self.vocab is None else self.vocab
        special = np.resize(rng.permutation([*ids[:4], *ids[-2:]]), shape)
        return np.where(rng.random(shape) < 0.5, special, rng.choice(tokens))

    def _tokens(self, like: Array) -> Array:
        if like.dtype == bool:
            return np.array([False, True])
        if self.vocab is None:
            low, high = min(0, int(like.min())), max(1, int(like.max()))
            return np.unique(np.linspace(low, high, min(high - low + 1, _MOST_TOKENS)).astype(like.dtype))
        return np.asarray(self.vocab[:: -(-len(self.vocab) // _MOST_TOKENS)]).astype(like.dtype)


# Beyond this many, an even sample of the vocabulary stands for all of it.
_MOST_TOKENS = 1 << 14


# Fewer intervals than this often all have one sign by chance.
_ORDERED_INTERVALS = 6


def _order(array: Array, axis: int) -> int:
    """Only an input with one number for each step of a row is taken for a clock."""
    rows = batch_axis(array, axis) if array.ndim > 2 else None
    if array.dtype == bool or (rows is not None and array.size > array.shape[axis] * array.shape[rows]):
        return 0
    intervals = np.diff(array.astype(np.float64), axis=axis)
    if np.count_nonzero(intervals) < _ORDERED_INTERVALS or not np.isfinite(intervals).all():
        return 0
    return int((intervals >= 0).all()) - int((intervals <= 0).all())


def _moments(array: Array) -> tuple[float, float]:
    finite = array[np.isfinite(array)].astype(np.float64)
    centre = float(finite.mean())
    return centre, float(finite.std()) or max(abs(centre), 1.0)
