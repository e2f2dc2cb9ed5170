"""Shrinks, locates and draws a finding. Nothing here changes a verdict."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from causalcheck.specs.clause import Clause
from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.models.case import Case
from causalcheck.specs.models.clauses import leak_in, trial_for
from causalcheck.specs.models.gaps import ceiling
from causalcheck.specs.models.locate import Culprit, locate
from causalcheck.specs.models.model import Model
from causalcheck.specs.models.plan import is_cheap, spans
from causalcheck.specs.models.trial import Trial
from causalcheck.specs.models.verdict import Leak
from causalcheck.specs.models.witnesses import last_source
from causalcheck.specs.plurals import counted
from causalcheck.specs.result import Finding, Grid, Heatmap

# The side of a dependence map, each column of which costs a pass.
CELLS = {True: 64, False: 16}
# At most this many runs of positions are spelt out.
SPANS = 6


def explain(model: Model, clause: Clause[Model, Case], case: Case, finding: Finding) -> tuple[Case, Finding]:
    with suppress(SubjectError), model.borrowed():
        if finding.kind == "leak":
            return _explain_leak(model, case, finding)
        if case.chunks:
            return case, _explain_cache(model, clause, case, finding)
    return case, finding


def _explain_cache(model: Model, clause: Clause[Model, Case], case: Case, finding: Finding) -> Finding:
    unit = model.declaration.rate.numerator
    end = min(case.length, max(case.chunks[0] + 2 * unit, model.declaration.horizon(finding.query or 0) + 1))
    single = (case.chunks[0], *[unit] * -(-(end - case.chunks[0]) // unit))
    if max(case.chunks[1:], default=0) <= unit or len(single) > CELLS[True]:
        return finding
    if clause.check(model, replace(case, length=sum(single), chunks=single)):
        return finding
    likely = "a call of several steps on a filled cache forgets the state, or aligns its mask top-left"
    return replace(finding, likely=likely, passes=f"at {counted(unit, 'step')} a call")


def _explain_leak(model: Model, case: Case, finding: Finding) -> tuple[Case, Finding]:
    leak = leak_in(model, case)
    assert leak is not None
    trial = trial_for(model, case)
    amount = leak.gap.absolute[finding.batch, finding.query]
    note = ", which only float64 shows" if leak.setting.wide and not _shows_natively(trial, leak) else ""
    note += ", on a copy with livelier weights" if case.lively else ""
    note += ", once the model has been called before" if leak.setting.warm else ""
    leak = _sharpened(trial, leak)
    output = finding.query or 0
    watching = replace(leak.probe, guard=leak.probe.guard & (np.arange(trial.outputs) == output))
    source = last_source(trial, watching, leak.setting, _floor(trial, leak))
    if leak.probe.cut:
        ahead = source - model.declaration.horizon(output)
        seen = f"output {output} sees input {source}, {counted(ahead, 'step')} into its future"
    else:
        seen = f"output {output} sees input {source}, which is padding"
    seen += f" (it moves by {amount:.2g}{note})"
    culprit = None
    with suppress(SubjectError):
        culprit = locate(trial, leak, output, source)
    heatmaps, reach = _draw(trial, leak, culprit, (output, source))
    name = (culprit.call.module or culprit.call.type) if culprit else None
    if culprit:
        seen += f"; the leak starts in {culprit.call.module or 'the model itself'} ({culprit.call.type})"
    if leak.probe.cut and reach.outputs:
        seen += f"{', which' if culprit else '; the model'} {reach.words}"
    shrunk = replace(case, cuts=(leak.probe.cut,) if leak.probe.cut else case.cuts)
    if shrunk != case and leak_in(model, shrunk) is None:
        shrunk = case
    return shrunk, replace(
        finding,
        seen=seen,
        key=source,
        module=name,
        likely=_likely(culprit, reach, case) if leak.probe.cut else None,
        passes=_passing(model, case),
        case=asdict(shrunk),
        heatmaps=heatmaps,
    )


def _shows_natively(trial: Trial, leak: Leak) -> bool:
    return trial.gap(leak.probe, replace(leak.setting, wide=False)).size > 0


def _sharpened(trial: Trial, leak: Leak) -> Leak:
    """The same leak in float64, where its faintest parts show, if that is cheap and it is still there."""
    if leak.setting.wide or not is_cheap(trial.passes.model, trial.case.length):
        return leak
    wide = replace(leak.setting, wide=True)
    gap = trial.try_gap(leak.probe, wide)
    return Leak(leak.probe, wide, gap) if gap is not None and gap.size > leak.gap.size / 2 else leak


def _floor(trial: Trial, leak: Leak) -> float:
    exact = leak.setting.wide and trial.passes.model.traits.sealed
    return min(leak.floor, ceiling("float64") * trial.gain(leak.probe)) if exact else leak.floor


@dataclass
class _Reach:
    """How far ahead each position was seen to look, in input steps."""

    outputs: dict[int, int]
    sampled: bool

    @property
    def steps(self) -> int:
        return max(self.outputs.values(), default=0)

    @property
    def words(self) -> str:
        runs = spans(sorted(self.outputs)).split(", ")
        where = ", ".join(runs[:SPANS]) + (f" and more, to {max(self.outputs)}" if len(runs) > SPANS else "")
        bound = "at least " if self.sampled else "up to " if len(set(self.outputs.values())) > 1 else ""
        positions = f"position{'s' * (len(self.outputs) > 1)} {where}{' among those sampled' * self.sampled}"
        return f"sees {bound}{counted(self.steps, 'step')} ahead at {positions}"


def _draw(
    trial: Trial, leak: Leak, culprit: Culprit | None, cell: tuple[int, int]
) -> tuple[tuple[Heatmap, ...], _Reach]:
    """Changes one block of inputs at a time. Long inputs get wider blocks, and the leaking step."""
    model, length = trial.passes.model, trial.case.length
    declared, steps = model.declaration, np.arange(length)
    outputs = trial.unchanged(leak.probe, leak.setting).values.shape[1]
    block = -(-max(length, outputs) // CELLS[is_cheap(model, length)])
    grid = np.zeros((-(-outputs // block), -(-length // block)))
    wrong = np.zeros_like(grid)
    wrong[cell[0] // block, cell[1] // block] = 1
    reach = _Reach({}, sampled=block > 1)
    blocks = [(start, start + block) for start in range(0, length, block)]
    for start, end in [*blocks, *([(cell[1], cell[1] + 1)] if block > 1 else [])]:
        probe = replace(leak.probe, steps=((steps >= start) & (steps < end))[None], guard=trial.real())
        if (gap := trial.try_gap(probe, leak.setting)) is None:
            continue
        amounts = np.where(gap.relative > _floor(trial, leak), gap.absolute, 0).max(axis=0)
        np.maximum.at(grid[:, start // block], np.arange(outputs) // block, amounts)
        padded = trial.mask is not None and not trial.mask[:, start:end].any()
        hidden = amounts if padded else amounts[: declared.guarded(start)]
        wrong[np.flatnonzero(hidden) // block, start // block] = 1
        if culprit is None:
            horizons = {output: declared.horizon(output) for output in np.flatnonzero(amounts).tolist()}
        else:
            moved = culprit.moved(trial, leak, trial.inputs(probe)[1])
            horizons = {
                int(step // declared.rate): declared.horizon(step // declared.rate)
                for step in map(int, culprit.timeline.steps[moved])
            }
        for position, horizon in horizons.items():
            if start > horizon:
                reach.outputs[position] = max(reach.outputs.get(position, 0), start - horizon)
    picture = partial(Heatmap, rows="output", columns="input", step=block)
    return (
        picture(title="How far each output moves when an input changes", values=_rounded(grid)),
        picture(title="Leaks", values=_rounded(wrong), shows="wrong"),
    ), reach


def _rounded(grid: Array) -> Grid:
    return tuple(tuple(float(f"{amount:.3g}") for amount in row) for row in grid)


def _likely(culprit: Culprit | None, reach: _Reach, case: Case) -> str | None:
    kind = culprit.call.type.lower() if culprit else ""
    everywhere = len(reach.outputs) > case.length // 2
    if any(norm in kind for norm in ("batchnorm", "instancenorm", "groupnorm")):
        return "normalisation statistics are taken over time"
    if kind.startswith("conv") and reach.outputs:
        return "a convolution that is not padded on the left alone"
    if everywhere and reach.steps == 1 and not reach.sampled:
        return "a mask or a shift that is off by one"
    if ("attention" in kind or "transformer" in kind) and everywhere and reach.steps > case.length * 3 // 4:
        return "no causal mask takes effect on this path"
    return None


def _passing(model: Model, case: Case) -> str | None:
    """The other modes that pass, and the model's own weights if they do."""

    def passes(other: Case) -> bool:
        try:
            # The plan's own case for that mode may have found the leak elsewhere.
            known = [
                c
                for c in model.memory
                if isinstance(c, Case)
                and replace(c, cuts=(), thorough=False) == replace(other, cuts=(), thorough=False)
            ]
            return all(leak_in(model, c) is None for c in [*known, other])
        except SubjectError:
            return False

    leak = leak_in(model, case)
    near = replace(case, cuts=(leak.probe.cut,)) if leak and leak.probe.cut else case
    modes = [mode for mode in model.traits.modes if mode != case.mode and passes(replace(near, mode=mode))]
    words = [f"in {' and '.join(modes)} mode"] if modes else []
    if case.lively and passes(replace(near, lively=False)):
        words.append("with its own weights, which are too small or zero to show it")
    if case.padding and leak and leak.probe.cut and passes(replace(near, padding=None)):
        words.append("without a padding mask")
    if case.packed and passes(replace(near, packed=False)):
        words.append("without packing")
    return ", and ".join(words) or None
