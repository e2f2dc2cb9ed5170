"""Ways to tell a leak from rounding when it is no larger than rounding might be."""

from dataclasses import replace

import numpy as np

from causalcheck.specs.dtypes import Array, epsilon
from causalcheck.specs.models.draws import is_float
from causalcheck.specs.models.gaps import Gap
from causalcheck.specs.models.model import Inputs, Output, Setting
from causalcheck.specs.models.trial import Probe, Trial

# A nudge of this many epsilons rounds every value afresh, and its square is too small to show.
NUDGE = 8
# With this many draws, even a single output value keeps its sign by chance once in thousands of tries.
DRAWS = 16
# After this many draws, a difference with no sign of its own is given up.
GLANCE = 4
# The share of pairs of draws by which agreeing signs must outnumber the others. Rounding gives 0.
AGREEMENT = 0.5
# That lead, in standard deviations of chance.
CERTAINTY = 6


def grain(trial: Trial, probe: Probe, setting: Setting, dtype: str) -> float:
    """The model's real rounding error at the probe's float inputs, from second differences."""
    _, inputs = trial.inputs(probe)
    centre = trial.passes.run(inputs, setting).values.astype(np.float64)
    # Laid on the unchanged outputs, as a gap is: loud ones would make the error seem small.
    before = trial.unchanged(probe, setting)
    # No finer than float32, so that a cast to it inside the model shows.
    step = NUDGE * max(epsilon(dtype), epsilon("float32"))
    readings = []
    guard = probe.guard if probe.style == "loud" else trial.real()
    # Twice, as a nudge may happen to flip a discrete choice.
    for number in range(2):
        rng = trial.rng(2, number)
        nudges = [
            step * array * rng.normal(size=array.shape) if is_float(array) else 0 for array in inputs.arrays
        ]
        up, down = (trial.passes.run(_nudged(inputs, nudges, sign, setting), setting) for sign in (1, -1))
        with np.errstate(invalid="ignore"):
            error = ((up.values - centre) + (down.values - centre)) / 2
        readings.append(trial.between(before, Output(before.values + error, dtype), guard).size)
    return float(np.fmin.reduce(readings))


def rerounds(trial: Trial, probe: Probe, setting: Setting) -> bool:
    """Whether the least change of the probe's steps moves the watched outputs.

    It does where those steps enter at full size and cancel, as in an FFT. A faint leak rounds it away.
    """
    inputs, _ = trial.inputs(probe)
    before, rng = trial.unchanged(probe, setting), trial.rng(5)
    doubles = any(array.dtype == np.float64 for array in inputs.arrays)
    step = NUDGE * epsilon("float64" if doubles else before.dtype)
    nudges = [
        step * array * rng.normal(size=array.shape) if is_float(array) else 0 for array in inputs.arrays
    ]
    nudged = trial.passes.draws.splice(inputs, _nudged(inputs, nudges, 1, setting), probe.steps)
    return trial.between(before, trial.passes.run(nudged, setting), probe.guard).size > 0


def _nudged(inputs: Inputs, nudges: list[Array | int], sign: int, setting: Setting) -> Inputs:
    arrays = (
        (array + sign * nudge).astype(np.float64 if setting.wide else array.dtype)
        if is_float(array)
        else array
        for array, nudge in zip(inputs.arrays, nudges, strict=True)
    )
    return replace(inputs, arrays=tuple(arrays))


def last_source(trial: Trial, probe: Probe, setting: Setting, floor: float = 0.0) -> int:
    """The last changed step from which a change still moves the watched outputs, by bisection."""
    columns = np.flatnonzero(probe.steps.any(axis=0))
    low, high = 0, len(columns)
    while high - low > 1:
        middle = (low + high) // 2
        later = replace(probe, steps=probe.steps & (np.arange(trial.case.length) >= columns[middle]))
        low, high = (middle, high) if trial.gap(later, setting).size > floor else (low, middle)
    return int(columns[low])


def is_systematic(trial: Trial, probe: Probe, setting: Setting, gap: Gap) -> bool:
    """Whether one change pushes an output the same way whatever the other inputs are. Rounding does not."""
    step, columns = gap.worst[1], np.arange(trial.case.length)
    watching = replace(probe, guard=probe.guard & (np.arange(trial.outputs) == step))
    # Few enough that the redrawn steps, and not these, decide how an FFT rounds.
    width = max(1, trial.case.length // 4)
    starts = last_source(trial, watching, setting), int(probe.steps.any(axis=0).argmax())
    return any(
        _keeps_sign(
            trial, watching, setting, probe.steps & (columns >= start) & (columns < start + width), step
        )
        for start in dict.fromkeys(starts)
    )


def _keeps_sign(trial: Trial, probe: Probe, setting: Setting, steps: Array, output: int) -> bool:
    draws, signs = trial.passes.draws, []
    pair = trial.inputs(probe)
    for number in range(1, DRAWS + 1):
        rest = replace(pair[0], arrays=draws.fresh(trial.case.length, trial.rng(3, number)).arrays)
        old, new = (trial.passes.run(draws.splice(rest, side, steps), setting).values for side in pair)
        rows = probe.guard[:, output] if len(probe.guard) == len(old) else slice(None)
        old, new = old[rows, output].ravel(), new[rows, output].ravel()
        signs.append((new > old).astype(np.int8) - (new < old))
        if number in (GLANCE, DRAWS):
            table = np.array(signs, np.int64)
            counts = np.abs(table).sum(axis=0)
            pairs, lead = (counts**2 - counts).sum(), (table.sum(axis=0) ** 2 - counts).sum()
            share = AGREEMENT if number == DRAWS else AGREEMENT / 2
            if table.any(axis=1).mean() < share or lead < share * pairs:
                return False
    return bool(pairs and lead >= CERTAINTY * np.sqrt(2 * pairs))
