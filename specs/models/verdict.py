"""Decides whether the outputs that moved did so by a leak or by rounding, with no tolerance to choose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalcheck.specs.dtypes import epsilon
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.models.gaps import STORED_ERROR, Gap, ceiling
from causalcheck.specs.models.memory import remarks
from causalcheck.specs.models.model import NoRoomError, Setting
from causalcheck.specs.models.transforms import is_table_error
from causalcheck.specs.models.trial import Probe, Trial
from causalcheck.specs.models.witnesses import grain, is_systematic

# A gap must be this many times the measured rounding error, whose largest value varies severalfold.
MARGIN = 16
# Sound models differ by up to 3e-15 in float64. Below this, a gap is not worth a second look.
FLOAT64_DUST = 2e-14
# A leak shows on nearly all of this many other inputs. A routing choice that rounding flips does not.
REDRAWS = 6
# An ill-conditioned model may magnify its rounding this far, and further with weights that we scaled up.
MAGNIFIED = 1e-2
# Float64 shrinks float32's rounding by 2e-9, and a leak not at all.
SHRUNK = 1e-7


@dataclass(frozen=True)
class Leak:
    """A probe, and the gap that it made in a setting."""

    probe: Probe
    setting: Setting
    gap: Gap

    @property
    def floor(self) -> float:
        """A relative gap above this is part of the leak, and not rounding beside it."""
        return min(ceiling(self.gap.dtype), self.gap.size / MARGIN)


def find_leak(trial: Trial, probes: Sequence[Probe], setting: Setting) -> Leak | None:
    """The first leak that the probes show. Raises `SubjectError` if a difference cannot be judged."""
    faint: list[Leak] = []
    still: list[Leak] = []
    for probe in probes:
        gap = _native_gap(trial, probe, setting)
        if gap is not None and gap.size > trial.limit(probe, gap.dtype) and not setting.stable:
            # The future may do no more than reorder a tie.
            setting = replace(setting, stable=True)
            gap = _native_gap(trial, probe, setting)
        if gap is None:
            continue
        seen = Leak(probe, setting, gap)
        if gap.size <= trial.limit(probe, gap.dtype):
            (faint if gap.size else still).append(seen)
        elif not _is_accident(trial, seen, noisy=bool(faint)):
            return seen
    # Rounding can also swallow a leak whole.
    swallowed = [seen for seen in still if seen.probe.style == "plain"] if trial.case.thorough else []
    return _judge_faint(trial, faint, swallowed) if faint or swallowed else None


def _native_gap(trial: Trial, probe: Probe, setting: Setting) -> Gap | None:
    if probe.style == "loud":
        return trial.try_gap(probe, setting)
    gap = trial.gap(probe, setting)
    if not np.isnan(gap.size):
        return gap
    if not setting.lively:
        raise SubjectError(
            f"returned NaN at output {gap.worst[1]} in {trial.case.label}, which cannot be compared"
        )
    remarks(trial.passes.model)["livelier weights made it overflow, so they showed nothing"] = None
    return None


def _wide_gap(trial: Trial, seen: Leak) -> Gap | None:
    return trial.try_gap(seen.probe, replace(seen.setting, wide=True, stable=True))


def _is_accident(trial: Trial, seen: Leak, *, noisy: bool) -> bool:
    """Whether a large gap is rounding that was magnified or flipped a choice, or a loud input's underflow."""
    loud = seen.probe.style == "loud" and trial.passes.draws.floats
    magnified = seen.gap.size <= MAGNIFIED or seen.setting.lively
    if not (loud or magnified or _is_sporadic(trial, seen, noisy=noisy)):
        return False
    wide = _wide_gap(trial, seen)
    exact = _is_sealed(trial, seen) and not trial.passes.model.stores_spectra
    dust = max(ceiling("float64" if exact else "float32") * trial.gain(seen.probe), SHRUNK * seen.gap.size)
    if wide is None or (wide.size > dust and not _is_table_error(trial, seen, wide)):
        # Where float32 is left inside, products of loud values have rounding of any size.
        return (
            loud and not trial.passes.model.traits.sealed and not _exceeds_rounding(trial, seen, sealed=False)
        )
    # It vanishes in float64, but so does a leak on a path that only the model's own type takes.
    return loud or not (
        is_systematic(trial, replace(seen.probe, style="plain"), seen.setting, seen.gap)
        or (_exceeds_rounding(trial, seen, sealed=False) and not _is_sporadic(trial, seen, noisy=noisy))
    )


def _is_sporadic(trial: Trial, seen: Leak, *, noisy: bool) -> bool:
    """Whether other inputs seldom show a gap this large, or often show a mere trace of rounding instead."""
    limit = trial.limit(seen.probe, seen.gap.dtype)
    gaps = [trial.try_gap(replace(seen.probe, draw=draw), seen.setting) for draw in range(1, REDRAWS + 1)]
    sizes = [gap.size for gap in gaps if gap is not None]
    large = sum(size > limit for size in sizes)
    return large <= 1 or (large < REDRAWS - 1 and (noisy or any(0 < size <= limit for size in sizes)))


def _is_sealed(trial: Trial, seen: Leak) -> bool:
    return trial.passes.model.traits.sealed or seen.gap.dtype == "float64"


def _judge_faint(trial: Trial, faint: list[Leak], swallowed: list[Leak]) -> Leak | None:
    """Reruns in float64, where rounding shrinks and a leak does not."""
    model = trial.passes.model
    sealed = _is_sealed(trial, [*faint, *swallowed][0])
    persisting: list[Leak] = []
    unexplained: list[Leak] = []
    lack = "it does not run in float64"
    for seen in sorted([*faint, *swallowed], key=lambda seen: seen.probe.style == "loud"):
        try:
            gap = _wide_gap(trial, seen)
        except NoRoomError as error:
            gap, lack = None, str(error)
        # A gap too large for the model's own type to have hidden comes from another code path.
        if gap is None or gap.size > 2 * trial.limit(seen.probe, seen.gap.dtype):
            if seen.probe.style == "plain":
                remarks(model)[f"{lack}, so a leak below its own rounding could be missed"] = None
            unexplained += [seen] if seen.gap.size else []
        elif gap.size > FLOAT64_DUST * trial.gain(seen.probe):
            if _is_stored_error(trial, seen, gap):
                faint = [other for other in faint if other is not seen]
                continue
            persisting.append(Leak(seen.probe, replace(seen.setting, wide=True, stable=True), gap))
            if len(persisting) == 1 and _exceeds_rounding(trial, persisting[0], sealed=sealed):
                return persisting[0]
    for suspects, trusted in ((persisting, sealed), (unexplained, False)):
        for seen in _worst(suspects):
            if _exceeds_rounding(trial, seen, sealed=trusted):
                return seen
    # A path that only the model's own type takes may leak faintly, and vanish in float64.
    doubles = all(array.dtype == np.float64 for array in model.example.arrays)
    for seen in (*_worst(persisting), *_worst(faint)):
        # Float64 inputs meet a float32 filter, which only the rerun transforms exactly.
        if doubles and is_table_error(trial, seen.probe, seen.setting, seen.gap):
            continue
        if seen.probe.style == "plain" and (
            is_systematic(trial, seen.probe, seen.setting, seen.gap)
            or (not seen.setting.wide and _exceeds_rounding(trial, seen, sealed=False))
        ):
            return seen
    doubts = [seen for seen in unexplained if seen.probe.style == "plain"]
    if doubts and model.traits.sealed and not doubts[0].setting.lively:
        row, step = doubts[0].gap.worst
        raise SubjectError(
            f"moves output {step} by {doubts[0].gap.absolute[row, step]:.1g} when hidden inputs change, "
            f"which may be rounding or a leak. Only float64 can tell, and {lack}. "
            "Check a smaller or float64 model"
        )
    return None


def _worst(suspects: list[Leak]) -> list[Leak]:
    """The largest gap of each style."""
    return list(
        {seen.probe.style: seen for seen in sorted(suspects, key=lambda seen: seen.gap.size)}.values()
    )


def _is_stored_error(trial: Trial, seen: Leak, wide: Gap) -> bool:
    """A filter's spectrum that was stored or computed in float32 is acausal by its own rounding error."""
    bound = min(4 * seen.gap.size, STORED_ERROR * trial.gain(seen.probe))
    if trial.passes.model.stores_spectra:
        return wide.size <= bound
    return _is_table_error(trial, seen, wide)


def _is_table_error(trial: Trial, seen: Leak, wide: Gap) -> bool:
    return is_table_error(trial, seen.probe, replace(seen.setting, wide=True, stable=True), wide)


def _exceeds_rounding(trial: Trial, seen: Leak, *, sealed: bool) -> bool:
    """Whether a gap is well above the rounding error that can be measured or vouched for."""
    dtype = "float64" if sealed else seen.gap.dtype
    if seen.gap.size <= max(MARGIN * trial.noise(seen.setting), ceiling("float64") * trial.gain(seen.probe)):
        return False
    if not trial.passes.draws.floats or trial.passes.draws.resample:
        return sealed
    floor = 0.0 if seen.setting.wide else epsilon(dtype)
    return seen.gap.size > MARGIN * max(floor, grain(trial, seen.probe, seen.setting, dtype))
