"""Flax NNX modules."""

from contextlib import AbstractContextManager
from functools import partial, wraps
from typing import Any

from flax import nnx

from causalcheck.backends.models.arrays import dtype_name, framework_of
from causalcheck.backends.models.graph import Graph
from causalcheck.backends.models.parts import Part, Weight, wrapped_calls
from causalcheck.backends.models.plain import WIDER, like, readable
from causalcheck.backends.models.room import require_room
from causalcheck.backends.models.state import Undo
from causalcheck.backends.models.tracing import Recorder
from causalcheck.specs.models.model import Setting


class Nnx(Part):
    trains = True

    def __init__(self, graph: Graph) -> None:
        self._roots: list[Any] = []
        self._nodes: dict[int, tuple[str, Any]] = {}
        for found in graph.nnx:
            if id(found.value) not in self._nodes:
                prefix = found.path if self._roots else ()
                self._roots.append(found.value)
                for path, node in nnx.iter_graph(found.value):
                    self._nodes[id(node)] = ".".join(map(str, (*prefix, *path))), node
        self._variables = [node for _, node in self._nodes.values() if isinstance(node, nnx.Variable)]
        arrays = [variable for variable in self._variables if framework_of(variable.get_raw_value())]
        self._floats = [variable for variable in arrays if dtype_name(variable.get_raw_value()) in WIDER]

    def weights(self) -> list[Weight]:
        return [
            Weight(
                array.shape,
                dtype_name(array),
                trainable=isinstance(variable, nnx.Param),
                fan_out=-1,
                read=partial(readable, array),
                write=partial(_write, variable),
            )
            for variable in self._floats
            for array in [variable.get_raw_value()]
        ]

    def tables(self) -> dict[str, range]:
        nodes = self._nodes.values()
        return {name: range(node.num_embeddings) for name, node in nodes if isinstance(node, nnx.Embed)}

    def hold(self) -> Undo:
        held = [(variable, variable.get_raw_value()) for variable in self._variables]
        return lambda: [variable.set_raw_value(value) for variable, value in held]

    def switch(self, setting: Setting) -> None:
        for root in self._roots:
            (root.train if setting.mode == "train" else root.eval)()
        if setting.wide:
            require_room(sum(variable.get_raw_value().size for variable in self._floats))
            for variable in self._floats:
                array = variable.get_raw_value()
                _write(variable, array, WIDER[dtype_name(array)])

    def tracing(self, recorder: Recorder) -> AbstractContextManager[object]:
        def wrap(kind: type, method: Any) -> Any:
            @wraps(method)
            def call(module: Any, *args: Any, **kwargs: Any) -> Any:
                if type(module) is not kind or id(module) not in self._nodes:
                    return method(module, *args, **kwargs)
                return recorder.call(
                    self._nodes[id(module)][0], module, partial(method, module), *args, **kwargs
                )

            return call

        modules = [
            node for _, node in self._nodes.values() if isinstance(node, nnx.Module) and callable(node)
        ]
        return wrapped_calls(list({type(module): None for module in modules}), wrap)


def _write(variable: Any, values: Any, dtype: str | None = None) -> None:
    variable.set_raw_value(like(variable.get_raw_value(), values, dtype))


part = Nnx
