"""The interface between the spec and an attention kernel. Only NumPy arrays cross it."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from causalcheck.specs.clause import Subject
from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.declaration import Declaration


@dataclass(frozen=True)
class Arrays:
    """The array inputs of one call, as `[batch, heads, tokens, head_dim]` whatever the kernel's layout.

    Floats come in the carrier of the case's dtype, and may be read-only views.
    """

    q: Array
    k: Array
    v: Array
    key_mask: Array | None = None
    segment_ids: Array | None = None
    bias: Array | None = None


class Gradients(NamedTuple):
    q: Array
    k: Array
    v: Array


class Kernel(Subject, Protocol):
    """An attention implementation. Each method raises `SubjectError` if the implementation misbehaves."""

    @property
    def declaration(self) -> Declaration: ...

    def forward(self, case: Case, arrays: Arrays) -> Array:
        """The output, shaped like `arrays.q`, in the carrier of the case's dtype."""

    def vjp(self, case: Case, arrays: Arrays, cotangent: Array) -> Gradients:
        """The gradients of `sum(output · cotangent)`."""

    def overwrites(self, case: Case, arrays: Arrays, cotangent: Array | None = None) -> list[str]:
        """The names of the inputs that one call changes. A cotangent adds the backward pass."""
