"""A user's layer, model or function as a `Model`."""

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from causalcheck.backends.bridges import bridge_for
from causalcheck.backends.models.arrays import (
    device_of,
    dtype_name,
    framework_of,
    narrowest,
    real_parts,
    to_numpy,
)
from causalcheck.backends.models.example import Example
from causalcheck.backends.models.graph import explore
from causalcheck.backends.models.loan import Loan
from causalcheck.backends.models.outputs import pick, unchecked
from causalcheck.backends.models.parts import parts_of
from causalcheck.backends.models.prepare import is_applied
from causalcheck.backends.models.room import raise_if_out_of_room
from causalcheck.backends.models.state import set_luck
from causalcheck.backends.models.tracing import Recorder
from causalcheck.backends.models.vocab import vocab_of
from causalcheck.specs.dtypes import DTYPES, Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.kernels.declaration import Framework
from causalcheck.specs.models.declaration import MODES, Declaration, Mode
from causalcheck.specs.models.model import Call, Inputs, Output, Setting, Traits
from causalcheck.specs.result import About, Kind
from causalcheck.specs.watch import subject_call


@dataclass(frozen=True, kw_only=True)
class Ways:
    """How to run a model, and what to read of it. Each function takes the model first."""

    output: object = None
    forward: Callable[..., Any] | None = None
    decode: Callable[..., Any] | None = None
    padding: Callable[..., Any] | None = None
    packing: Callable[..., Any] | None = None
    widening: Callable[[Any], AbstractContextManager[object]] | None = None


class ModelSubject:
    """Sends NumPy inputs to the model in its own framework, and brings back what is checked."""

    kind: ClassVar[Kind] = "model"

    def __init__(
        self,
        model: Any,
        example: Example,
        framework: Framework,
        declaration: Declaration,
        ways: Ways,
        vocab: object,
        about: About,
    ) -> None:
        self.declaration, self.about = declaration, about
        self.memory: dict[Hashable, Any] = {}
        self._model, self._example, self._framework, self._ways = model, example, framework, ways
        self._varied = list(example.varied.values())
        self.example = Inputs(tuple(to_numpy(part) for array in self._varied for part in real_parts(array)))
        # Masks and positions are widened and put back along with the weights.
        others = example.others
        graph = explore(model, ways.forward, ways.decode, ways.padding, ways.packing, others, example.objects)
        graph.trained = set(map(id, example.parameters))
        self._parts = parts_of(graph, framework)
        self._loan = Loan(graph, self._parts, partial(ways.widening, model) if ways.widening else nullcontext)
        self._rehearsed: set[tuple[Mode, _Body]] = set()
        self._records, self._bare = True, True
        floats = any(dtype_name(array) in DTYPES for array in self._varied)
        distinct = {
            "eval": True,
            "train": bool(example.mode_keywords or (is_applied(model) and model.switches))
            or any(part.trains for part in self._parts),
            "grad": framework == "torch" or bool(graph.torch) or (framework == "jax" and floats),
        }
        wanted = declaration.modes or MODES
        self.traits = Traits(
            modes=tuple(mode for mode in wanted if distinct[mode]) or (wanted[0],),
            vocab=vocab_of(vocab, self.example, [part.tables() for part in self._parts]),
            weights=sum(math.prod(weight.shape) for weight in self._loan.weights),
            livens=bool(self._loan.lively),
            sealed=framework == "torch" and not graph.keras,
            constants=narrowest(*(name for part in self._parts for name in part.constants())),
            decodes=ways.decode is not None,
            pads=ways.padding is not None,
            packs=ways.packing is not None,
        )
        self._dtype = narrowest(*map(dtype_name, self._varied))

    @property
    def stores_spectra(self) -> bool:
        # Rotary positions are stored as complex numbers too, and no FFT goes with those.
        stored = any(weight.dtype == "complex64" for weight in self._loan.weights)
        return stored and all(part.may_transform() for part in self._parts)

    @property
    def transforms(self) -> bool:
        return self._framework == "numpy" or any(part.transforms() for part in self._parts)

    @property
    def keeps_state(self) -> bool:
        return self._loan.stateful or any(part.writes for part in self._parts)

    def note(self, text: str) -> None:
        self.about = replace(self.about, notes=tuple(dict.fromkeys([*self.about.notes, text])))

    def borrowed(self) -> AbstractContextManager[object]:
        return self._loan.borrowed()

    def isolate(self) -> bool:
        was, self._loan.isolated = self._loan.isolated, True
        return not was

    def run(self, inputs: Inputs, setting: Setting) -> Output:
        return self._pass([inputs], setting, self._forward)[0]

    def decode(self, chunks: Sequence[Inputs], setting: Setting) -> list[Output]:
        with self.borrowed():
            # A cache may lie in buffers that the plain pass never writes to.
            self._rehearse(chunks[:2], setting.mode, self._decode)
            return self._pass(chunks, setting, self._decode)

    def trace(self, inputs: Inputs, setting: Setting, only: str | None = None) -> list[Call]:
        recorders = []

        def traced(chunks: Sequence[Inputs], setting: Setting, record: bool) -> list[Output]:
            recorders.append(Recorder(only))
            with ExitStack() as stack:
                for part in self._parts:
                    stack.enter_context(part.tracing(recorders[-1]))
                return self._forward(chunks, setting, record)

        self._pass([inputs], setting, traced)
        return recorders[-1].calls

    def _pass(self, chunks: Sequence[Inputs], setting: Setting, body: "_Body") -> list[Output]:
        record = self._records and setting.mode != "eval"
        with self.borrowed():
            self._rehearse([self.example], setting.mode, self._forward)
            if setting.warm:
                # A second call may write to tensors that the first leaves alone.
                self._rehearse([self.example], setting.mode, self._twice)
            try:
                return self._attempt(chunks, setting, body, record=record)
            except SubjectError as error:
                if setting.wide:
                    raise_if_out_of_room(error)
                if setting != Setting(setting.mode):
                    raise
                if record and self._never_records(setting, error):
                    return self._attempt(chunks, setting, body, record=False)
                if way_out := self._way_out(chunks[0], setting.mode):
                    error.args = (f"{error}; {way_out}",)
                raise

    def _way_out(self, inputs: Inputs, mode: Mode) -> str | None:
        """What to do about a pass that raised."""
        axis = self.declaration.axis
        longer = inputs.arrays[0].shape[axis] > self._example.first.shape[axis]
        if longer and (names := self._example.unresized(axis)):
            return f"lengths= does not resize {', '.join(names)}, so build that from the input in forward="
        first, *others = self.traits.modes
        if mode != first or (inputs is self.example and any(map(self._runs_in, others))):
            return f"modes= can leave {mode} mode out"
        return None

    def _runs_in(self, mode: Mode) -> bool:
        self._rehearse([self.example], mode, self._forward)
        with suppress(SubjectError):
            return bool(self._attempt([self.example], Setting(mode), self._forward, record=self._records))
        return False

    def _never_records(self, setting: Setting, error: SubjectError) -> bool:
        """Whether the example runs only with gradients off. They then stay off, and the report says so."""
        outcomes = []
        for record in (True, False):
            try:
                outcomes.append(bool(self._attempt([self.example], setting, self._forward, record=record)))
            except SubjectError:
                outcomes.append(False)
        if outcomes == [False, True]:
            self._records = False
            self.note(
                f"Every mode ran with gradients off, since with them on it {str(error).splitlines()[0]}"
            )
        return not self._records

    def _rehearse(self, chunks: Sequence[Inputs], mode: Mode, body: "_Body") -> None:
        """Lets the parts watch one pass of each kind. The real pass reports whatever goes wrong."""
        if (mode, body) in self._rehearsed:
            return
        self._rehearsed.add((mode, body))
        for part in self._parts:
            if (watching := part.rehearsing(mode)) is not None:
                with suppress(SubjectError):
                    self._attempt(chunks, Setting(mode), partial(_within, watching, body), record=False)
                self._loan.rewind()
        self._dtype = narrowest(self._dtype, *(name for part in self._parts for name in part.dtypes()))

    def _attempt(
        self, chunks: Sequence[Inputs], setting: Setting, body: "_Body", *, record: bool
    ) -> list[Output]:
        length = sum(chunk.arrays[0].shape[self.declaration.axis] for chunk in chunks)
        with self._loan.one_pass(setting, length, chunks[0].luck), ExitStack() as stack:
            for part in self._parts:
                stack.enter_context(part.passing(setting, record=record))
            if setting.warm:
                self._forward([self.example], setting, record)
                set_luck(chunks[0].luck)
            return body(chunks, setting, record)

    def _forward(self, chunks: Sequence[Inputs], setting: Setting, record: bool) -> list[Output]:
        (inputs,) = chunks
        training = setting.mode == "train"
        way, table = (
            (self._ways.packing, inputs.segments)
            if inputs.mask is None
            else (self._ways.padding, inputs.mask)
        )

        def call(*arrays: Any) -> Any:
            model = self._bound(training=training, luck=inputs.luck)
            if way is not None and table is not None:
                return self._pick(way(model, _one_or_all(arrays), self._send(table, self._varied[0], None)))
            args, kwargs = self._example.arguments(arrays, self.declaration.axis, training=training)
            returned = (
                self._ways.forward(model, *args, **kwargs) if self._ways.forward else model(*args, **kwargs)
            )
            self._bare = bool(framework_of(returned))
            checked = pick(returned, self._ways.output)
            by_default = inputs is self.example and self._ways.output is None
            if by_default and (text := unchecked(returned, checked, self.declaration.output_axis)):
                self.note(text)
            return checked

        with subject_call():
            arrays = self._arrays(inputs, setting)
            output = self._recorded(call, arrays, setting) if record else call(*arrays)
            return [self._receive(output, 0 if table is None else None)]

    def _twice(self, chunks: Sequence[Inputs], setting: Setting, record: bool) -> list[Output]:
        self._forward(chunks, setting, record)
        return self._forward(chunks, setting, record)

    def _decode(self, chunks: Sequence[Inputs], setting: Setting, record: bool) -> list[Output]:
        assert self._ways.decode is not None
        model, cache, start, outputs = self._bound(training=False), None, 0, []
        for chunk in chunks:
            with subject_call():
                returned = self._ways.decode(model, _one_or_all(self._arrays(chunk, setting)), cache)
                if not isinstance(returned, tuple | list) or len(returned) != 2:
                    raise SubjectError("has a decode that does not return (output, cache)")
                outputs.append(self._receive(self._pick(returned[0]), start))
            cache, start = returned[1], start + chunk.arrays[0].shape[self.declaration.axis]
        return outputs

    def _bound(self, *, training: bool, luck: int = 0) -> Any:
        return self._model.bound(training=training, luck=luck) if is_applied(self._model) else self._model

    def _pick(self, returned: Any) -> Any:
        """The user's own function may have picked the array already."""
        return returned if framework_of(returned) and not self._bare else pick(returned, self._ways.output)

    def _recorded(self, call: Callable[..., Any], arrays: list[Any], setting: Setting) -> Any:
        """The call as it is made on the way to a backward pass."""
        floats = [dtype_name(array) in DTYPES for array in arrays]
        if self._framework == "torch":
            # A clone, as the model may write to its input, which a leaf forbids.
            return call(
                *(a.requires_grad_().clone() if real else a for a, real in zip(arrays, floats, strict=True))
            )
        if self._framework == "jax" and setting.mode == "grad":
            return sys.modules["jax"].vjp(call, *arrays)[0]
        return call(*arrays)

    def _arrays(self, inputs: Inputs, setting: Setting) -> list[Any]:
        arrays = iter(inputs.arrays)
        sent: dict[int, Any] = {}
        for like in self._varied:
            dtype = dtype_name(real_parts(like)[0])
            cast = None if dtype not in DTYPES else "float64" if setting.wide else dtype
            real, *imaginary = (self._send(next(arrays), like, cast) for _ in real_parts(like))
            # One array given twice stays one, as self-attention takes its own path if `query is key`.
            sent.setdefault(id(like), real + 1j * imaginary[0] if imaginary else real)
        return [sent[id(like)] for like in self._varied]

    def _send(self, array: Array, like: Any, dtype: str | None) -> Any:
        return bridge_for(self._framework).send(array, dtype, device_of(like))

    def _receive(self, output: Any, start: int | None) -> Output:
        """`start` is the step of the example's attention mask at which the output begins, if it applies."""
        values = to_numpy(output)
        mask = self._example.named("attention_mask")
        if start is not None and mask is not None and mask.ndim == 2 and values.ndim > 2:
            real = to_numpy(mask)[:, start : start + values.shape[1]] != 0
            if real.shape == values.shape[:2] and self.declaration.output_axis == 1:
                # What a padded row holds is nobody's concern, and it may well see everything.
                values[~real] = np.zeros((), values.dtype)
        return Output(values, narrowest(self._dtype, dtype_name(output)))


_Body = Callable[[Sequence[Inputs], Setting, bool], list[Output]]


def _within(context: AbstractContextManager[object], body: _Body, *arguments: Any) -> list[Output]:
    with context:
        return body(*arguments)


def _one_or_all(arrays: Sequence[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)
