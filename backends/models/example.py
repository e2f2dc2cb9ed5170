"""The example: how it is passed, and which of its arrays are varied."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from causalcheck.backends.models.arrays import (
    COMPLEX,
    Path,
    arrays_in,
    dtype_name,
    framework_of,
    is_a,
    rebuilt,
)
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.errors import UsageError, suggest

# The keywords by which Flax and Keras code is told its mode, each with its value in training.
MODE_KEYWORDS = {"train": True, "training": True, "is_training": True, "deterministic": False}

# The names of an encoder's input, which a decoder may see whole. An example often gives both the same array.
ENCODED = re.compile(r"memory.*|enc.*|src|input_ids|inputs_embeds")
WEIGHTS = re.compile(r".*(param|weight|theta).*")


@dataclass(frozen=True)
class Example:
    """The arguments of one call, as the nest `(args, kwargs)`."""

    nest: tuple[tuple[Any, ...], dict[str, Any]]
    varied: dict[Path, Any]
    others: dict[Path, Any]
    twins: dict[Path, Path]
    """The arguments that are the same array as a varied one, and stay so."""
    names: dict[Path, str]
    mode_keywords: tuple[str, ...]
    """Those of `MODE_KEYWORDS` that the model takes and the example leaves open."""

    def arguments(self, varied: Sequence[Any], axis: int, *, training: bool) -> tuple[Any, dict[str, Any]]:
        """The call with these varied inputs. If they are shorter, masks and positions are cut to fit."""
        own, length = self.first.shape[axis], varied[0].shape[axis]
        arrays = dict(self.others)
        if length < own:
            for path, array in self.others.items():
                arrays[path] = array[tuple(slice(length if size == own else None) for size in array.shape)]
        arrays |= dict(zip(self.varied, varied, strict=True))
        args, kwargs = rebuilt(self.nest, arrays | {path: arrays[twin] for path, twin in self.twins.items()})
        return args, kwargs | {name: MODE_KEYWORDS[name] == training for name in self.mode_keywords}

    @property
    def first(self) -> Any:
        """The first varied array."""
        return next(iter(self.varied.values()))

    @property
    def objects(self) -> list[Any]:
        """The arguments that hold no array that we can see, such as a cache."""
        return [value for value in (*self.nest[0], *self.nest[1].values()) if not any(arrays_in(value))]

    @property
    def parameters(self) -> list[Any]:
        """The weights of a pure function: an argument that is named for them, or a nest that comes first."""
        found = []
        for path, array in self.others.items():
            name = self.names[path]
            holds_input = any(varied[:2] == path[:2] for varied in self.varied)
            given = WEIGHTS.fullmatch(name.partition(".")[0]) or (path[:2] == (0, 0) and len(path) > 2)
            # Beside its `params`, Flax keeps collections that are not trained.
            collected = any(other[:3] == (*path[:2], "params") for other in self.others)
            if given and not (holds_input or collected or "mask" in name):
                found.append(array)
        return found

    def unresized(self, axis: int) -> list[str]:
        """The names of the other arguments that have an axis as long as time."""
        return [
            self.names[path] for path, array in self.others.items() if self.first.shape[axis] in array.shape
        ]

    def named(self, name: str) -> Any:
        return next((array for path, array in self.others.items() if self.names[path] == name), None)


def read_example(model: Callable[..., Any], example: object, vary: object) -> Example:
    """A tuple gives positional arguments and a dict keywords, unless the model takes the whole as one."""
    signature = _signature(model)
    if isinstance(example, list) and example and not any(arrays_in(example)):
        example = _from_list(example)
    args: tuple[Any, ...] = (example,)
    kwargs: dict[str, Any] = {}
    if isinstance(example, Mapping) and _binds(signature, (), example):
        args, kwargs = (), dict(example)
    elif isinstance(example, tuple | list) and _binds(signature, example, {}):
        args = tuple(example)
    arrays = dict(arrays_in((args, kwargs)))
    if not arrays:
        raise UsageError(
            f"The example holds no array: it is a {type(example).__name__}. "
            "Pass what the model takes: a tensor, or a tuple or dict with one in it."
        )
    parameters = [] if signature is None else list(signature.parameters.values())
    positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    whole = len(args) == 1 and args[0] is example and not framework_of(example)
    keys = {path: path[2 if whole else 1 :] for path in arrays}
    names = {path: _name(key, [] if whole or path[0] else positional) for path, key in keys.items()}
    taken = {*kwargs, *positional[: len(args)], *(model.keywords if isinstance(model, partial) else ())}
    modes = tuple(p.name for p in parameters if p.name in MODE_KEYWORDS and p.name not in taken)
    varied = {path: arrays.pop(path) for path in _varied(arrays, keys, names, vary)}
    twins = {
        path: twin
        for path, array in arrays.items()
        for twin in varied
        if array is varied[twin] and not ENCODED.fullmatch(names[path])
    }
    others = {path: array for path, array in arrays.items() if path not in twins}
    return Example((args, kwargs), varied, others, twins, names, modes)


def _from_list(example: list[Any]) -> Any:
    try:
        array = np.array(example)
    except ValueError as error:
        raise UsageError("The example's rows differ in length. Pass one array.") from error
    return array if array.dtype.kind in "biuf" else example


def _signature(model: Any) -> inspect.Signature | None:
    inner = getattr(model, "_orig_mod", model)
    method = (
        "call" if is_a(inner, "keras", "Layer") else "forward" if is_a(inner, "torch.nn", "Module") else ""
    )
    try:
        return inspect.signature(getattr(inner, method, inner))
    except (TypeError, ValueError):
        return None


def _binds(signature: inspect.Signature | None, args: Sequence[Any], kwargs: Mapping[Any, Any]) -> bool:
    """False only if the call fails when spread, and could work as one argument."""
    if signature is None:
        return True

    def fits(*args: Any, **kwargs: Any) -> bool:
        try:
            given = signature.bind_partial(*args, **kwargs).arguments
        except TypeError:
            return False
        return not any(framework_of(given.get(name)) for name in MODE_KEYWORDS) and all(
            name in given or name in MODE_KEYWORDS or p.default is not p.empty or p.kind in _OPEN
            for name, p in signature.parameters.items()
        )

    return all(isinstance(key, str) for key in kwargs) and (fits(*args, **kwargs) or not fits(None))


_OPEN = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


def _name(key: Path, positional: Sequence[str]) -> str:
    first, *rest = key
    named = isinstance(first, int) and first < len(positional)
    return ".".join(map(str, [positional[first] if named else first, *rest]))


def _ask_for_vary(arrays: dict[Path, Any], names: dict[Path, str]) -> str:
    # Flax's variables are passed as an argument, and are no input.
    inputs = [path for path in arrays if "params" not in path] or list(arrays)
    listed = ", ".join(f"{names[path]} {tuple(arrays[path].shape)}" for path in inputs)
    same = [names[path] for path in inputs if arrays[path] is arrays[inputs[0]]]
    keys = [int(name) if name.isdigit() else name for name in same]
    return (
        f"The example has several inputs: {listed}. Say which to change along time, "
        f"by name or position, as in vary={keys if keys[1:] else keys[0]!r}."
    )


def _varied(
    arrays: dict[Path, Any], keys: dict[Path, Path], names: dict[Path, str], vary: object
) -> tuple[Path, ...]:
    if vary is None:
        chosen = list(arrays) if len(arrays) == 1 else [p for p in arrays if names[p] == "input_ids"]
        if not chosen:
            raise UsageError(_ask_for_vary(arrays, names))
    else:
        chosen = []
        for wanted in vary if isinstance(vary, list | tuple | set) and vary else [vary]:
            found = [
                p for p in arrays if wanted in (names[p], keys[p][0]) or names[p].startswith(f"{wanted}.")
            ]
            if not found:
                raise UsageError(
                    f"vary={wanted!r} is no array of the example. {suggest(str(wanted), names.values())}"
                )
            chosen += found
    for path in chosen:
        dtype = dtype_name(arrays[path])
        if dtype not in DTYPES | COMPLEX and not dtype.startswith(("int", "uint", "bool")):
            raise UsageError(f"Input {names[path]} is {dtype}. Only floats and integers can be varied.")
        if getattr(arrays[path], "is_meta", False):
            raise UsageError(f"Input {names[path]} is on the meta device, where it has no values.")
        if 0 in arrays[path].shape:
            raise UsageError(f"Input {names[path]} is empty: its shape is {tuple(arrays[path].shape)}.")
    return tuple(dict.fromkeys(chosen))
