"""The basic experiment: change some input steps, and watch the outputs that must not move."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.models.case import Case
from causalcheck.specs.models.draws import LOUDNESS, Style
from causalcheck.specs.models.gaps import Gap, ceiling, compare
from causalcheck.specs.models.model import Inputs, Output, Setting
from causalcheck.specs.models.passes import Passes, attempt


@dataclass(frozen=True, eq=False)
class Probe:
    """Which steps to change and which outputs to watch, as `[batch or 1, time]` tables."""

    steps: Array
    guard: Array
    cut: int = 0
    """The cut that it makes, or 0 if it changes something other than the future."""
    style: Style = "plain"
    draw: int = 0
    """Numbers the repeats of a probe on other random inputs."""


@dataclass
class Trial:
    """The passes of one case. The unchanged pass is shared by all its probes."""

    passes: Passes
    case: Case
    mask: Array | None = None
    segments: Array | None = None
    _outputs: dict[tuple[Setting, Style, int], Output] = field(default_factory=dict)
    _noise: dict[Setting, float] = field(default_factory=dict)

    def rng(self, *purpose: int) -> Generator:
        return np.random.default_rng([self.case.seed % 2**64, self.case.length, *purpose])

    def cut(self, cut: int, style: Style = "plain") -> Probe:
        """The probe that changes every step from `cut` on. Padded outputs are not watched."""
        declared, length = self.passes.model.declaration, self.case.length
        guard = self.real() & (np.arange(self.outputs) < declared.guarded(cut))
        return Probe((np.arange(length) >= cut)[None], guard, cut, style)

    @property
    def outputs(self) -> int:
        """An upper bound on the number of output steps."""
        return 2 * int(self.case.length / self.passes.model.declaration.rate) + 2

    def per_output(self, table: Array) -> Array:
        """A `[batch, time]` table of input steps, read at each output's own step."""
        declared = self.passes.model.declaration
        own = np.array([declared.horizon(output) for output in range(self.outputs)]) - declared.lookahead
        return table[:, np.minimum(own, self.case.length - 1)]

    def real(self) -> Array:
        """The outputs that are not padding."""
        return np.ones((1, self.outputs), bool) if self.mask is None else self.per_output(self.mask)

    def inputs(self, probe: Probe) -> tuple[Inputs, Inputs]:
        """The unchanged inputs and the changed ones. The example itself serves the plain probes."""
        draws, loud = self.passes.draws, int(probe.style == "loud")
        own = (
            draws.varied and self.case.length == draws.length and not (loud or probe.draw or self.case.lively)
        )
        base = draws.example if own else draws.fresh(self.case.length, self.rng(0, loud, probe.draw))
        base = replace(base, mask=self.mask, segments=self.segments, luck=self._luck(probe))
        return base, draws.change(base, probe.steps, probe.style, self.rng(1, loud, probe.draw, probe.cut))

    def _luck(self, probe: Probe) -> int:
        """Another for each seed, style and draw. Successive draws go through the strata in turn."""
        start = int(self.rng(6, probe.style == "loud").integers(1 << 20))
        return start + probe.draw

    def unchanged(self, probe: Probe, setting: Setting) -> Output:
        key = setting, probe.style, probe.draw
        if key not in self._outputs:
            # Only the latest is kept, as one output can rival the model in size.
            self._outputs = {key: self.passes.run(self.inputs(probe)[0], setting)}
        return self._outputs[key]

    def runs(self, probe: Probe, setting: Setting) -> bool:
        """Whether the model takes the probe's unchanged inputs, and returns numbers."""
        output = attempt(lambda: self.unchanged(probe, setting))
        return output is not None and not np.isnan(output.values).any()

    def gap(self, probe: Probe, setting: Setting) -> Gap:
        """How far the watched outputs move. A difference is first shown not to come from state or chance."""
        base, changed = self.inputs(probe)
        before = self.unchanged(probe, setting)
        gap = self.between(before, self.passes.run(changed, setting), probe.guard)
        if gap.size > 0 and setting not in self._noise:
            if (noise := self.passes.noise(base, setting, before, _fit(probe.guard, before))) is None:
                self._outputs.clear()
                return self.gap(probe, setting)
            self._noise[setting] = noise
        return gap

    def try_gap(self, probe: Probe, setting: Setting) -> Gap | None:
        """The gap, or None where the model refuses the pass or overflows: that is no evidence."""
        gap = attempt(lambda: self.gap(probe, setting))
        return gap if gap is not None and np.isfinite(gap.size) else None

    def between(self, before: Output, after: Output, guard: Array | None) -> Gap:
        if before.values.shape != after.values.shape:
            raise SubjectError(
                "returns a shape that depends on the input's values, so steps cannot be compared"
            )
        return compare(before, after, None if guard is None else _fit(guard, before))

    def noise(self, setting: Setting) -> float:
        """How far the model was seen to stray from itself."""
        return self._noise.get(setting, 0.0)

    def gain(self, probe: Probe) -> float:
        """How much a probe's values raise the rounding of a model that mixes all steps, as an FFT does."""
        return LOUDNESS if probe.style == "loud" and self.passes.draws.floats else 1.0

    def limit(self, probe: Probe, dtype: str) -> float:
        """The largest gap that rounding can explain in a model of this type, which may use float32 inside."""
        return max(ceiling(dtype), ceiling("float32")) * self.gain(probe)


def _fit(guard: Array, output: Output) -> Array:
    """The guard for an output that may have no batch axis."""
    return guard if len(guard) == len(output.values) else np.asarray(guard.all(axis=0, keepdims=True))
