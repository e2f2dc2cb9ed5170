"""The floating-point types that a subject may declare."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int


DTYPES = {
    "float32": Format(8, 23),
    "bfloat16": Format(8, 7),
    "float16": Format(5, 10),
    "float64": Format(11, 52),
}


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    """The type itself, for a subject that takes NumPy arrays."""
    if dtype != "bfloat16":
        return np.dtype(dtype)
    # This import takes half as long as torch's, so nothing else here needs it.
    from ml_dtypes import bfloat16

    return np.dtype(bfloat16)


def carrier(dtype: str) -> np.dtype[Any]:
    """The NumPy type in which values of `dtype` travel. It holds each exactly, and is fast to compute in."""
    return np.dtype(np.float64 if dtype == "float64" else np.float32)


def rounded(values: Any, dtype: str) -> Array:
    """The nearest values that `dtype` holds, in its carrier."""
    if dtype != "bfloat16":
        return np.asarray(values).astype(dtype).astype(carrier(dtype))
    # Bfloat16 is the upper half of float32. Ties go to the even neighbour.
    bits = np.asarray(values, np.float32).view(np.uint32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def largest(dtype: str) -> float:
    """The largest finite value of `dtype`."""
    return (2 - epsilon(dtype)) * 2.0 ** (2 ** (DTYPES[dtype].exponent_bits - 1) - 1)


def epsilon(dtype: str) -> float:
    """The gap between 1 and the next value of `dtype`."""
    return 2.0 ** -DTYPES[dtype].fraction_bits
