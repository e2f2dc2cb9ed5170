"""One module per array framework: NumPy arrays in, NumPy arrays out."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any, Protocol, cast

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Strides
from causalcheck.specs.kernels.declaration import Framework

Pullback = Callable[[Any], Sequence[Any]]


class Bridge(Protocol):
    """What each module of this package defines."""

    ARRAY: type | tuple[type, ...]

    def send(self, array: Array, dtype: str | None, device: str, strides: Strides = "contiguous") -> Any:
        """A new native array with these values, cast to `dtype` if one is given."""

    def receive(self, native: Any) -> Array:
        """A NumPy copy. Floats narrower than 32 bits come back as float32."""

    def dtype_of(self, native: Any) -> str:
        """The name of an array's type, as in `DTYPES`."""

    def computing(self, dtype: str, device: str) -> AbstractContextManager[object]:
        """The framework's settings for work in `dtype` that records no gradients."""

    def record(self, function: Callable[..., Any], inputs: Sequence[Any]) -> tuple[Any, Pullback]:
        """The function's output, and a function from its cotangent to the inputs' gradients."""

    def wait(self, native: Any) -> None:
        """Returns once the array is computed, or raises what computing it raised."""

    def device_name(self, device: str) -> str:
        """The hardware behind a device. Raises `UsageError` if there is none."""


def bridge_for(framework: Framework) -> Bridge:
    """Imports the framework."""
    return cast(Bridge, import_module(f"{__name__}.{framework}"))
