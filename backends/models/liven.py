"""Livelier weights: small ones hide a leak, and a gate that starts at zero hides it fully."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from causalcheck.backends.models.parts import Weight
from causalcheck.specs.dtypes import Array

# A matrix that shrinks its input by more than this is scaled up to keep its size. torch's default is 0.58.
LOW_GAIN = 1 / 3
# A vector this small is a nearly closed gate, such as a layer scale. It is opened to `OPEN`.
LOW_GATE, OPEN = 0.01, 0.5
# Near enough to one that the scales of norms, which start there too, stay as lively.
AJAR = 0.875
# Scaled copies are made of this many values at most, so that memory stays near the model's.
BUDGET = 1 << 24


def livelier(weights: Sequence[Weight]) -> Iterator[tuple[int, Callable[[], Array]]]:
    """The index of each trainable weight that should change, with what makes its new values."""
    left = BUDGET
    for index, weight in enumerate(weights):
        size = math.prod(weight.shape)
        if not weight.trainable or not size:
            continue
        matrix = sum(side > 1 for side in weight.shape) > 1
        target = (size / weight.shape[weight.fan_out]) ** -0.5 if matrix else OPEN
        values = weight.read().reshape(-1)
        if not values.any():
            yield index, partial(_redrawn, weight.shape, target, index, matrix=matrix)
            continue
        if not matrix and (values == 1).all():
            # A gate g that starts at one closes its other side, 1 − g.
            yield index, partial(_scaled, weight, AJAR)
            continue
        spread = float(np.linalg.norm(values)) / math.sqrt(size) or float(np.abs(values).max())
        if spread < (LOW_GAIN * target if matrix else LOW_GATE) and size <= left:
            left -= size
            # Multiplied and not redrawn, so that taps that were zeroed on purpose stay zero.
            yield index, partial(_scaled, weight, target / spread)


def _redrawn(shape: tuple[int, ...], target: float, seed: int, *, matrix: bool) -> Array:
    rng = np.random.default_rng(seed)
    if matrix:
        return rng.standard_normal(shape, np.float32) * np.float32(target)
    # Positive, as a gate may be clamped at zero.
    return np.asarray(target * rng.uniform(0.5, 1.5, shape))


def _scaled(weight: Weight, factor: float) -> Array:
    return np.asarray(weight.read().astype(np.float64) * factor)
