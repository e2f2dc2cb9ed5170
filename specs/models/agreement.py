"""Compares two ways of computing the same outputs. Their shapes differ, so their rounding always does."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from causalcheck.specs.dtypes import epsilon
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.models.gaps import STORED_ERROR, Gap, ceiling, compare
from causalcheck.specs.models.model import Model, NoRoomError, Output, Setting
from causalcheck.specs.models.passes import attempt

Pair = Callable[[Setting], tuple[Output, Output]]

# Another order of summation costs a sound float64 model up to 1e-13.
FLOAT64_LIMIT = 1e-10
# And a float32 one a few millionths. Above this, float64 is asked.
FLOAT32_LIMIT = 128 * epsilon("float32")


def disagreement(model: Model, pair: Pair, setting: Setting, *, thorough: bool) -> tuple[Gap, float] | None:
    """The gap between the two outputs and the limit that it passes, or None if rounding explains it."""
    gap = _gap(pair, setting)
    if gap.size and model.isolate():
        # Two ways of computing are only comparable from the same state.
        gap = _gap(pair, setting)
    narrow = epsilon(gap.dtype) > epsilon("float32")
    # A float64 model may still take its softmax in float32.
    limit = max(ceiling(gap.dtype), ceiling("float32"))
    if not gap.size <= limit and not narrow:
        gap = _gap(pair, replace(setting, stable=True))
        if not gap.size <= limit:
            return gap, limit
    if not thorough and gap.size <= FLOAT32_LIMIT:
        return None
    try:
        wide = attempt(lambda: _gap(pair, replace(setting, wide=True, stable=True)))
    except NoRoomError:
        if gap.size > FLOAT32_LIMIT:
            raise
        return None
    if wide is not None and wide.size <= (np.inf if narrow else 2 * limit):
        limit = _wide_limit(model, gap, wide)
        return (wide, limit) if wide.size > limit else None
    if not gap.size <= limit:
        raise SubjectError(
            f"differs by more than {gap.dtype} can judge, and does not run in float64. Check it in float32"
        )
    return None


def _wide_limit(model: Model, native: Gap, wide: Gap) -> float:
    """The rounding that may be left in a float64 rerun."""
    if not model.traits.sealed:
        return ceiling(native.dtype) if epsilon(native.dtype) > epsilon("float32") else FLOAT32_LIMIT
    if model.traits.constants == "float64":
        return FLOAT64_LIMIT
    # One way may read a rounded table where the other computes it anew, and now more exactly than before.
    if wide.size > 4 * native.size:
        return np.inf
    return max(2 * epsilon(model.traits.constants), STORED_ERROR)


def _gap(pair: Pair, setting: Setting) -> Gap:
    expected, observed = pair(setting)
    if expected.values.shape[::2] != observed.values.shape[::2]:
        raise SubjectError("gives each step more values as the input grows, so lengths cannot be compared")
    steps = min(expected.values.shape[1], observed.values.shape[1])
    expected, observed = (replace(each, values=each.values[:, :steps]) for each in (expected, observed))
    return compare(expected, observed)
