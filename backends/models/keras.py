"""Keras 3 layers and models, on any backend."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any

import keras
from keras.src.backend.common.global_state import get_global_attribute

from causalcheck.backends.models.arrays import to_numpy
from causalcheck.backends.models.graph import Graph
from causalcheck.backends.models.parts import Part, Weight, wrapped_calls
from causalcheck.backends.models.state import Undo
from causalcheck.backends.models.tracing import Recorder
from causalcheck.specs.dtypes import DTYPES, Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.models.model import Setting

# A larger variable that is not trained is a frozen weight, and not a statistic, a seed or a recurrent state.
LARGEST_STATE = 1 << 20


class Keras(Part):
    """Variables are put back by value: `predict` gives their arrays to JAX, which deletes them."""

    def __init__(self, graph: Graph) -> None:
        # Only models list their layers in public, and then only one level of them.
        self._layers = [layer for found in graph.keras for layer in found.value._flatten_layers()]
        self._variables = list({id(v): v for layer in self._layers for v in layer.variables}.values())
        self._overwritten: list[tuple[Any, Array]] = []

    def weights(self) -> list[Weight]:
        return [
            Weight(
                tuple(variable.shape),
                variable.dtype,
                trainable=variable.trainable,
                fan_out=-1,
                read=partial(_read, variable),
                write=partial(self._write, variable),
            )
            for variable in self._variables
            if variable.dtype in DTYPES
        ]

    def tables(self) -> dict[str, range]:
        tables = [layer for layer in self._layers if isinstance(layer, keras.layers.Embedding)]
        return {layer.name: range(layer.input_dim) for layer in tables}

    def dtypes(self) -> set[str]:
        return {layer.compute_dtype for layer in self._layers}

    def hold(self) -> Undo:
        state = [v for v in self._variables if not v.trainable and math.prod(v.shape) <= LARGEST_STATE]
        if shared := get_global_attribute("global_seed_generator"):
            state.append(shared.state)
        held, earlier = [(variable, _read(variable)) for variable in state], len(self._overwritten)

        def undo() -> None:
            for variable, values in (*self._overwritten[earlier:], *held):
                variable.assign(values)
            del self._overwritten[earlier:]

        return undo

    def switch(self, setting: Setting) -> None:
        if setting.wide:
            raise SubjectError("computes in the types of its Keras layers, whatever its inputs")

    @contextmanager
    def passing(self, setting: Setting, *, record: bool) -> Iterator[None]:
        """On JAX, `predict` empties the variables while it runs, and leaves them so if it raises."""
        held = [(variable, variable.value) for variable in self._variables]
        try:
            yield
        finally:
            for variable, value in held:
                if variable._value is None:
                    variable.assign(value)

    def tracing(self, recorder: Recorder) -> AbstractContextManager[object]:
        def wrap(kind: type, method: Any) -> Any:
            @wraps(method)
            def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
                name = f"{recorder.open[-1][0]}.{layer.name}".lstrip(".") if recorder.open else ""
                return recorder.call(name, layer, partial(method, layer), *args, **kwargs)

            return call

        return wrapped_calls([keras.Layer], wrap)

    def _write(self, variable: Any, values: Any) -> None:
        self._overwritten.append((variable, _read(variable)))
        variable.assign(values)


def _read(variable: Any) -> Array:
    return to_numpy(keras.ops.convert_to_numpy(variable))


part = Keras
