"""What a kernel says that it can do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from causalcheck.specs.dtypes import DTYPES, Array
from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.kernels.case import DENSE_LIMIT, Case

Framework = Literal["numpy", "torch", "jax"]
Layout = Literal["bhsd", "bshd"]
Align = Literal["top_left", "bottom_right"]
Pattern = Callable[[Array, Array], Array]


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """The keywords of `@causalcheck.attention`, and the features that the function's signature names."""

    framework: Framework
    layout: Layout = "bhsd"
    dtypes: Sequence[str] = ("float32",)
    align: Align | None = None
    gqa: bool = False
    grad: bool = False
    device: str = "cpu"
    head_dims: Sequence[int] | None = None
    max_len: int | None = None
    len_multiple: int = 1
    supports: Callable[[Case], bool] | None = None
    pattern: Pattern | None = None
    softmax: bool = True
    features: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        _choose("framework", self.framework, get_args(Framework))
        _choose("layout", self.layout, get_args(Layout))
        if self.align is not None:
            _choose("align", self.align, get_args(Align))
        for dtype in self._freeze("dtypes", '["float32", "bfloat16"]'):
            _choose("dtypes", dtype, list(DTYPES))
        if self.head_dims is not None:
            for size in self._freeze("head_dims", "[64, 128]"):
                _count("head_dims", size)
        _count("len_multiple", self.len_multiple)
        if self.max_len is not None:
            _count("max_len", self.max_len)
            if self.max_len < max(2, self.len_multiple):
                raise UsageError(f"max_len={self.max_len} leaves no length with a future to hide. Raise it.")
        for name in ("gqa", "grad", "softmax"):
            if not isinstance(getattr(self, name), bool):
                raise UsageError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if not isinstance(self.device, str):
            raise UsageError(f'device must be a name such as "cuda", not {self.device!r}.')
        if self.framework == "numpy" and (self.grad or self.device != "cpu"):
            raise UsageError("NumPy has no gradients and runs on the CPU. Remove grad and device.")
        if self.supports is not None and not callable(self.supports):
            raise UsageError("supports must be a function that takes a case and returns True or False.")
        if self.pattern is not None:
            allowed(self.pattern, np.arange(3), np.arange(4))

    def admits(self, case: Case) -> bool:
        """Whether the case lies within all that is declared."""
        within = (
            case.dtype in self.dtypes
            and self.features.issuperset(case.features)
            and (case.square or self.align is not None)
            and (case.group == 1 or self.gqa)
            and (self.grad or not case.grad)
            and (self.head_dims is None or case.head_dim in self.head_dims)
            and (self.max_len is None or case.length <= self.max_len)
            and case.q_len % self.len_multiple == case.kv_len % self.len_multiple == 0
            and (case.bias is None or case.length <= DENSE_LIMIT)
        )
        if not within or self.supports is None:
            return within
        try:
            return bool(self.supports(case))
        except Exception as error:
            raise UsageError(f"supports raised {type(error).__name__}: {error}, on {case!r}.") from error

    def _freeze(self, name: str, example: str) -> tuple[object, ...]:
        values = getattr(self, name)
        if not isinstance(values, list | tuple | range | set | frozenset) or not values:
            raise UsageError(f"{name} must be a list such as {example}, not {values!r}.")
        ordered = sorted(values, key=str) if isinstance(values, set | frozenset) else values
        object.__setattr__(self, name, tuple(ordered))
        return tuple(ordered)


def allowed(pattern: Pattern, positions: Array, keys: Array) -> Array:
    """A pattern's booleans, as `[query, key]`."""
    advice = "It must take index arrays i and j and return booleans, as in `(j <= i) | (j < 4)`."
    try:
        cells = np.broadcast_to(pattern(positions[:, None], keys[None]), (len(positions), len(keys)))
    except Exception as error:
        raise UsageError(f"pattern raised {type(error).__name__}: {error}. {advice}") from error
    if cells.dtype != bool:
        raise UsageError(f"pattern returned {cells.dtype}. {advice}")
    return cells


def _choose(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{value!r} is not valid for {name}. {suggest(str(value), map(repr, choices))}")


def _count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise UsageError(f"{name} takes positive whole numbers, not {value!r}.")
