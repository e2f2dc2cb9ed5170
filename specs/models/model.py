"""The interface between the spec and a layer, model or function. Only NumPy arrays cross it."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from causalcheck.specs.clause import Subject
from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.models.declaration import Declaration, Mode

# A generator's first draw lies in one of this many equal parts of its range: number `luck % STRATA`.
STRATA = 10


@dataclass(frozen=True)
class Inputs:
    """The inputs of one pass. All others stay as the example has them."""

    arrays: tuple[Array, ...]
    """One for each varied input, laid out as in the example. Floats come as float32 or float64."""
    mask: Array | None = None
    """`[batch, time]`, True for a real step. The pass then goes through the model's `padding`."""
    segments: Array | None = None
    """`[batch, time]`, each step's document. The pass then goes through the model's `packing`."""
    luck: int = 0
    """Seeds the global random generators, which draw dropout's masks. See `STRATA`."""


@dataclass(frozen=True)
class Setting:
    """How a pass is run."""

    mode: Mode = "eval"
    lively: bool = False
    """Small weights are scaled up, and trainable tensors that are wholly zero are redrawn."""
    wide: bool = False
    """In float64, as far as the framework lets us override the model's own types."""
    stable: bool = False
    """Ties in a top-k or a sort go to the lowest index, and a token's dropout does not depend on its place
    among an expert's tokens. Otherwise the future reshuffles both, though no output learns of it."""
    warm: bool = False
    """After a pass on the example, and in the state which that leaves. Otherwise each pass is the first."""


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a model offers, known without running it."""

    modes: tuple[Mode, ...]
    """The declared modes that differ for this model."""
    vocab: Sequence[int] | None
    """The values that integer inputs may take, in order. None leaves them to the example."""
    weights: int
    """How many parameters were found: the measure of what a pass costs."""
    livens: bool
    """Whether a lively setting changes any weight."""
    sealed: bool
    """Whether a wide pass is known to leave no narrower arithmetic inside."""
    constants: str
    """The narrowest type in which it keeps a computed table, whose rounding no wide pass can undo."""
    decodes: bool
    pads: bool
    packs: bool


@dataclass(frozen=True)
class Output:
    """What is checked of a pass."""

    values: Array
    dtype: str
    """The narrowest floating-point type that is known to have had a part in them."""


@dataclass(frozen=True)
class Sketch:
    """A small stand-in for an array inside a model."""

    slices: tuple[Array, ...]
    """For each axis, a fixed random projection of each slice along it."""
    scale: float
    """The largest finite magnitude."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.slices))


@dataclass(frozen=True)
class Call:
    """One call of one module. A trace lists them in the order in which they return."""

    module: str
    """The dotted name, which is empty for the model itself."""
    type: str
    depth: int
    inputs: tuple[Sketch, ...]
    outputs: tuple[Sketch, ...]


class NoRoomError(SubjectError):
    """A wide pass does not fit in memory."""


class Model(Subject, Protocol):
    """A sequence model. Passes are made inside `borrowed`, and raise `SubjectError` if it misbehaves."""

    @property
    def declaration(self) -> Declaration: ...

    @property
    def traits(self) -> Traits: ...

    @property
    def example(self) -> Inputs: ...

    @property
    def memory(self) -> dict[Hashable, Any]:
        """Where the clauses keep what they learn of this model."""

    @property
    def stores_spectra(self) -> bool:
        """Whether it keeps a filter as complex64 values, whose rounding no wide pass can undo."""

    @property
    def transforms(self) -> bool:
        """Whether it was seen to use an FFT or a DFT matrix, or runs NumPy code, where none can be seen."""

    @property
    def keeps_state(self) -> bool:
        """Whether some pass so far was seen to change its attributes or buffers."""

    def note(self, text: str) -> None:
        """Adds a sentence to what is printed with the verdict."""

    def borrowed(self) -> AbstractContextManager[object]:
        """However this block ends, the model and the random state are as they were. It may be nested."""

    def isolate(self) -> bool:
        """From now on, rewinds every attribute before each pass. False if that was so already."""

    def run(self, inputs: Inputs, setting: Setting) -> Output:
        """One forward pass, from the same random state and buffers as every other."""

    def decode(self, chunks: Sequence[Inputs], setting: Setting) -> list[Output]:
        """The output for each chunk, fed in turn through the model's cache."""

    def trace(self, inputs: Inputs, setting: Setting, only: str | None = None) -> list[Call]:
        """The module calls of one pass, or those of the module named. Empty if there are no modules."""
