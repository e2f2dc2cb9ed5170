"""All that a callable holds or closes over: its modules, arrays, generators and mutable containers."""

import random
import sys
from collections import deque
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field
from functools import partial
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from causalcheck.backends.models.arrays import framework_of, is_a

# Their functions' globals hold nothing of the user's.
LIBRARIES = frozenset({"causalcheck", "flax", "jax", "keras", "numpy", "torch", "transformers"})
# Their objects are no part of a model's state.
FOREIGN = sys.stdlib_module_names - {"__main__", "test"} | {"_pytest", "jax", "jaxlib", "numpy", "pytest"}
# A longer container holds data, not layers.
WIDEST = 4096
ATOMS = (str, bytes, int, float, complex, type(None), type, ModuleType, range)


class Variable:
    """One name in a closure, in a slot or among a function's globals, as a container with one key."""

    def __init__(self, home: object, name: str) -> None:
        self.home, self.name = home, name
        self._attribute = "cell_contents" if isinstance(home, CellType) else name

    def __getitem__(self, key: object) -> Any:
        return self.home[self.name] if isinstance(self.home, dict) else getattr(self.home, self._attribute)

    def __setitem__(self, key: object, value: Any) -> None:
        if isinstance(self.home, dict):
            self.home[self.name] = value
        else:
            object.__setattr__(self.home, self._attribute, value)


@dataclass(frozen=True)
class Found:
    """An object, and the way to it."""

    value: Any
    path: tuple[str, ...]
    own: bool
    """Whether it is the model's own, and not merely within reach of one of its functions."""
    holder: Any = None
    """The mutable container that holds it under `key`, if it lies in one."""
    key: Any = None


@dataclass
class Graph:
    """What was found, by kind. Modules come before those inside them."""

    containers: list[Found] = field(default_factory=list)
    arrays: list[Found] = field(default_factory=list)
    """Once for each place that holds one."""
    generators: list[Any] = field(default_factory=list)
    torch: list[Found] = field(default_factory=list)
    nnx: list[Found] = field(default_factory=list)
    keras: list[Found] = field(default_factory=list)
    jitted: list[Found] = field(default_factory=list)
    trained: set[int] = field(default_factory=set)
    """The `id` of each array that a pure function is given as its weights."""


def explore(*roots: object) -> Graph:
    """Walks attributes, containers, partials, closures and the globals that the user's functions name."""
    graph, seen = Graph(), {}
    queue = deque(Found(root, (), own=True) for root in roots)
    # The model's own things come first, so that nothing of its own is taken for a bystander.
    later: deque[Found] = deque()
    while queue or later:
        found = (queue or later).popleft()
        value = found.value
        if framework_of(value):
            graph.arrays.append(found)
        elif id(value) not in seen:
            seen[id(value)] = value
            for child in _children(graph, found):
                if not isinstance(child.value, ATOMS):
                    (queue if child.own else later).append(child)
    return graph


def _children(graph: Graph, found: Found) -> Iterator[Found]:
    value, path, own = found.value, found.path, found.own
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random) or is_a(
        value, "torch", "Generator"
    ):
        graph.generators.append(value)
    elif isinstance(value, Variable):
        graph.containers.append(found)
        yield Found(value[None], (*path, value.name) if own else (value.name,), own, holder=value)
    elif isinstance(value, dict | list | set | deque | tuple):
        mutable = not isinstance(value, tuple)
        if mutable:
            graph.containers.append(found)
        if len(value) <= WIDEST and not isinstance(value, set):
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                steps = map(str, key if isinstance(key, tuple) else [key])
                yield Found(item, (*path, *steps), own, value if mutable else None, key)
    elif isinstance(value, FunctionType):
        yield from (Found(variable, path, own=False) for variable in _variables(value))
        yield Found((value.__defaults__, value.__kwdefaults__, vars(value)), path, own=False)
    elif isinstance(value, MethodType):
        yield from (Found(value.__self__, path, own), Found(value.__func__, path, own))
    elif isinstance(value, partial):
        yield from (Found(value.func, path, own), Found((value.args, value.keywords), path, own=False))
    elif type(value).__name__ == "PjitFunction":
        if _library(value) != "jax":
            graph.jitted.append(found)
            yield Found(value.__wrapped__, path, own)
    elif is_a(value, "keras", "Layer"):
        graph.keras.append(found)
    elif not (is_a(value, "flax.nnx", "Variable") or is_a(value, "flax.linen", "Module")):
        yield from _attributes(graph, found)


def _attributes(graph: Graph, found: Found) -> Iterator[Found]:
    value, own = found.value, found.own
    if is_a(value, "torch.nn", "Module") or is_a(value, "flax.nnx", "Module"):
        (graph.torch if is_a(value, "torch.nn", "Module") else graph.nnx).append(found)
        own = True
    elif _library(type(value)) in FOREIGN and not isinstance(value, SimpleNamespace):
        return
    if isinstance(attributes := getattr(value, "__dict__", None), MutableMapping):
        yield Found(attributes, found.path, own)
    for kind in type(value).__mro__:
        if _library(kind) not in LIBRARIES | FOREIGN:
            methods = [method for method in vars(kind).values() if isinstance(method, FunctionType)]
            yield from (Found(method, found.path, own=False) for method in methods)
            slots = [name for name, member in vars(kind).items() if isinstance(member, MemberDescriptorType)]
            yield from (
                Found(Variable(value, name), found.path, own) for name in slots if hasattr(value, name)
            )


def _library(definition: Any) -> str:
    return str(getattr(definition, "__module__", None)).partition(".")[0]


def _variables(function: FunctionType) -> Iterator[Variable]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if not _is_empty(cell):
            yield Variable(cell, name)
    if _library(function) not in LIBRARIES | FOREIGN:
        names = dict.fromkeys(_names(function.__code__))
        yield from (Variable(function.__globals__, name) for name in names if name in function.__globals__)


def _is_empty(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return True
    return False


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
