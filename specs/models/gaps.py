"""How far two outputs lie apart, and how much of that rounding can explain."""

from dataclasses import dataclass

import numpy as np

from causalcheck.specs.dtypes import Array, epsilon
from causalcheck.specs.models.model import Output

# The most that rounding is allowed to explain, in units of the type's epsilon. Errors pile up over a
# deep model, but 16-bit types add up in float32 and have no room for more than a few units.
UNITS = {"float64": 4096, "float32": 1024, "float16": 8, "bfloat16": 8}

# A table or a filter's spectrum that was stored in float32 moves outputs by up to this much, even in float64.
STORED_ERROR = 8 * epsilon("float32")

# This many values tell an output's typical size.
SAMPLE = 4096


def ceiling(dtype: str) -> float:
    """The largest relative gap that rounding in `dtype` can explain."""
    return UNITS[dtype] * epsilon(dtype)


@dataclass(frozen=True)
class Gap:
    """The largest difference in each batch row at each output step, as `[batch, time]` tables."""

    absolute: Array
    relative: Array
    """Against the value itself plus a typical one, so that neither zeros nor huge fills distort it."""
    dtype: str

    @property
    def size(self) -> float:
        """The largest relative difference. NaN if an output became NaN."""
        return float(self.relative.max(initial=0))

    @property
    def worst(self) -> tuple[int, int]:
        """The batch row and the step of the largest difference."""
        row, step = np.unravel_index(self.relative.argmax(), self.relative.shape)
        return int(row), int(step)

    def first(self, floor: float) -> tuple[int, int]:
        """The batch row and the step of the earliest difference above a floor."""
        step = int((self.relative > floor).any(axis=0).argmax())
        return int(self.relative[:, step].argmax()), step


def compare(expected: Output, observed: Output, guard: Array | None = None) -> Gap:
    """The gap between two `[batch, time, values]` outputs, at the steps marked in `guard`."""
    shape = expected.values.shape[:2]
    marked = np.broadcast_to(True if guard is None else guard[:, : shape[1]], shape)
    absolute, relative = np.zeros(shape), np.zeros(shape)
    end = int(np.flatnonzero(marked.any(axis=0)).max(initial=-1)) + 1
    unequal = np.zeros(shape, bool)
    unequal[:, :end] = (expected.values[:, :end] != observed.values[:, :end]).any(axis=2)
    rows, steps = np.nonzero(unequal & marked)
    typical = _typical(expected.values) if len(rows) else 0.0
    # In pieces, as logits can be too large to copy several times over in float64.
    piece = max(1, (1 << 20) // expected.values.shape[2])
    for start in range(0, len(rows), piece):
        where = rows[start : start + piece], steps[start : start + piece]
        old, new = (output.values[where].astype(np.float64) for output in (expected, observed))
        with np.errstate(invalid="ignore", over="ignore"):
            distance = np.where(old == new, 0, np.abs(new - old))
        absolute[where] = distance.max(axis=1)
        relative[where] = (distance / (np.abs(np.nan_to_num(old, posinf=0, neginf=0)) + typical)).max(axis=1)
    return Gap(absolute, relative, expected.dtype)


def _typical(values: Array) -> float:
    picks = (
        np.random.default_rng(0).integers(values.size, size=SAMPLE) if values.size > SAMPLE else slice(None)
    )
    sizes = np.abs(values.flat[picks].astype(np.float64))
    sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    # Masked logits may outnumber real ones, and are no measure of them.
    real = sizes[sizes < _FILL]
    sizes = real if len(real) else sizes
    return float(sizes[len(sizes) * 3 // 4]) if len(sizes) else 1.0


# The smallest constant that is commonly used to mask logits.
_FILL = 1e9
