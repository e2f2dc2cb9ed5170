"""Snapshots of Python state: attributes, containers, NumPy arrays and random generators."""

import operator
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import count
from typing import Any

import numpy as np

from causalcheck.backends.models.graph import Found, Graph, Variable
from causalcheck.specs.models.model import STRATA

Undo = Callable[[], object]

# A larger array is taken for weights, which a NumPy function has no cause to write to.
LARGEST_STATE = 1 << 20


def hold_state(graph: Graph, *, own: bool) -> Callable[[], bool]:
    """Returns what puts back the model's own attributes, or else those merely within its reach.

    That tells whether any had changed.
    """
    containers = [(found.value, _contents(found.value)) for found in graph.containers if found.own == own]
    arrays = {
        id(found.value): (found.value, found.value.copy()) for found in graph.arrays if _is_state(found, own)
    }

    def undo() -> bool:
        changed = False
        for container, contents in containers:
            if (contents or container) and not _same(_contents(container), contents):
                _refill(container, contents)
                changed = True
        for array, values in arrays.values():
            changed |= array.tobytes() != values.tobytes()
            array[...] = values
        return changed

    return undo


def _is_state(found: Found, own: bool) -> bool:
    array = found.value
    return (
        found.own == own
        and type(array) is np.ndarray
        and array.flags.writeable
        and array.size <= LARGEST_STATE
    )


def _contents(container: Any) -> list[Any]:
    if isinstance(container, Variable):
        return [container[None]]
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _same(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))


def _refill(container: Any, contents: list[Any]) -> None:
    if isinstance(container, Variable):
        container[None] = contents[0]
        return
    container.clear()
    if isinstance(container, dict):
        half = len(contents) // 2
        for key, value in zip(contents[:half], contents[half:], strict=True):
            container[key] = value
    elif isinstance(container, list | deque):
        container.extend(contents)
    else:
        container.update(contents)


def shared_generators() -> list[Any]:
    """The global generators of Python, NumPy and, if it is in use, torch."""
    generators: list[Any] = [random, np.random]
    if torch := sys.modules.get("torch"):
        generators.append(torch.default_generator)
        generators += torch.cuda.default_generators if torch.cuda.is_initialized() else ()
    return generators


def _reseed(generator: Any, seed: int) -> None:
    (getattr(generator, "manual_seed", None) or generator.seed)(seed)


def set_luck(luck: int) -> None:
    """Seeds the global generators, each so that its first draw lies in the stratum of `luck`."""
    for generator in shared_generators():
        _reseed(generator, _seed_in_stratum(generator, luck))


@lru_cache(maxsize=1024)
def _seed_in_stratum(generator: Any, luck: int) -> int:
    for seed in count(luck << 10):
        _reseed(generator, seed)
        if generator in (random, np.random):
            first = generator.random()
        else:
            torch = sys.modules["torch"]
            first = torch.rand((), generator=generator, dtype=torch.float32, device=generator.device)
        if int(first * STRATA) == luck % STRATA:
            break
    return seed


@contextmanager
def seeded() -> Iterator[None]:
    """Within this block the global generators start from a fixed seed. After it they are as they were."""
    undo = hold_generators(shared_generators())
    try:
        for generator in shared_generators():
            _reseed(generator, 0)
        yield
    finally:
        undo()


def hold_generators(generators: Iterable[Any]) -> Undo:
    """Returns what puts back their states."""
    steps: list[Undo] = []
    for generator in generators:
        if isinstance(generator, np.random.Generator):
            steps.append(partial(setattr, generator.bit_generator, "state", generator.bit_generator.state))
        elif hasattr(generator, "get_state"):
            steps.append(partial(generator.set_state, generator.get_state()))
        elif not isinstance(generator, random.SystemRandom):
            steps.append(partial(generator.setstate, generator.getstate()))
    return lambda: [step() for step in steps]
