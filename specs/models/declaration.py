"""What is said of a model's time axis, and of the modes and lengths at which to check it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Integral, Real
from typing import Literal, get_args

from causalcheck.specs.errors import UsageError, suggest

Mode = Literal["eval", "train", "grad"]
MODES: tuple[Mode, ...] = get_args(Mode)

# A stride of 1/3 arrives as a float. No model makes more outputs than this from one input step.
FINEST_STRIDE = 1 << 16


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """The keywords of `assert_causal` that the spec reads. None stands for one that was not given."""

    time_axis: int | None = None
    out_axis: int | None = None
    stride: float = 1
    lookahead: int = 0
    modes: Sequence[Mode] | None = None
    lengths: Sequence[int] = ()
    """Lengths to check besides the example's."""
    edges: Sequence[int] = ()
    """The sizes of the model's windows, chunks and blocks, at which sampled cuts aim."""

    def __post_init__(self) -> None:
        for name in ("time_axis", "out_axis"):
            if (axis := getattr(self, name)) is not None and not is_whole(axis):
                raise UsageError(f"{name} must be the number of an axis, not {axis!r}.")
        if isinstance(self.stride, bool) or not isinstance(self.stride, Real) or not self._has_stride():
            raise UsageError(f"stride must be a positive number of steps per output, not {self.stride!r}.")
        if not is_whole(self.lookahead) or self.lookahead < 0:
            raise UsageError(f"lookahead must be a whole number of steps, 0 or more, not {self.lookahead!r}.")
        for name, least in (("lengths", 2), ("edges", 1)):
            sizes = getattr(self, name)
            if not isinstance(sizes, list | tuple | range) or not all(
                is_whole(n) and n >= least for n in sizes
            ):
                raise UsageError(f"{name} must be a list of whole numbers from {least} up, not {sizes!r}.")
        if self.modes is not None:
            object.__setattr__(self, "modes", _modes(self.modes))

    @property
    def axis(self) -> int:
        """The time axis of the inputs."""
        return 1 if self.time_axis is None else int(self.time_axis)

    @property
    def output_axis(self) -> int:
        return self.axis if self.out_axis is None else int(self.out_axis)

    @cached_property
    def rate(self) -> Fraction:
        """The stride, exactly."""
        return Fraction(float(self.stride)).limit_denominator(FINEST_STRIDE)

    def horizon(self, output: int) -> int:
        """The last input step that an output may see."""
        return math.ceil((output + 1) * self.rate) - 1 + int(self.lookahead)

    def guarded(self, cut: int) -> int:
        """How many outputs, from the first, may see no input from `cut` on."""
        return max(0, math.floor((cut - int(self.lookahead)) / self.rate))

    def cuts(self, length: int) -> list[int]:
        """Every input step that is the first in some output's future."""
        return sorted({self.horizon(output) + 1 for output in range(self.guarded(length - 1))})

    def _has_stride(self) -> bool:
        return 1 / FINEST_STRIDE <= self.stride < math.inf


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _modes(given: object) -> tuple[Mode, ...]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple | set | frozenset) or not names:
        raise UsageError(f'modes must be a list such as ["eval", "train"], not {given!r}.')
    for name in names:
        if name not in MODES:
            raise UsageError(f"{name!r} is not a mode. {suggest(str(name), map(repr, MODES))}")
    return tuple(mode for mode in MODES if mode in names)
