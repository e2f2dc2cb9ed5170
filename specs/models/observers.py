"""Behaviours on which sound models differ."""

import numpy as np

from causalcheck.specs.clause import observer
from causalcheck.specs.models.agreement import disagreement
from causalcheck.specs.models.case import Case
from causalcheck.specs.models.clauses import trial_for
from causalcheck.specs.models.model import Inputs, Model, Output, Setting
from causalcheck.specs.models.passes import attempt
from causalcheck.specs.models.plan import example_length, is_cheap
from causalcheck.specs.models.survey import survey
from causalcheck.specs.models.trial import Probe
from causalcheck.specs.models.verdict import find_leak
from causalcheck.specs.result import Reading


@observer("packing")
def packing(model: Model, seed: int) -> Reading:
    """Documents that are packed into one row do not affect each other."""
    if not model.traits.packs:
        return Reading(value="not offered", detail="It needs packing=, to say how documents are marked.")
    case = Case(length=example_length(model), mode=model.traits.modes[0], packed=True, seed=seed)
    trial = trial_for(model, case)
    first = np.asarray(trial.segments == 0)
    edge = first[0].sum()
    with model.borrowed():
        leak = find_leak(trial, [Probe(first, trial.per_output(~first))], case.setting)
    if leak is None:
        return Reading(value="isolated", detail=f"Two documents that meet at step {edge}.", holds=True)
    detail = f"Changing the first document moves the second by {leak.gap.absolute.max():.2g}."
    return Reading(value="mixes documents", detail=detail, holds=False)


@observer("length")
def length(model: Model, seed: int) -> Reading:
    """An output does not depend on how many steps follow it."""
    passes, declared = survey(model).passes, model.declaration
    total = max([passes.draws.length, *declared.lengths])
    cuts = declared.cuts(total)
    cut, setting = cuts[len(cuts) // 2], Setting(model.traits.modes[0])
    inputs = passes.draws.fresh(total, np.random.default_rng(seed % 2**64))
    prefix = Inputs(tuple(array.take(range(cut), declared.axis) for array in inputs.arrays))

    def pair(setting: Setting) -> tuple[Output, Output]:
        full, short = passes.run(inputs, setting), passes.run(prefix, setting)
        return Output(full.values[:, : declared.guarded(cut)], full.dtype), short

    with model.borrowed():
        short = attempt(lambda: passes.run(prefix, setting))
        if short is None:
            return Reading(value="fixed length", detail=f"It does not run on {cut} steps.")
        found = disagreement(model, pair, setting, thorough=is_cheap(model, total))
    if found is None:
        return Reading(
            value="independent", detail=f"{cut} steps alone, and as the start of {total}.", holds=True
        )
    detail = (
        f"{cut} steps alone differ by {found[0].absolute.max():.2g} from the same as the start of {total}."
    )
    return Reading(value="depends on length", detail=detail, holds=False)
