"""What is required of a model."""

from dataclasses import asdict, replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from causalcheck.specs.clause import clause
from causalcheck.specs.dtypes import Array
from causalcheck.specs.models.agreement import disagreement
from causalcheck.specs.models.case import Case
from causalcheck.specs.models.memory import remarks, remembered
from causalcheck.specs.models.model import STRATA, Inputs, Model, Output, Setting
from causalcheck.specs.models.passes import attempt
from causalcheck.specs.models.plan import is_cheap
from causalcheck.specs.models.survey import loses_past, survey
from causalcheck.specs.models.trial import Probe, Trial
from causalcheck.specs.models.verdict import Leak, find_leak
from causalcheck.specs.plurals import counted
from causalcheck.specs.result import Finding


def _cuts(model: Model, case: Case) -> bool:
    offered = case.mode in model.traits.modes and (model.traits.packs or not case.packed)
    return offered and bool(case.cuts) and case.padding is None


def _pads(model: Model, case: Case) -> bool:
    return case.mode in model.traits.modes and model.traits.pads and case.padding is not None


def _decodes(model: Model, case: Case) -> bool:
    return case.mode in model.traits.modes and model.traits.decodes and bool(case.chunks)


def _is_bare(model: Model, case: Case) -> bool:
    return case.mode in model.traits.modes and not (case.cuts or case.chunks or case.padding)


@clause("future-independence", applies=_cuts)
def future_independence(model: Model, case: Case) -> Finding | None:
    """In every mode, changing the inputs from any step on leaves all earlier outputs unchanged."""
    return _leak_finding(model, case)


@clause("padding-isolated", applies=_pads, needs="padding=, to say how it takes a padding mask")
def padding_isolated(model: Model, case: Case) -> Finding | None:
    """Under a padding mask, no real output depends on a padded step, or on a later one."""
    return _leak_finding(model, case)


@clause("cache-consistent", applies=_decodes, needs="decode=, to say how it runs with a cache")
def cache_consistent(model: Model, case: Case) -> Finding | None:
    """Decoding with a cache, by one step or by chunks, gives the outputs of the full run."""
    trial = trial_for(model, case)
    with model.borrowed():
        try:
            found = disagreement(model, partial(_decoded, trial), case.setting, thorough=case.thorough)
        except _MisshapenError as error:
            return Finding(seen=str(error), kind="shape", setting=case.label, case=asdict(case))
    if found is None:
        return None
    gap, limit = found
    gap = replace(gap, relative=np.nan_to_num(gap.relative, nan=np.inf))
    row, step = gap.first(limit)
    ends = list(accumulate(case.chunks))
    call = int(np.searchsorted(ends, min(model.declaration.horizon(step), case.length - 1), "right"))
    size = case.chunks[call]
    return Finding(
        seen=f"decoded output {step} differs from the full run's by {gap.absolute[row, step]:.2g}, in call "
        f"{call + 1}, which takes {counted(size, 'step')} after {ends[call] - size}",
        kind="cache",
        extent=f"from call {call + 1}",
        query=step,
        batch=row,
        setting=case.label,
        case=asdict(case),
    )


@clause("uses-past", applies=_is_bare)
def uses_past(model: Model, case: Case) -> Finding | None:
    """In every mode some output depends on an earlier step, unless the model is position-wise in all of
    them, along a given time axis."""
    if loses_past(model, case.mode):
        return Finding(
            seen="no output depends on an earlier step",
            kind="missing",
            setting=case.label,
            passes=f"in {survey(model).setting.mode} mode",
            case=asdict(case),
        )
    if survey(model).reach != "future":
        return None
    return Finding(
        seen="no output depends on an earlier step, though some depend on later ones",
        kind="missing",
        likely="time runs backwards: a mask that is transposed or inverted, or a shift the wrong way",
        setting=case.label,
        case=asdict(case),
    )


def trial_for(model: Model, case: Case) -> Trial:
    passes = survey(model).passes
    second = np.tile(np.arange(case.length) >= case.length // 2, (passes.rows, 1))
    return Trial(
        passes,
        case,
        mask=_padding_mask(case, passes.rows) if case.padding else None,
        segments=second.astype(np.int64) if case.packed else None,
    )


def leak_in(model: Model, case: Case) -> Leak | None:
    """The first leak from the future or from padding in a case. It is searched for only once."""

    def search() -> Leak | None:
        trial = trial_for(model, case)
        probes = _probes(trial)
        with model.borrowed():
            if case.packed and not trial.runs(probes[0], case.setting):
                # How it takes packed input is only observed, and the observation tells of the error.
                remarks(model)["it does not run on packed documents, so their cuts showed nothing"] = None
                return None
            return find_leak(trial, probes, case.setting) or _warm_leak(trial, probes)

    return remembered(model, case, search)


def _warm_leak(trial: Trial, probes: list[Probe]) -> Leak | None:
    """A model that carries state may take another path once it has been called."""
    model, case = trial.passes.model, trial.case
    cheap, warm = is_cheap(model, case.length), replace(case.setting, warm=True)
    if case.padding or case.packed or not (cheap or (model.keeps_state and not case.lively)):
        return None
    # Not the example, which a model may remember from the pass before.
    other = replace(probes[0], draw=1)
    cold = attempt(lambda: trial.unchanged(other, case.setting))
    if cold is None or not trial.runs(other, warm):
        return None
    if np.array_equal(cold.values, trial.unchanged(other, warm).values):
        return None
    return find_leak(trial, probes if cheap else [probes[0], probes[len(probes) // 2]], warm)


def _probes(trial: Trial) -> list[Probe]:
    case = trial.case
    cheap = is_cheap(trial.passes.model, case.length)
    padding = [] if trial.mask is None or trial.mask.all() else [Probe(~trial.mask, trial.real())]
    probes = [*padding, *map(trial.cut, case.cuts)]
    # One loud pass shows a statistic of the whole sequence. A thorough case pays for one at each cut,
    # and a costly model for one under a single kind of mask.
    if cheap or (case.padding in (None, "left") and not case.packed):
        loud = probes if case.thorough else padding or [probes[len(probes) // 2]]
        probes += [replace(probe, style="loud") for probe in loud]
    if case.mode == "train" and case.cuts and cheap:
        # Training may take a leaking path by chance, as dropped layers and sampled chunk sizes do.
        middle = trial.cut(case.cuts[len(case.cuts) // 2])
        probes += [replace(middle, draw=draw) for draw in range(1, STRATA)]
    return probes


def _leak_finding(model: Model, case: Case) -> Finding | None:
    if (leak := leak_in(model, case)) is None:
        return None
    cut = leak.probe.cut
    row, step = leak.gap.first(leak.floor)
    source = f"the inputs from step {cut} on" if cut else "the padded inputs"
    return Finding(
        seen=f"output {step} moves by {leak.gap.absolute[row, step]:.2g} when {source} change",
        kind="leak",
        extent=f"from output {step}{_breadth(model, case, leak)}" if cut else "from padding",
        query=step,
        batch=row,
        setting=case.label,
        case=asdict(case),
    )


def _breadth(model: Model, case: Case, leak: Leak) -> str:
    """How far ahead and at how many cuts, so that a leak in the baseline does not hide another."""
    if leak.probe.style == "loud" or len(case.cuts) < len(model.declaration.cuts(case.length)):
        return ""
    trial = trial_for(model, case)

    def leaks(probe: Probe) -> bool:
        gap = trial.try_gap(probe, leak.setting)
        return gap is not None and gap.size > leak.floor

    with model.borrowed():
        cuts = sum(leaks(replace(trial.cut(cut), draw=leak.probe.draw)) for cut in case.cuts)
        further = leaks(replace(leak.probe, steps=np.arange(case.length)[None] > leak.probe.cut))
    return f", {'several steps' if further else '1 step'} ahead, at {counted(cuts, 'cut')}"


def _padding_mask(case: Case, rows: int) -> Array:
    """Each batch row is padded differently, so that one row's mask cannot serve for all."""
    steps, row = np.arange(case.length), np.arange(rows)[:, None]
    padded = np.maximum(1, case.length // (3 + row % 3) + row % 2 - 1)
    if case.padding == "all real":
        return np.ones((rows, case.length), bool)
    if case.padding == "left":
        return steps >= padded
    if case.padding == "right":
        return steps < case.length - padded
    return (steps == 0) | ((steps + row) % 3 != 1)


class _MisshapenError(Exception):
    """Decoding gave outputs that cannot be laid beside the full run's."""


def _decoded(trial: Trial, setting: Setting) -> tuple[Output, Output]:
    passes, case = trial.passes, trial.case
    declared = passes.model.declaration
    inputs = passes.draws.fresh(case.length, trial.rng(4))
    full = passes.run(inputs, setting)
    chunks = [
        Inputs(tuple(array.take(range(start, end), declared.axis) for array in inputs.arrays))
        for start, end in pairwise([0, *accumulate(case.chunks)])
    ]
    pieces = [passes.arrange(piece).values for piece in passes.model.decode(chunks, setting)]
    steps = sum(piece.shape[1] for piece in pieces)
    # A streaming model holds back the outputs whose lookahead has not arrived.
    due = min(full.values.shape[1], declared.guarded(case.length))
    if any(piece.shape[::2] != full.values.shape[::2] for piece in pieces):
        raise _MisshapenError("a decoding call returns outputs of another shape than the full run's")
    if not due <= steps <= full.values.shape[1]:
        raise _MisshapenError(
            f"decoding gives {counted(steps, 'output')}, and the full run {full.values.shape[1]}"
        )
    return full, replace(full, values=np.concatenate(pieces, axis=1))
