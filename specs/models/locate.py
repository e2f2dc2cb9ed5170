"""Finds the first module whose output leaks while its inputs do not."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.models.gaps import STORED_ERROR, ceiling
from causalcheck.specs.models.model import Call, Inputs, Sketch
from causalcheck.specs.models.passes import attempt
from causalcheck.specs.models.trial import Trial
from causalcheck.specs.models.verdict import Leak

State = Literal["clean", "unknown", "leaks"]
"""`unknown` has changed but has no time axis, as a pooled vector or one expert's tokens."""

_Calls = dict[tuple[str, int], Call]

# A module may show a leak this many times more faintly than the model's output does.
FAINTER = 16
# Padding may make a time axis this much longer or shorter than its rate explains.
SLACK = 0.34
# At most this many leaking modules are compared with the output, at two passes each.
SUSPECTS = 6


@dataclass(frozen=True)
class Timeline:
    """An axis of an inner array that runs through time."""

    axis: int
    steps: Array
    """For each index along it, the last input step of its own frame."""


@dataclass(frozen=True)
class Culprit:
    """The call that leaks first, and which of its outputs shows it along which axis."""

    call: Call
    repeat: int
    """How many calls of the same module come before it."""
    output: int
    timeline: Timeline
    floor: float

    def moved(self, trial: Trial, leak: Leak, inputs: Inputs) -> Array:
        """The indices along the timeline at which the module's output differs on these inputs."""
        calls = trial.passes.model.trace(inputs, leak.setting, only=self.call.module)
        if len(calls) <= self.repeat or len(calls[self.repeat].outputs) <= self.output:
            return np.array([], int)
        old, new = self.call.outputs[self.output], calls[self.repeat].outputs[self.output]
        return np.flatnonzero(_moved(old, new, self.timeline.axis, self.floor))


def locate(trial: Trial, leak: Leak, output: int, source: int) -> Culprit | None:
    """What lets `output` see as far as `source`. None if the model has no modules, or none shows the leak."""
    model, draws = trial.passes.model, trial.passes.draws
    base, changed = trial.inputs(leak.probe)
    old, new = (_numbered(model.trace(inputs, leak.setting)) for inputs in (base, changed))
    # Sizes alone are ambiguous when the length equals a width, so see which axes follow the length.
    fewer = range(max(1, trial.case.length * 3 // 4))
    shorter = Inputs(
        tuple(array.take(fewer, draws.axis) for array in base.arrays),
        None if base.mask is None else base.mask[:, fewer],
        None if base.segments is None else base.segments[:, fewer],
    )
    short = _numbered(attempt(lambda: model.trace(shorter, leak.setting)) or []) if old else {}
    exact = leak.setting.wide and model.traits.sealed
    floor = min(leak.floor, ceiling("float64")) if exact else leak.floor / FAINTER
    floor = max(floor, 4 * STORED_ERROR) if model.stores_spectra else floor
    reader = _Reader(trial, leak, floor, _time_sizes(trial, old, short))
    entries = [reader.read(call, new[key], short.get(key), key[1]) for key, call in old.items() if key in new]
    suspects = _descend(entries, 0)[: SUSPECTS if leak.probe.cut else 1]
    if len(suspects) < 2:
        return next(iter(suspects), None)

    def sees(suspect: Culprit, start: int) -> bool:
        later = replace(leak.probe, steps=(np.arange(trial.case.length) >= start)[None])
        moved = suspect.timeline.steps[suspect.moved(trial, leak, trial.inputs(later)[1])]
        return bool((moved < (output + 1) * model.declaration.rate).any())

    # One that sees further than the output does is not on its path. One that sees less may be undone.
    return min(suspects, key=lambda suspect: (sees(suspect, source + 1), not sees(suspect, source)))


def _time_sizes(trial: Trial, full: _Calls, short: _Calls) -> set[int]:
    """The sizes that time has inside the model, for arrays that the shorter pass does not have."""
    length = trial.case.length
    sizes = {length, trial.passes.model.declaration.guarded(length), length * trial.passes.rows}
    for key in full.keys() & short.keys():
        for sketch, shorter in zip(full[key].outputs, short[key].outputs, strict=False):
            sizes |= {size for size, fewer in zip(sketch.shape, shorter.shape, strict=False) if fewer < size}
    return {size for size in sizes if size >= length / trial.passes.model.declaration.rate - 1}


@dataclass(frozen=True)
class _Entry:
    call: Call
    inputs: State
    outputs: State
    culprit: Culprit | None
    advances: Culprit | None
    """Set if its output changes earlier than its input does, whatever steps their indices stand for."""


def _descend(entries: Sequence[_Entry], depth: int) -> list[Culprit]:
    """Each call at this depth that leaks though its inputs do not, or rather those inside it that do."""
    level = [index for index, entry in enumerate(entries) if entry.call.depth == depth]
    found: list[Culprit] = []
    for place, index in enumerate(level):
        entry = entries[index]
        if found and entry.inputs != "clean":
            continue
        if entry.outputs == "clean" or _is_undone(entry, [entries[later] for later in level[place + 1 :]]):
            continue
        inside = entries[level[place - 1] + 1 if place else 0 : index]
        if inner := _descend(inside, depth + 1):
            found += inner
        elif entry.inputs == "clean" and entry.culprit:
            # Inside it, time may be shifted, as by a prompt that is put before the inputs.
            shifted = (other.advances for other in inside if other.outputs == "clean" and other.advances)
            found.append(next(shifted, entry.culprit))
    return found


def _is_undone(entry: _Entry, later: Sequence[_Entry]) -> bool:
    """Whether a later module hides the future again, as a shift after a centred filter does."""
    takers = [
        (other, later[place + 1 :])
        for place, other in enumerate(later)
        if any(_is_same(given, taken) for given in entry.call.outputs for taken in other.call.inputs)
    ]
    return bool(takers) and all(other.outputs == "clean" or _is_undone(other, rest) for other, rest in takers)


def _is_same(one: Sketch, other: Sketch) -> bool:
    return len(one.slices) == len(other.slices) and np.array_equal(one.slices[0], other.slices[0])


def _numbered(calls: Sequence[Call]) -> _Calls:
    seen: Counter[str] = Counter()
    numbered = {}
    for call in calls:
        numbered[call.module, seen[call.module]] = call
        seen[call.module] += 1
    return numbered


def _moved(old: Sketch, new: Sketch, axis: int, floor: float) -> Array:
    if old.shape != new.shape:
        return np.ones(old.shape[axis], bool)
    return np.abs(new.slices[axis] - old.slices[axis]) > floor * old.scale


@dataclass(frozen=True)
class _Reader:
    trial: Trial
    leak: Leak
    floor: float
    sizes: set[int]

    def read(self, old: Call, new: Call, short: Call | None, repeat: int) -> _Entry:
        given = self._states(old.inputs, new.inputs, short.inputs if short else ())
        made = self._states(old.outputs, new.outputs, short.outputs if short else ())
        leaking = (
            Culprit(replace(old, inputs=()), repeat, index, timeline, self.floor)
            for index, (_, timeline) in enumerate(made)
            if timeline is not None
        )
        advances = self._advances(old, new, short, repeat)
        return _Entry(old, _worst(given), _worst(made), next(leaking, None), advances)

    def _advances(self, old: Call, new: Call, short: Call | None, repeat: int) -> Culprit | None:
        if not (old.inputs and old.outputs and new.inputs and new.outputs):
            return None
        length, made = self.trial.case.length, old.outputs[0]
        for timeline in self._timelines(made, short.outputs[0] if short and short.outputs else None):
            axis, size = timeline.axis, made.shape[timeline.axis]
            if size > length and size % length and old.inputs[0].shape[axis : axis + 1] == (size,):
                before = _moved(old.inputs[0], new.inputs[0], axis, self.floor)
                if _moved(made, new.outputs[0], axis, self.floor)[: before.argmax()].any():
                    steps = (np.arange(size) - (size - length)).clip(0)
                    return Culprit(replace(old, inputs=()), repeat, 0, Timeline(axis, steps), self.floor)
        return None

    def _states(
        self, old: Sequence[Sketch], new: Sequence[Sketch], short: Sequence[Sketch]
    ) -> list[tuple[State, Timeline | None]]:
        if len(old) != len(new):
            return [("unknown", None)]
        return [
            self._state(sketch, new[index], short[index] if len(short) == len(old) else None)
            for index, sketch in enumerate(old)
        ]

    def _state(self, old: Sketch, new: Sketch, short: Sketch | None) -> tuple[State, Timeline | None]:
        if not any(_moved(old, new, axis, self.floor).any() for axis in range(len(old.slices))):
            return "clean", None
        timelines = self._timelines(old, short)
        if not timelines or old.shape != new.shape:
            return "unknown", None
        rate = self.trial.passes.model.declaration.rate
        # A sketch sums over the batch, so only the steps that are guarded in every row can be read.
        guard = np.asarray(self.leak.probe.guard.all(axis=0))
        for timeline in timelines:
            outputs = np.minimum(timeline.steps * rate.denominator // rate.numerator, len(guard) - 1)
            if not _moved(old, new, timeline.axis, self.floor)[guard[outputs]].any():
                return "clean", None
        return "leaks", timelines[0]

    def _timelines(self, sketch: Sketch, short: Sketch | None) -> list[Timeline]:
        length, sizes = self.trial.case.length, sketch.shape
        if short is None or len(short.shape) != len(sizes):
            axes = [axis for axis, size in enumerate(sizes) if size in self.sizes]
        else:
            axes = [axis for axis, size in enumerate(sizes) if short.shape[axis] < size]
            if not axes and len(sizes) > 2:
                # Both lengths may have been padded to the same number of blocks.
                axes = [axis for axis, size in enumerate(sizes) if size >= length]
        timelines = []
        for axis in axes:
            size, index = sizes[axis], np.arange(sizes[axis])
            stride = max(1, round(length / size))
            if size % length == 0 and size > length:
                # Upsampled, or flattened with the batch in either order.
                timelines += [Timeline(axis, index % length), Timeline(axis, index // (size // length))]
            elif size > length or abs(size * stride / length - 1) <= SLACK:
                timelines.append(Timeline(axis, (index + 1) * stride - 1))
        return timelines


def _worst(states: Sequence[tuple[State, Timeline | None]]) -> State:
    found = {state for state, _ in states}
    return "leaks" if "leaks" in found else "unknown" if "unknown" in found else "clean"
