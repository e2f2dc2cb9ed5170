"""Records module calls as sketches, so that a trace takes little memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from causalcheck.backends.models.arrays import arrays_in, is_a, to_numpy
from causalcheck.specs.models.model import Call, Sketch

# The projection's weights repeat after this many values. A prime, so that no axis falls into step.
PERIOD = 8191
# Anything larger is a mask's fill, and would drown the values beside it.
FILL = 1e9


class Recorder:
    """Collects the calls of one pass, or only those of one module."""

    def __init__(self, only: str | None) -> None:
        self.calls: list[Call] = []
        self.open: list[tuple[str, tuple[Sketch, ...]]] = []
        """The name and the inputs of each call that has not yet returned."""
        self._only = only
        self._pattern = np.random.default_rng(0).uniform(0.5, 1.5, PERIOD) * (-1) ** np.arange(PERIOD)

    def enter(self, name: str, inputs: object) -> None:
        """Inputs are read now, since the module may overwrite them."""
        self.open.append((name, () if self._only is not None else self._sketches(inputs)))

    def leave(self, module: object, outputs: object, keywords: object = None) -> None:
        name, inputs = self.open.pop()
        if self._only is None:
            inputs += self._sketches(keywords)
        if self._only in (None, name):
            self.calls.append(
                Call(name, type(module).__name__, len(self.open), inputs, self._sketches(outputs))
            )

    def call(self, name: str, module: object, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Makes the call, and records it."""
        self.enter(name, (args, kwargs))
        outputs = method(*args, **kwargs)
        self.leave(module, outputs)
        return outputs

    def _sketches(self, nest: object) -> tuple[Sketch, ...]:
        arrays = (array for _, array in arrays_in(nest) if _is_readable(array))
        return tuple(self._sketch(np.atleast_1d(to_numpy(array))) for array in arrays)

    def _sketch(self, array: Any) -> Sketch:
        values = np.where(np.abs(array) < FILL, array, 0).astype(np.float64)
        scale = float(np.abs(values).max(initial=0))
        values *= np.resize(self._pattern, values.shape)
        others = (tuple(a for a in range(values.ndim) if a != axis) for axis in range(values.ndim))
        return Sketch(tuple(values.sum(axis=axes) for axes in others), scale)


def _is_readable(array: Any) -> bool:
    """Not an array that JAX is tracing, a random key, or a tensor with no plain storage."""
    if is_a(array, "torch", "Tensor"):
        return not (array.is_nested or array.is_sparse or array.is_quantized or array.is_meta)
    return not is_a(array, "jax.core", "Tracer") and "key" not in str(array.dtype)
