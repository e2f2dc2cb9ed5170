"""Arrays of any framework, and the nests of tuples, lists and dicts that hold them."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from causalcheck.backends.bridges import bridge_for
from causalcheck.specs.dtypes import DTYPES, Array, epsilon
from causalcheck.specs.kernels.declaration import Framework

Path = tuple[Any, ...]

COMPLEX = {"complex64": "float32", "complex128": "float64"}


def is_a(value: object, library: str, name: str) -> bool:
    """`isinstance`, for a class of a library that need not be imported."""
    kind = getattr(sys.modules.get(library), name, None)
    return kind is not None and isinstance(value, kind)


def framework_of(value: object) -> Framework | None:
    """None if the value is no array."""
    if isinstance(value, np.ndarray) or is_a(value, "tensorflow", "Tensor"):
        return "numpy"
    return "torch" if is_a(value, "torch", "Tensor") else "jax" if is_a(value, "jax", "Array") else None


def dtype_name(array: Any) -> str:
    return str(getattr(array.dtype, "name", array.dtype)).removeprefix("torch.")


def device_of(array: Any) -> str:
    if framework_of(array) == "jax":
        device = min(array.devices(), key=lambda device: device.id)
        return f"{device.platform}:{device.id}"
    return str(array.device) if framework_of(array) == "torch" else "cpu"


def narrowest(*names: str) -> str:
    """The least precise of the floating-point types named, or float64 if there is none."""
    reals = (COMPLEX.get(name, name) for name in (*names, "float64"))
    return max((name for name in reals if name in DTYPES), key=epsilon)


def real_parts(array: Any) -> tuple[Any, ...]:
    """A complex array's two real ones, or else the array itself."""
    return (array.real, array.imag) if dtype_name(array) in COMPLEX else (array,)


def to_numpy(array: Any) -> Array:
    """A copy. Narrow floats become float32, and a complex value one real that depends on both its parts."""
    if framework_of(array) == "torch":
        values = bridge_for("torch").receive(array.resolve_conj())
    else:
        values = bridge_for("numpy").receive(np.asarray(array))
    return (
        values.real + values.imag * np.sqrt(values.real.dtype.type(2)) if values.dtype.kind == "c" else values
    )


def arrays_in(nest: object, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each array in a nest, in order, with the keys and indices that lead to it."""
    if framework_of(nest):
        yield path, nest
    elif isinstance(nest, Mapping | tuple | list):
        for key, value in nest.items() if isinstance(nest, Mapping) else enumerate(nest):
            yield from arrays_in(value, (*path, key))
    elif is_dataclass(nest) and not isinstance(nest, type):
        yield from arrays_in({field.name: getattr(nest, field.name, None) for field in fields(nest)}, path)


def rebuilt(nest: Any, arrays: Mapping[Path, Any], path: Path = ()) -> Any:
    """A nest like this one, with other arrays at the paths given."""
    if path in arrays:
        return arrays[path]
    if not any(other[: len(path)] == path for other in arrays):
        return nest
    if isinstance(nest, Mapping):
        return {key: rebuilt(value, arrays, (*path, key)) for key, value in nest.items()}
    if isinstance(nest, tuple | list):
        items = [rebuilt(value, arrays, (*path, index)) for index, value in enumerate(nest)]
        return getattr(nest, "_make", type(nest))(items)
    given = {field.name: getattr(nest, field.name) for field in fields(nest) if field.init}
    return type(nest)(**rebuilt(given, arrays, path))
