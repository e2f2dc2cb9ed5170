"""NumPy and JAX arrays that a function closes over, or that an object holds."""

import sys
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

import numpy as np

from causalcheck.backends.models.arrays import dtype_name, framework_of, is_a
from causalcheck.backends.models.graph import Found, Graph
from causalcheck.backends.models.parts import Part, Weight
from causalcheck.backends.models.room import require_room
from causalcheck.backends.models.state import Undo
from causalcheck.specs.dtypes import DTYPES, Array
from causalcheck.specs.models.model import Setting

WIDER = {**dict.fromkeys(DTYPES, "float64"), "complex64": "complex128"}


def like(array: Any, values: Any, dtype: str | None = None) -> Any:
    """The values as an array of the same framework, and by default of the same type."""
    converted = np.asarray(values).astype(dtype or array.dtype)
    if isinstance(array, np.ndarray):
        return converted
    jax = sys.modules["jax"]
    with jax.enable_x64(True):
        return jax.device_put(converted, array.sharding)


def readable(array: Any) -> Array:
    """Not a copy, unless the type is too narrow to compute in."""
    values = np.asarray(array)
    return values.astype(np.float32) if values.itemsize < 4 else values


class Plain(Part):
    def __init__(self, graph: Graph) -> None:
        self._found = [
            found
            for found in graph.arrays
            if framework_of(found.value) != "torch"
            and dtype_name(found.value) in WIDER
            and not is_a(found.value, "jax.core", "Tracer")
            and not (is_a(found.value, "jax", "Array") and found.value.is_deleted())
        ]
        self._trained = graph.trained
        self._replaced: list[Found] = []

    def weights(self) -> list[Weight]:
        return [
            Weight(
                found.value.shape,
                dtype_name(found.value),
                # Flax keeps what is trained under this name. Any other array may be a mask.
                trainable=id(found.value) in self._trained
                or ("params" in found.path and framework_of(found.value) == "jax"),
                fan_out=-1,
                read=partial(readable, found.value),
                write=partial(self._write, found),
            )
            for found in self._found
        ]

    def tables(self) -> dict[str, range]:
        tables = [
            found for found in self._found if found.path[-1:] == ("embedding",) and found.value.ndim == 2
        ]
        return {".".join(found.path): range(len(found.value)) for found in tables}

    def hold(self) -> Undo:
        count = len(self._replaced)

        def undo() -> None:
            while len(self._replaced) > count:
                found = self._replaced.pop()
                found.holder[found.key] = found.value

        return undo

    def switch(self, setting: Setting) -> None:
        if setting.wide:
            narrow = [
                found for found in self._found if found.holder is not None and found.value.dtype != "float64"
            ]
            require_room(sum(found.value.size for found in narrow))
            for found in narrow:
                if framework_of(current := found.holder[found.key]):
                    self._write(found, current, WIDER[dtype_name(found.value)])

    def passing(self, setting: Setting, *, record: bool) -> AbstractContextManager[object]:
        stack = ExitStack()
        # Loud inputs overflow on purpose.
        stack.enter_context(np.errstate(all="ignore"))
        if setting.wide and "jax" in sys.modules:
            stack.enter_context(sys.modules["jax"].enable_x64(True))
        return stack

    def _write(self, found: Found, values: Any, dtype: str | None = None) -> None:
        if found.holder is not None:
            self._replaced.append(found)
            found.holder[found.key] = like(found.value, values, dtype)


part = Plain
