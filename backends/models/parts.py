"""What each library contributes to a model: its weights, its modes, its state and its module calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from causalcheck.backends.models.graph import Graph
from causalcheck.backends.models.state import Undo
from causalcheck.backends.models.tracing import Recorder
from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.declaration import Framework
from causalcheck.specs.models.declaration import Mode
from causalcheck.specs.models.model import Setting


@dataclass(frozen=True)
class Weight:
    """A floating-point array of the model, which can be read and replaced."""

    shape: tuple[int, ...]
    dtype: str
    trainable: bool
    fan_out: int
    """The axis that indexes a matrix's outputs."""
    read: Callable[[], Array]
    write: Callable[[Array], object]
    """Holds until the part's state is put back."""


class Part:
    """The modules and arrays of one library within a model. Each method does nothing by default."""

    trains = False
    """Whether its modules have a training mode of their own."""
    writes = False
    """Whether a pass was seen to write to its arrays in place."""

    def weights(self) -> list[Weight]:
        return []

    def tables(self) -> dict[str, range]:
        """The ids that each embedding table takes, by its name."""
        return {}

    def dtypes(self) -> set[str]:
        """The types in which it is known to compute."""
        return {weight.dtype for weight in self.weights()}

    def constants(self) -> set[str]:
        """The types of the tables that it computed once and keeps, such as decays or rotary angles."""
        return set()

    def may_transform(self) -> bool:
        """False if its passes are known to use no FFT."""
        return True

    def transforms(self) -> bool:
        """True if it is known to use an FFT or a DFT matrix, or to take arrays from NumPy during a pass."""
        return False

    def hold(self) -> Undo:
        """Returns what puts back the arrays as they are now. That must be cheap: it follows every pass."""
        return lambda: None

    def switch(self, setting: Setting) -> None:
        """Sets the mode, and widens the weights if need be."""

    def rehearsing(self, mode: Mode) -> AbstractContextManager[object] | None:
        """Wraps a pass before the first in each mode, if the part must watch one."""
        return None

    def passing(self, setting: Setting, *, record: bool) -> AbstractContextManager[object]:
        """Wraps each pass."""
        return nullcontext()

    def tracing(self, recorder: Recorder) -> AbstractContextManager[object]:
        """Tells the recorder of each module call."""
        return nullcontext()


def parts_of(graph: Graph, framework: Framework) -> list[Part]:
    """Imports only the libraries that the model uses."""
    wanted = {
        "plain": True,
        "torch": framework == "torch" or bool(graph.torch),
        "nnx": bool(graph.nnx),
        "linen": framework == "jax" or bool(graph.jitted),
        "jit": bool(graph.jitted),
        "keras": bool(graph.keras),
    }
    return [import_module(f"{__package__}.{name}").part(graph) for name, needed in wanted.items() if needed]


@contextmanager
def wrapped_calls(kinds: Sequence[type], wrap: Callable[[type, Any], Any]) -> Iterator[None]:
    """Within this block, each class has `wrap(kind, its __call__)` in place of that method."""
    originals = [(kind, vars(kind).get("__call__"), kind.__call__) for kind in kinds]
    try:
        for kind, _, method in originals:
            kind.__call__ = wrap(kind, method)  # type: ignore[method-assign]
        yield
    finally:
        for kind, own, _ in originals:
            if own is None:
                del kind.__call__
            else:
                kind.__call__ = own  # type: ignore[method-assign]
