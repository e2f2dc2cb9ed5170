"""The bridge to NumPy itself."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NoReturn

import numpy as np

from causalcheck.backends.bridges.strides import allocate
from causalcheck.specs.dtypes import DTYPES, Array, carrier, numpy_dtype
from causalcheck.specs.kernels.case import Strides

ARRAY = np.ndarray


def send(array: Array, dtype: str | None, device: str, strides: Strides = "contiguous") -> Array:
    native = allocate(
        array.shape, strides, lambda shape: np.empty(shape, numpy_dtype(dtype) if dtype else array.dtype)
    )
    native[...] = array
    return native


def receive(native: Array) -> Array:
    name = dtype_of(native)
    return np.array(native, carrier(name) if name in DTYPES else None)


def dtype_of(native: Array) -> str:
    return str(native.dtype)


def computing(dtype: str, device: str) -> AbstractContextManager[object]:
    # Probes overflow on purpose, and a row with no visible key divides by zero.
    return np.errstate(all="ignore")


def record(function: Callable[..., Any], inputs: Sequence[Any]) -> NoReturn:
    raise NotImplementedError("NumPy has no gradients")


def wait(native: Array) -> None:
    """NumPy computes at once."""


def device_name(device: str) -> str:
    return device
