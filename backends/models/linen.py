"""Flax linen modules."""

import inspect
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax

from causalcheck.backends.models.example import MODE_KEYWORDS
from causalcheck.backends.models.graph import Graph
from causalcheck.backends.models.parts import Part
from causalcheck.backends.models.tracing import Recorder


class Applied:
    """A linen module with its variables, which are drawn from a fixed key if it is not bound to any."""

    def __init__(self, module: Any) -> None:
        self.variables: Any
        self.module, self.variables = module.unbind() if module.scope is not None else (module, None)
        self.__signature__ = inspect.signature(self.module.__call__)
        self.switches = [name for name in MODE_KEYWORDS if name in self.module.__dataclass_fields__]
        """The module's own fields that say whether it is training."""

    def initialise(self, *args: Any, **kwargs: Any) -> None:
        if self.variables is None:
            self.variables = self.module.init(_streams(), *args, **kwargs)
        # A tree of plain dicts of our own, whose leaves can be replaced.
        self.variables = sys.modules["flax.core"].unfreeze(self.variables)

    def bound(self, *, training: bool, luck: int = 0) -> Any:
        """The module, ready to call. What it writes to its variables is dropped."""
        fields = {name: MODE_KEYWORDS[name] == training for name in self.switches}
        # A field that is None leaves the choice to the call's keyword.
        fields = {name: value for name, value in fields.items() if name not in self.__signature__.parameters}
        mutable = sys.modules["flax.core"].DenyList("params")
        return self.module.clone(**fields).bind(self.variables, rngs=_streams(luck), mutable=mutable)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.bound(training=False)(*args, **kwargs)


def _streams(luck: int = 0) -> dict[str, Any]:
    """Flax draws every stream that is not named here from `params`."""
    return {"params": jax.random.key(2 * luck), "dropout": jax.random.key(2 * luck + 1)}


class Linen(Part):
    """Their variables are plain arrays, so only the calls are particular to linen."""

    def __init__(self, graph: Graph) -> None:
        self._linen = sys.modules.get("flax.linen")

    def tracing(self, recorder: Recorder) -> AbstractContextManager[object]:
        def intercept(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
            if context.method_name != "__call__":
                return method(*args, **kwargs)
            return recorder.call(".".join(context.module.path), context.module, method, *args, **kwargs)

        return self._linen.intercept_methods(intercept) if self._linen else nullcontext()


part = Linen
