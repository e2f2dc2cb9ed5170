"""How much error a dtype explains. Every tolerance on random inputs comes from here."""

import numpy as np

from causalcheck.specs.dtypes import Array, epsilon

# Float32 kernels also round inside their sums and approximate exp and tanh, which 16-bit kernels do in
# float32 at no visible cost. Float64 is held to the same, as several libraries compute it in float32.
WIDE_ROUNDING = 2.0**-21

# One row may err by this many times its noise, and all rows together by this many on average.
# A kernel that rounds every intermediate to 16 bits reaches about 1.1 and 0.36.
ROW_LIMIT = 3.0
MEAN_LIMIT = 0.7

# An average over fewer rows than this is no steadier than one row.
FEW_ROWS = 16

# A few steps of float16 near zero, where its error stops being relative.
UNDERFLOW = 1e-6


def rounding(dtype: str) -> float:
    """The relative error of one step of work in `dtype`."""
    return max(epsilon(dtype) / 2, WIDE_ROUNDING)


def mean_square(rows: Array) -> Array:
    return np.einsum("...i,...i->...", rows, rows) / rows.shape[-1]


def rms(rows: Array) -> Array:
    """The root mean square along the last axis."""
    return np.sqrt(mean_square(rows))


def excess(got: Array, want: Array, noise: Array, judged: Array, dtype: str) -> Array:
    """Each row's error as a share of what `dtype` explains: above 1 is too much, and NaN is infinite."""
    allowed = noise * rounding(dtype) + (UNDERFLOW if dtype == "float16" else UNDERFLOW**2)
    judged = np.broadcast_to(judged, allowed.shape)
    with np.errstate(invalid="ignore", over="ignore"):
        ratio = np.where(judged, rms(got - want) / allowed, 0)
        ratio[np.isnan(ratio)] = np.inf
        widespread = judged.sum() >= FEW_ROWS and rms(ratio[judged]) > MEAN_LIMIT
    return ratio / (MEAN_LIMIT if widespread and ratio.max() <= ROW_LIMIT else ROW_LIMIT)
