"""Finds the first module whose output leaks while its inputs do not."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.models.gaps import ceiling
from causalcheck.specs.models.model import Call, Inputs, Sketch
from causalcheck.specs.models.passes import attempt
from causalcheck.specs.models.trial import Trial
from causalcheck.specs.models.verdict import Leak

State = Literal["clean", "unknown", "leaks"]
"""`unknown` has changed but has no time axis, as a pooled vector or one expert's tokens."""

# A module may show a leak this many times more faintly than the model's output does.
FAINTER = 16
# Padding may make a time axis this much longer or shorter than its rate explains.
SLACK = 0.34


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


def locate(trial: Trial, leak: Leak) -> Culprit | None:
    """None if the model has no modules, or if none shows the leak."""
    model, draws = trial.passes.model, trial.passes.draws
    base, changed = trial.inputs(leak.probe)
    old, new = (_numbered(model.trace(inputs, leak.setting)) for inputs in (base, changed))
    # Sizes alone are ambiguous when the length equals a width, so see which axes follow the length.
    fewer = range(max(1, trial.case.length * 3 // 4))
    shorter = Inputs(
        tuple(array.take(fewer, draws.axis) for array in base.arrays),
        None if base.mask is None else base.mask[:, fewer],
    )
    short = _numbered(attempt(lambda: model.trace(shorter, leak.setting)) or []) if old else {}
    exact = leak.setting.wide and model.traits.sealed
    reader = _Reader(trial, leak, min(leak.floor, ceiling("float64")) if exact else leak.floor / FAINTER)
    entries = [reader.read(call, new[key], short.get(key), key[1]) for key, call in old.items() if key in new]
    return _descend(entries, 0)


@dataclass(frozen=True)
class _Entry:
    call: Call
    inputs: State
    outputs: State
    culprit: Culprit | None


def _descend(entries: Sequence[_Entry], depth: int) -> Culprit | None:
    """The first call at this depth that leaks, or rather the one inside it that does."""
    level = [index for index, entry in enumerate(entries) if entry.call.depth == depth]
    for place, index in enumerate(level):
        entry = entries[index]
        if entry.outputs == "clean" or _is_undone(entry, [entries[later] for later in level[place + 1 :]]):
            continue
        inner = _descend(entries[level[place - 1] + 1 if place else 0 : index], depth + 1)
        if inner or (entry.inputs == "clean" and entry.culprit):
            return inner or entry.culprit
    return None


def _is_undone(entry: _Entry, later: Sequence[_Entry]) -> bool:
    """Whether its output goes to a module that hides the future again, as a shift after a centred filter does."""
    takers = [
        (other, later[place + 1 :])
        for place, other in enumerate(later)
        if any(_is_same(given, taken) for given in entry.call.outputs for taken in other.call.inputs)
    ]
    return bool(takers) and all(other.outputs == "clean" or _is_undone(other, rest) for other, rest in takers)


def _is_same(one: Sketch, other: Sketch) -> bool:
    return len(one.slices) == len(other.slices) and np.array_equal(one.slices[0], other.slices[0])


def _numbered(calls: Sequence[Call]) -> dict[tuple[str, int], Call]:
    seen: Counter[str] = Counter()
    numbered = {}
    for call in calls:
        numbered[call.module, seen[call.module]] = call
        seen[call.module] += 1
    return numbered


def _moved(old: Sketch, new: Sketch, axis: int, floor: float) -> Array:
    if [len(part) for part in old.slices] != [len(part) for part in new.slices]:
        return np.ones(len(old.slices[axis]), bool)
    return np.abs(new.slices[axis] - old.slices[axis]) > floor * old.scale


@dataclass(frozen=True)
class _Reader:
    trial: Trial
    leak: Leak
    floor: float

    def read(self, old: Call, new: Call, short: Call | None, repeat: int) -> _Entry:
        given = self._states(old.inputs, new.inputs, short.inputs if short else ())
        made = self._states(old.outputs, new.outputs, short.outputs if short else ())
        leaking = (
            Culprit(replace(old, inputs=()), repeat, index, timeline, self.floor)
            for index, (_, timeline) in enumerate(made)
            if timeline is not None
        )
        return _Entry(old, _worst(given), _worst(made), next(leaking, None))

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
        if not timelines or [len(part) for part in old.slices] != [len(part) for part in new.slices]:
            return "unknown", None
        rate = self.trial.passes.model.declaration.rate
        # A sketch sums over the batch, so only the steps that are guarded in every row can be read.
        guard = self.leak.probe.guard.all(axis=0)
        for timeline in timelines:
            outputs = np.minimum(timeline.steps * rate.denominator // rate.numerator, len(guard) - 1)
            if not _moved(old, new, timeline.axis, self.floor)[guard[outputs]].any():
                return "clean", None
        return "leaks", timelines[0]

    def _timelines(self, sketch: Sketch, short: Sketch | None) -> list[Timeline]:
        length, rows = self.trial.case.length, self.trial.passes.rows
        sizes = [len(part) for part in sketch.slices]
        if short is not None and len(short.slices) == len(sizes):
            axes = [axis for axis, size in enumerate(sizes) if len(short.slices[axis]) < size]
        else:
            frames = self.trial.passes.model.declaration.guarded(length)
            axes = [axis for axis, size in enumerate(sizes) if size in (length, frames, length * rows)]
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
