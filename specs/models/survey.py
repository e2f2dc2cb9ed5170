"""Confirms the time axis before anything is judged along it: a wrong axis passes any model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.models.declaration import Mode
from causalcheck.specs.models.draws import Draws, batch_axis, is_float
from causalcheck.specs.models.gaps import ceiling, compare
from causalcheck.specs.models.memory import remembered
from causalcheck.specs.models.model import Inputs, Model, Output, Setting
from causalcheck.specs.models.passes import Passes, attempt

Reach = Literal["past", "own step", "future"]
"""`past`: some output depends on an earlier step. `future`: none does, but some depend on later ones."""

# What shows on half of all draws is missed in this many once in thousands of tries.
DRAWS = 12


@dataclass(frozen=True)
class Survey:
    """What the first few passes show."""

    passes: Passes
    reach: Reach
    setting: Setting
    """The one that showed the reach."""


def survey(model: Model) -> Survey:
    """Raises `SubjectError` if the model has no time axis, an ambiguous one or a constant output."""
    return remembered(model, "survey", lambda: _survey(model))


def loses_past(model: Model, mode: Mode) -> bool:
    """Whether a model that looks only back in some mode is exactly position-wise in this one."""
    found = survey(model)
    if found.reach != "past" or mode == found.setting.mode:
        return False
    with model.borrowed():
        # Training may drop the only layer that mixes steps.
        for luck in range(DRAWS if mode == "train" else 1):
            if _Lines(found.passes, replace(found.setting, mode=mode), luck).in_time(earlier=True):
                return False
        return not _vetted(found.passes, found.setting).in_time(earlier=False)


def _survey(model: Model) -> Survey:
    declared = model.declaration
    with model.borrowed():
        passes = _choose_draws(model)
        reach, lines = _reach(passes)
        axis = f"axis {declared.axis} (length {passes.draws.length})"
        if declared.time_axis is None and reach != "past":
            later = ", though some depend on later ones" if reach == "future" else ""
            raise SubjectError(
                f"has no output that depends on an earlier step along {axis}{later}, so that may not be its "
                "time axis. Pass time_axis: 0 for [seq, batch, embed], 1 for [batch, seq, embed], "
                "-1 for Conv1d"
            )
        if declared.time_axis is None:
            _rule_out_others(lines, axis, given=False)
        elif reach == "own step":
            mixed = _rule_out_others(_with_two_rows(lines) or lines, axis, given=True)
            others = f". It mixes along {' and '.join(mixed)}: check that time is not there" * bool(mixed)
            model.note(f"Position-wise: no output depends on an earlier step along {axis}{others}")
    return Survey(passes, reach, lines.setting)


def _choose_draws(model: Model) -> Passes:
    """Runs the example first, so that what goes wrong with it is reported as such."""
    setting = Setting(model.traits.modes[0])
    passes = Passes(model, Draws(model.example, model.declaration.axis, model.traits.vocab))
    own = model.run(model.example, setting)
    _check_length(passes, own, setting)
    if not _refusal(passes, setting):
        return _keeping_order(passes, setting)
    if np.isnan(own.values).any():
        raise SubjectError(
            "returned NaN, on the example and on random inputs, and NaN cannot be compared. "
            "If that is meant, pass a function as output= that puts a number in its place"
        )
    if not passes.draws.varied:
        raise SubjectError(
            "fails on random inputs, and all steps of the example are equal. "
            "Pass an example whose steps differ, or vocab= for token ids"
        )
    passes = replace(passes, draws=replace(passes.draws, resample=True))
    if refusal := _refusal(passes, setting):
        raise SubjectError(
            "runs on the example, but neither on random inputs nor on the example's steps in another order. "
            f"Wrap it in a function that makes valid inputs of any numbers. It {refusal}"
        )
    return passes


def _keeping_order(passes: Passes, setting: Setting) -> Passes:
    draws, model = passes.draws, passes.model
    if not any(draws.orders):
        return passes
    note = "An input that is sorted along time in the example, as timestamps are, was kept in order"
    if any(
        order and not is_float(array) for array, order in zip(draws.example.arrays, draws.orders, strict=True)
    ):
        advanced = draws.other(draws.example, "plain", np.random.default_rng(0))
        if attempt(lambda: model.run(advanced, setting)) is None:
            passes = replace(passes, draws=replace(draws, movable=False))
            note = "An input that is sorted along time takes no larger values, so it was held fixed"
    model.note(f"{note}. If its order means nothing, pass an unsorted example")
    return passes


def _refusal(passes: Passes, setting: Setting) -> str | None:
    """What goes wrong when the model is given drawn inputs."""
    # Not the inputs that come next, or a model that remembers its last input would seem to have no state.
    inputs = passes.draws.fresh(passes.draws.length, np.random.default_rng(1))
    try:
        return "returned NaN" if np.isnan(passes.model.run(inputs, setting).values).any() else None
    except SubjectError as error:
        return str(error)


def _check_length(passes: Passes, output: Output, setting: Setting) -> None:
    declared, length = passes.model.declaration, passes.draws.length
    steps = passes.arrange(output).values.shape[1]
    least, most = declared.guarded(length), length / declared.rate
    exact = steps > 0 and least <= steps < most + 1
    # A last axis of the right size may still hold the features of a pooled output.
    if exact and declared.output_axis % output.values.ndim < output.values.ndim - 1:
        return
    # Padding adds or drops a few steps. Half as many again is another rate.
    if exact or least * 2 / 3 < steps < most * 3 / 2:
        shorter = passes.draws.fresh(max(1, length * 3 // 4), np.random.default_rng(0))
        other = attempt(lambda: passes.run(shorter, setting))
        if (
            exact
            if other is None
            else other.values.shape[1] < steps or (exact and length < 4 * declared.rate)
        ):
            return
    raise SubjectError(
        f"returned shape {output.values.shape} for {length} steps along input axis {declared.axis}, so "
        f"output axis {declared.output_axis} is not a time axis at stride {declared.rate}. Pass time_axis, "
        "out_axis or stride, or pick with output= an array that has one entry for each step"
    )


class _Lines:
    """Which way dependence runs along each axis of the first input, in one setting."""

    def __init__(self, passes: Passes, setting: Setting, luck: int = 0) -> None:
        self.passes, self.setting = passes, setting
        rng = np.random.default_rng([0, luck])
        self.inputs = replace(passes.draws.fresh(passes.draws.length, rng), luck=luck)
        self.other = passes.draws.other(self.inputs, "plain", rng)
        self.output = passes.model.run(self.inputs, setting)
        self.arranged = passes.arrange(self.output)
        self.floor = 0.0

    def moved(self, inputs: Inputs, axis: int) -> Array:
        """Which entries along an output axis move by more than rounding."""
        outputs = self.output, self.passes.model.run(inputs, self.setting)
        if outputs[0].values.shape != outputs[1].values.shape:
            raise SubjectError(
                "returns a shape that depends on the input's values, so steps cannot be compared"
            )
        size = self.output.values.shape[axis]
        old, new = (replace(o, values=np.moveaxis(o.values, axis, 0).reshape(1, size, -1)) for o in outputs)
        return compare(old, new).relative[0] > self.floor

    def in_time(self, *, earlier: bool) -> bool:
        """Whether some output depends on an earlier step, or on a later one."""
        declared, draws = self.passes.model.declaration, self.passes.draws
        for cut in _splits(draws.length):
            steps = (np.arange(draws.length) < cut) == earlier
            moved = self.moved(draws.splice(self.inputs, self.other, steps[None]), declared.output_axis)
            # An earlier step is one before the output's own, and a later one lies past its lookahead.
            before = declared.guarded(cut + declared.lookahead * earlier)
            if (moved[before:] if earlier else moved[:before]).any():
                return True
        return False

    def across(self, axis: int, output_axis: int, *, earlier: bool) -> bool:
        """The same along another axis."""
        array, *rest = self.inputs.arrays
        size, entries = array.shape[axis], self.output.values.shape[output_axis]
        for cut in _splits(size):
            picked = np.expand_dims((np.arange(size) < cut) == earlier, tuple(range(1, array.ndim - axis)))
            mixed = Inputs((np.where(picked, self.other.arrays[0], array), *rest))
            # A model that takes only whole steps of the example may refuse one made of two.
            if (moved := attempt(partial(self.moved, mixed, output_axis))) is None:
                continue
            if (moved[-(-cut * entries // size) :] if earlier else moved[: cut * entries // size]).any():
                return True
        return False

    def sides(self, axis: int, output_axis: int) -> tuple[bool, bool]:
        """Whether dependence runs forward along another axis, and whether backward."""
        earlier, later = (self.across(axis, output_axis, earlier=side) for side in (True, False))
        # Where tokens compete for experts, one draw may show a single side by chance.
        for luck in range(1, DRAWS if earlier != later else 0):
            again = _Lines(self.passes, self.setting, luck)
            again.floor = self.floor
            if again.across(axis, output_axis, earlier=later):
                return True, True
        return earlier, later

    def other_axes(self) -> Iterator[tuple[int, int]]:
        """Each other input axis, with each output axis that may stand for it."""
        shape, out_shape = self.inputs.arrays[0].shape, self.output.values.shape
        declared = self.passes.model.declaration
        for axis, size in enumerate(shape):
            if axis == declared.axis % len(shape) or size < 2:
                continue
            free = [a for a in range(len(out_shape)) if a != declared.output_axis % len(out_shape)]
            if axis in free and out_shape[axis] in (size, size / declared.rate):
                yield axis, axis
            else:
                yield from ((axis, a) for a in free if out_shape[a] == size)


def _vetted(passes: Passes, setting: Setting) -> _Lines:
    """Lines that count only what neither state, chance nor rounding explains."""
    lines = _Lines(passes, setting)
    if passes.noise(lines.inputs, setting, lines.arranged) is None:
        return _vetted(passes, setting)
    lines.floor = ceiling("float64" if setting.wide and passes.model.traits.sealed else lines.output.dtype)
    return lines


def _splits(size: int) -> list[int]:
    """A split in the middle, then others that no chunk size shares with it."""
    return [cut for cut in dict.fromkeys([size // 2, 1, size - 1, size // 2 + 1]) if 0 < cut < size]


def _reach(passes: Passes) -> tuple[Reach, _Lines]:
    """Looks for the past in ever more sensitive settings, as small weights or a closed gate may hide it."""
    traits = passes.model.traits
    first = Setting(traits.modes[0])
    lines = _vetted(passes, first)
    if lines.in_time(earlier=True):
        return "past", lines
    lively = replace(first, lively=traits.livens)
    others = [lively, replace(lively, wide=True), *(replace(lively, mode=mode) for mode in traits.modes)]
    surveyed = [lines]
    for setting in [setting for setting in dict.fromkeys(others) if setting != first]:
        if (found := attempt(partial(_vetted, passes, setting))) is not None:
            if found.in_time(earlier=True):
                return "past", found
            surveyed.append(found)
    axis = passes.model.declaration.output_axis
    if not any(found.moved(found.other, axis).any() for found in surveyed):
        raise SubjectError(
            "returns the same output whatever the input, so nothing can be judged. "
            "Check that vary= names the input that it reads, and output= the array that it computes"
        )
    keenest = surveyed[min(int(traits.livens), len(surveyed) - 1)]
    return ("future" if keenest.in_time(earlier=False) else "own step"), keenest


def _with_two_rows(lines: _Lines) -> _Lines | None:
    """A batch of one cannot show that the supposed batch axis is the one that mixes."""
    draws = lines.passes.draws
    rows = batch_axis(draws.example.arrays[0], draws.axis)
    if rows is None or lines.passes.rows > 1:
        return None
    doubled = Inputs(tuple(array.repeat(2, rows) for array in draws.example.arrays))
    return attempt(
        lambda: _vetted(replace(lines.passes, draws=replace(draws, example=doubled)), lines.setting)
    )


def _rule_out_others(lines: _Lines, axis_words: str, *, given: bool) -> list[str]:
    """Raises `SubjectError` if another axis looks like time. Returns those along which it mixes values."""
    mixed = {}
    array = lines.inputs.arrays[0]
    time = lines.passes.draws.axis % array.ndim
    # In [seq, batch, embed] and [batch, seq, embed] alike, one of the first two axes mixes nothing.
    paired = time < 2 and (array.ndim == 2 + is_float(array) or (time == 1 and array.ndim > 2))
    for axis, output_axis in lines.other_axes():
        earlier, later = lines.sides(axis, output_axis)
        other = f"axis {axis} (length {array.shape[axis]})"
        if given and earlier and paired and axis == 1 - time:
            raise SubjectError(
                f"mixes nothing along {axis_words} but does along {other}, so time_axis seems to name its "
                f"batch axis. Pass time_axis={axis}"
            )
        if earlier != later and not (given and (later or axis < time)):
            raise SubjectError(
                f"has one-sided dependence along {other}, so its time axis may be that and not {axis_words}. "
                f"Pass time_axis{f'={axis}' * given}"
            )
        if earlier or later:
            mixed[axis] = other
    return list(mixed.values())
