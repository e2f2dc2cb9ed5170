"""The golden example as the page shows it: the lesson, and the weights that the kernels gave."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalcheck.reports.matrix import Record
from causalcheck.specs.kernels import golden
from causalcheck.specs.result import Grid

ALIKE = 0.01
"""Weights this close look the same in two places, bfloat16's rounding included. It decides no verdict."""


@dataclass(frozen=True)
class Lesson:
    """The example worked out, with the right fill and with the wrong one."""

    tokens: Sequence[str]
    scores: Grid
    right: Grid
    wrong: Grid


@dataclass(frozen=True)
class Measured:
    """Weights that some kernels gave, and what they resemble."""

    weights: Grid
    likeness: str
    names: list[str]


def lesson() -> Lesson:
    return Lesson(golden.TOKENS, golden.SCORES, _grid(golden.weights(-np.inf)), _grid(golden.weights(0.0)))


def measured(subjects: Sequence[Record]) -> list[Measured]:
    """The kernels' weights, with those that look alike as one. The right weights come first."""
    lessons = {"the −∞ fill": golden.weights(-np.inf), "the 0 fill": golden.weights(0.0)}
    groups: dict[str | bytes, Measured] = {}
    for record in subjects:
        grid = record.column.exhibit.golden
        if grid is None or [len(row) for row in grid] != [len(golden.TOKENS)] * len(golden.TOKENS):
            continue
        weights = np.array(grid, dtype=np.float64)
        fill = next((name for name, expected in lessons.items() if _alike(weights, expected)), None)
        key = fill or weights.round(2).tobytes() + (weights == 0).tobytes()
        group = Measured(grid, f"As with {fill}" if fill else "Like neither fill", [])
        groups.setdefault(key, group).names.append(record.name)
    return [groups.pop(fill) for fill in lessons if fill in groups] + list(groups.values())


def _alike(weights: np.ndarray, expected: np.ndarray) -> bool:
    return bool(np.all((np.abs(weights - expected) < ALIKE) & ((weights == 0) == (expected == 0))))


def _grid(values: np.ndarray) -> Grid:
    return tuple(map(tuple, values.tolist()))
