"""A declared function as a `Kernel`: arrays cross its bridge, and what comes back is checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from causalcheck.backends.bridges import Bridge, Pullback, bridge_for
from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.kernels.case import Case, Strides
from causalcheck.specs.kernels.declaration import Declaration
from causalcheck.specs.kernels.kernel import Arrays, Gradients
from causalcheck.specs.result import About, Kind
from causalcheck.specs.watch import subject_call


@dataclass(frozen=True, eq=False)
class FunctionKernel:
    """Calls `function(q, k, v, **features)` as its declaration describes."""

    kind: ClassVar[Kind] = "kernel"
    function: Callable[..., Any]
    declaration: Declaration
    about: About

    def forward(self, case: Case, arrays: Arrays) -> Array:
        with self._bridge.computing(case.dtype, self.declaration.device):
            output, _ = self._call(case, self._send(case, arrays), record=case.grad)
            return self._swap(self._bridge.receive(output))

    def vjp(self, case: Case, arrays: Arrays, cotangent: Array) -> Gradients:
        with self._bridge.computing(case.dtype, self.declaration.device):
            gradients = self._differentiate(case, self._send(case, arrays), cotangent)
            return Gradients(*(self._swap(self._bridge.receive(gradient)) for gradient in gradients))

    def overwrites(self, case: Case, arrays: Arrays, cotangent: Array | None = None) -> list[str]:
        with self._bridge.computing(case.dtype, self.declaration.device):
            inputs = self._send(case, arrays)
            before = {name: self._bridge.receive(array) for name, array in inputs.items()}
            if cotangent is None:
                self._call(case, inputs, record=case.grad)
            else:
                self._differentiate(case, inputs, cotangent)
            after = {name: self._bridge.receive(array) for name, array in inputs.items()}
            return [name for name in inputs if not np.array_equal(after[name], before[name])]

    @cached_property
    def _bridge(self) -> Bridge:
        return bridge_for(self.declaration.framework)

    def _swap(self, array: Array) -> Array:
        """From the spec's layout to the function's, or back."""
        return array.swapaxes(1, 2) if self.declaration.layout == "bshd" else array

    def _send_tokens(self, array: Array, dtype: str, strides: Strides) -> Any:
        return self._bridge.send(self._swap(array), dtype, self.declaration.device, strides)

    def _send(self, case: Case, arrays: Arrays) -> dict[str, Any]:
        inputs = {
            name: self._send_tokens(getattr(arrays, name), case.dtype, case.strides_of(name))
            for name in "qkv"
        }
        for name, dtype in (("key_mask", None), ("segment_ids", None), ("bias", case.dtype)):
            if (array := getattr(arrays, name)) is not None:
                inputs[name] = self._bridge.send(array, dtype, self.declaration.device)
        return inputs

    def _call(self, case: Case, inputs: dict[str, Any], *, record: bool) -> tuple[Any, Pullback | None]:
        keywords = {name: inputs[name] if name in inputs else getattr(case, name) for name in case.features}
        attend = partial(self._attend, case.dtype, keywords)
        qkv = [inputs[name] for name in "qkv"]
        with subject_call():
            output, pullback = self._bridge.record(attend, qkv) if record else (attend(*qkv), None)
            self._bridge.wait(output)
        return output, pullback

    def _differentiate(self, case: Case, inputs: dict[str, Any], cotangent: Array) -> Sequence[Any]:
        _, pullback = self._call(case, inputs, record=True)
        assert pullback is not None
        upstream = self._send_tokens(cotangent, case.dtype, case.strides_of("q"))
        with subject_call():
            gradients = pullback(upstream)
            for gradient in gradients:
                self._bridge.wait(gradient)
        return gradients

    def _attend(self, dtype: str, keywords: dict[str, Any], q: Any, k: Any, v: Any) -> Any:
        shape, framework = tuple(q.shape), self.declaration.framework
        output = first_item(self.function(q, k, v, **keywords))
        if output is None:
            raise SubjectError("returned None. It must return the attention output")
        if not isinstance(output, self._bridge.ARRAY):
            found = f"{type(output).__module__}.{type(output).__qualname__}".removeprefix("builtins.")
            raise SubjectError(f"returned a {found}, not a {framework} array. Check the declared framework")
        native: Any = output
        if tuple(native.shape) != shape:
            raise SubjectError(
                f"returned shape {tuple(native.shape)}, but q has shape {shape}. "
                f"The output must be shaped like q, in layout {self.declaration.layout}"
            )
        if (found := self._bridge.dtype_of(native)) != dtype:
            raise SubjectError(
                f"returned dtype {found} for {dtype} inputs. Cast the output to the dtype of q"
            )
        return native


def first_item(returned: object) -> object:
    """The output of a kernel that may return `(out, lse)` or `(out, weights)`."""
    return returned[0] if isinstance(returned, tuple | list) and returned else returned
