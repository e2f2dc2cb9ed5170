"""Recognises a transform whose tables were rounded to float32, which no float64 rerun can undo.

A filter's spectrum or a DFT matrix that is off by its own rounding lets every later step into every output,
faintly and evenly. A leak is told from that by standing out, or by having no transform to come from.
"""

from dataclasses import replace

import numpy as np

from causalcheck.specs.models.gaps import STORED_ERROR, Gap, ceiling
from causalcheck.specs.models.memory import remembered
from causalcheck.specs.models.model import Setting
from causalcheck.specs.models.trial import Probe, Trial
from causalcheck.specs.models.witnesses import rerounds

# How many single steps are changed to measure the even level.
STEPS = 5
# Rounded tables let a step into at least this many earlier outputs, even if they work on short blocks.
SPREAD = 4
# Their largest effect lies within this factor of their usual one.
PEAK = 32


def is_table_error(trial: Trial, probe: Probe, setting: Setting, gap: Gap) -> bool:
    """Whether a gap in float64 arithmetic is that of rounded tables."""
    # Loud values may be multiplied with each other on their way into the transform.
    if gap.size > STORED_ERROR * trial.gain(probe) ** 2:
        return False
    key = "table error", trial.case, setting
    level = remembered(trial.passes.model, key, lambda: _level(trial, setting))
    if not level or probe.style == "loud" or not probe.cut:
        return bool(level)
    single = _single(trial, probe, setting)
    return single is not None and single.size <= PEAK * level


def _single(trial: Trial, probe: Probe, setting: Setting) -> Gap | None:
    """The gap from the steps of one frame alone, beside which a leak stands out most."""
    end = probe.cut + max(1, int(trial.passes.model.declaration.rate))
    alone = replace(probe, steps=probe.steps & (np.arange(trial.case.length) < end))
    return trial.try_gap(alone, setting)


def _level(trial: Trial, setting: Setting) -> float:
    """How far one step usually moves an earlier output, or 0 if that is not as rounded tables do it."""
    model, draws = trial.passes.model, trial.passes.draws
    cuts = model.declaration.cuts(trial.case.length)
    probes = [trial.cut(cut) for cut in cuts[len(cuts) // 2 :][-STEPS:]]
    native = replace(setting, wide=False)
    nudged = draws.floats and not draws.resample
    if not (any(rerounds(trial, probe, native) for probe in probes) if nudged else model.transforms):
        return 0.0
    levels = []
    for probe in probes:
        if (gap := _single(trial, probe, setting)) is not None:
            moves = gap.relative.max(axis=0)
            moves = moves[moves > ceiling("float64")]
            if len(moves) >= min(SPREAD, max(2, model.declaration.guarded(probe.cut) // 2)):
                levels.append(np.median(moves))
    return float(np.median(levels)) if len(levels) > 1 else 0.0
