"""The floating-point types that a subject may declare."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {
    "float32": np.dtype(np.float32),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float16": np.dtype(np.float16),
    "float64": np.dtype(np.float64),
}


def carrier(dtype: str) -> np.dtype[Any]:
    """The NumPy type in which values of `dtype` travel. It holds each exactly, and is fast to compute in."""
    return DTYPES["float64" if dtype == "float64" else "float32"]


def rounded(values: Any, dtype: str) -> Array:
    """The nearest values that `dtype` holds, in its carrier."""
    return np.asarray(values).astype(DTYPES[dtype]).astype(carrier(dtype))


def largest(dtype: str) -> float:
    """The largest finite value of `dtype`."""
    return float(ml_dtypes.finfo(DTYPES[dtype]).max)


def epsilon(dtype: str) -> float:
    """The gap between 1 and the next value of `dtype`."""
    return float(ml_dtypes.finfo(DTYPES[dtype]).eps)
