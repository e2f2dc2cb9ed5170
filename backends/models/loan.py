"""Puts the user's model into each setting, and gives it back as it was."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from causalcheck.backends.models.graph import Graph
from causalcheck.backends.models.liven import livelier
from causalcheck.backends.models.parts import Part
from causalcheck.backends.models.state import Undo, hold_generators, hold_state, set_luck, shared_generators
from causalcheck.specs.models.model import Setting
from causalcheck.specs.watch import subject_call


class Loan:
    """Works on the model in place: a copy would double the memory, and a closure could not be copied.

    Buffers and random state are put back after every pass. So are the model's attributes, if the first pass
    in a setting changes any. What lies around it is put back once its outputs are seen to depend on that.
    """

    def __init__(
        self, graph: Graph, parts: list[Part], widening: Callable[[], AbstractContextManager[object]]
    ) -> None:
        self.weights = [weight for part in parts for weight in part.weights()]
        self.lively = dict(livelier(self.weights))
        self.isolated = False
        self.stateful = False
        """Whether a pass was seen to change the model's own attributes."""
        self._graph, self._parts, self._widening = graph, parts, widening
        self._depth = 0
        self._own: Undo = lambda: None
        self._around: Undo = lambda: None
        self._installed = ExitStack()
        self._key: Hashable = None
        self._after_pass: list[Undo] = []

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with ExitStack() as undo:
            if not self._depth:
                undo.callback(hold_generators(shared_generators()))
                self._own, self._around = (hold_state(self._graph, own=own) for own in (True, False))
                undo.callback(self.rewind)
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def rewind(self) -> None:
        """Puts the model back as it was borrowed."""
        self._key = None
        try:
            self._installed.close()
        finally:
            self._own()
            # What lies around the model, such as a caller's counter, is left alone unless outputs show it.
            if self.isolated:
                self._around()

    @contextmanager
    def one_pass(self, setting: Setting, length: int, luck: int) -> Iterator[None]:
        """The model in a setting, with the random state that `luck` stands for."""
        attributes = None
        if self.isolated or self._key != (setting, length):
            self._install(setting)
            self._key = setting, length
            attributes = hold_state(self._graph, own=True)
        set_luck(luck)
        try:
            yield
        finally:
            for undo in self._after_pass:
                undo()
            if attributes and attributes():
                self.stateful = True
                self._after_pass.append(attributes)

    def _install(self, setting: Setting) -> None:
        self.rewind()
        for part in self._parts:
            self._installed.callback(part.hold())
        for index, values in self.lively.items() if setting.lively else ():
            self.weights[index].write(values())
        with subject_call():
            for part in self._parts:
                part.switch(setting)
            if setting.wide:
                self._installed.enter_context(self._widening())
        self._after_pass = [hold_generators(self._graph.generators), *(part.hold() for part in self._parts)]
        self._installed.callback(self._after_pass.clear)
