"""Forward passes whose outputs come back as `[batch, time, values]`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.models.draws import Draws, batch_axis
from causalcheck.specs.models.gaps import ceiling, compare
from causalcheck.specs.models.model import Inputs, Model, NoRoomError, Output, Setting

T = TypeVar("T")

# Rounding that varies from call to call may leave two calls equal, but seldom three.
REPEATS = 2


def attempt(call: Callable[[], T]) -> T | None:
    """The result of a pass that the model is free to refuse, or None if it always does."""
    try:
        return call()
    except NoRoomError:
        raise
    except SubjectError as error:
        try:
            call()
        except SubjectError:
            return None
        raise error


@dataclass(frozen=True)
class Passes:
    """Runs a model whose time axis is settled."""

    model: Model
    draws: Draws

    @property
    def rows(self) -> int:
        """The size of the batch."""
        array = self.draws.example.arrays[0]
        axis = batch_axis(array, self.draws.axis)
        return 1 if axis is None else int(array.shape[axis])

    def run(self, inputs: Inputs, setting: Setting) -> Output:
        return self.arrange(self.model.run(inputs, setting))

    def arrange(self, output: Output) -> Output:
        """An output as `[batch, time, values]`, with a batch of 1 if it has no axis for the inputs' batch."""
        values = output.values
        time = self.model.declaration.output_axis
        if not -values.ndim <= time < values.ndim:
            raise SubjectError(
                f"returned shape {values.shape}, which has no axis {time} to stand for time. "
                "Pass out_axis, or pick with output= an array that has one entry for each step"
            )
        values = np.moveaxis(values, time, 0)
        batched = values.ndim > 1 and values.shape[1] == self.rows
        values = values.swapaxes(0, 1) if batched else values[None]
        return replace(output, values=values.reshape(*values.shape[:2], int(np.prod(values.shape[2:]))))

    def noise(
        self, inputs: Inputs, setting: Setting, first: Output, guard: Array | None = None
    ) -> float | None:
        """How far the model strays from its own first output, which is at most rounding.

        None if it turns out to carry state: that is rewound from now on, and earlier outputs are void.
        """
        noise = float(np.max([compare(first, self.run(inputs, setting), guard).size for _ in range(REPEATS)]))
        if noise and self.model.isolate():
            return None
        if not noise <= max(ceiling(first.dtype), ceiling("float32")):
            raise SubjectError(
                f"gives different outputs for the same input in {setting.mode} mode, by more than rounding "
                f"({noise:.1g} of their size). Seed its source of randomness, or leave the mode out of modes="
            )
        return noise
