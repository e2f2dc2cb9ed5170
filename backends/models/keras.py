"""Keras 3 layers and models, on any backend."""

from contextlib import AbstractContextManager
from functools import partial, wraps
from typing import Any

import keras

from causalcheck.backends.models.arrays import to_numpy
from causalcheck.backends.models.graph import Graph
from causalcheck.backends.models.parts import Part, Weight, wrapped_calls
from causalcheck.backends.models.state import Undo
from causalcheck.backends.models.tracing import Recorder
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.models.model import Setting


class Keras(Part):
    """Passes run in a stateless scope, so neither our weights nor their updates reach the variables."""

    def __init__(self, graph: Graph) -> None:
        # Only models list their layers in public, and then only one level of them.
        self._layers = [layer for found in graph.keras for layer in found.value._flatten_layers()]
        self._variables = list({id(v): v for layer in self._layers for v in layer.weights}.values())
        self._overlay: dict[int, tuple[Any, Any]] = {}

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
        overlay = dict(self._overlay)
        return lambda: setattr(self, "_overlay", dict(overlay))

    def switch(self, setting: Setting) -> None:
        if setting.wide:
            raise SubjectError("computes in the types of its Keras layers, whatever its inputs")

    def passing(self, setting: Setting, *, record: bool) -> AbstractContextManager[object]:
        return keras.StatelessScope(list(self._overlay.values()))

    def tracing(self, recorder: Recorder) -> AbstractContextManager[object]:
        def wrap(kind: type, method: Any) -> Any:
            @wraps(method)
            def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
                name = f"{recorder.open[-1][0]}.{layer.name}".lstrip(".") if recorder.open else ""
                return recorder.call(name, layer, partial(method, layer), *args, **kwargs)

            return call

        return wrapped_calls([keras.Layer], wrap)

    def _write(self, variable: Any, values: Any) -> None:
        self._overlay[id(variable)] = variable, keras.ops.convert_to_tensor(values, variable.dtype)


def _read(variable: Any) -> Any:
    return to_numpy(keras.ops.convert_to_numpy(variable))


part = Keras
