"""The bridge to JAX."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
import numpy as np

from causalcheck.backends.bridges import Pullback
from causalcheck.backends.bridges import numpy as host
from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import UsageError
from causalcheck.specs.kernels.case import Strides

ARRAY = jax.Array

dtype_of = host.dtype_of


def send(array: Array, dtype: str | None, device: str, strides: Strides = "contiguous") -> jax.Array:
    # JAX has no views, so strides change nothing. Casting on the host saves a compilation per shape.
    return jax.device_put(host.send(array, dtype, "cpu"), _place(device))


def receive(native: jax.Array) -> Array:
    # An input that a kernel has donated has no values left, which is JAX's way to overwrite it.
    return np.full(native.shape, np.nan) if native.is_deleted() else host.receive(np.asarray(native))


@contextmanager
def computing(dtype: str, device: str) -> Iterator[None]:
    with ExitStack() as settings:
        if dtype == "float64":
            settings.enter_context(jax.enable_x64(True))
        if dtype == "float32" and device != "cpu":
            # Otherwise recent GPUs multiply float32 matrices in TF32, which has float16's precision.
            settings.enter_context(jax.default_matmul_precision("highest"))
        yield


def record(function: Callable[..., Any], inputs: Sequence[jax.Array]) -> tuple[Any, Pullback]:
    output, pullback = jax.vjp(function, *inputs)
    return output, pullback


def wait(native: jax.Array) -> None:
    native.block_until_ready()


def device_name(device: str) -> str:
    # Otherwise JAX takes 75% of a GPU at its first operation, and other subjects run beside this one.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return _place(device).device_kind


def _place(device: str) -> Any:
    platform, _, index = device.partition(":")
    try:
        return jax.devices(platform)[int(index or 0)]
    except (IndexError, RuntimeError, ValueError) as error:
        raise UsageError(f"JAX cannot use device {device!r} on this machine: {error}") from error
