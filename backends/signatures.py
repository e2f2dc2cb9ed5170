"""What a callable really takes, seen through partials, compilers, modules and other wrappers."""

import inspect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from typing import Any

from causalcheck.specs.errors import UsageError
from causalcheck.specs.kernels.case import FEATURES

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
OPEN = (Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD))

# The `__call__` of a torch module or a Keras layer runs hooks, and hands everything on to this method.
METHODS = {"torch": "forward", "keras": "call"}
# The names by which a parameter says which input it is. Keras layers, for one, take the value before the key.
ROLES = {name: name[0] for name in ("q", "query", "queries", "k", "key", "keys", "v", "value", "values")}
# Defaults by which libraries mean "off".
OFF = (0, -1, math.inf)


@dataclass(frozen=True)
class Keywords:
    """What a function takes beside q, k and v."""

    defaults: dict[str, object]
    fixed: frozenset[str]
    """Those that we may not pass: a partial has bound them, or they go by position only."""

    @property
    def features(self) -> frozenset[str]:
        return frozenset(FEATURES.keys() & self.defaults.keys() - self.fixed)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a verdict on this function leaves out."""
        notes = []
        if idle := [name for name in self.defaults if name not in self.features]:
            listed = ", ".join(f"{name}={_brief(self.defaults[name])}" for name in idle)
            notes.append(f"Not exercised: {listed}. Only these keywords are varied: {', '.join(FEATURES)}.")
        for name, default in self.defaults.items():
            if name in FEATURES and not (
                default is None or (isinstance(default, int | float) and default in OFF)
            ):
                meaning = "1/√head_dim" if name == "scale" else f"no {name}"
                way_out = ", or declare the fixed window as a pattern" if name == "window" else ""
                notes.append(
                    f"{name}={_brief(default)} is in force where {name} is not passed, and the spec expects "
                    f"{meaning} there. Let it default to None{way_out}."
                )
        return tuple(notes)


def layers(function: Any) -> Iterator[Any]:
    """The callable, then each one that it passes its arguments to, as far as that can be seen."""
    while function is not None:
        yield function
        function = _inner(function)


def name_of(function: Any) -> str:
    """What to call the function in a message."""
    named = next(layer for layer in layers(function) if not isinstance(layer, partial))
    return getattr(named, "__name__", type(named).__name__)


def keywords_of(function: Any, *, in_class: bool = False) -> Keywords:
    """Raises `UsageError` unless `function(q, k, v)` is a valid call. `in_class` allows a `self`."""
    if inspect.isclass(function):
        raise UsageError(f"{function.__name__} is a class. Use an instance of it, or declare its method.")
    if not callable(function):
        raise UsageError(f"An attention function must be callable, and this is a {type(function).__name__}.")
    name, parameters = name_of(function), _parameters(function)
    if parameters and parameters[0].name in ("self", "cls"):
        if not in_class:
            raise UsageError(f"{name} is a method. Take it from an instance, as in `layer.{name}`.")
        parameters = parameters[1:]

    positional = [parameter for parameter in parameters if parameter.kind in POSITIONAL]
    if len(positional) < 3 and all(parameter.kind != Parameter.VAR_POSITIONAL for parameter in parameters):
        taken = ", ".join(parameter.name for parameter in positional)
        raise UsageError(
            f"{name} must take q, k and v by position, but takes ({taken}). "
            "To check a model, put @causalcheck.model on a function that returns (model, example)."
        )
    first = [parameter.name for parameter in positional[:3]]
    roles = [ROLES.get(each.lower()) for each in first]
    if any(role not in (None, expected) for role, expected in zip(roles, "qkv", strict=False)):
        raise UsageError(
            f"{name} takes ({', '.join(first)}) first, but is called as f(q, k, v). "
            "Wrap it in a function that takes them in that order."
        )
    others = positional[3:] + [
        parameter for parameter in parameters if parameter.kind == Parameter.KEYWORD_ONLY
    ]
    if required := [parameter.name for parameter in others if parameter.default is Parameter.empty]:
        way_out = (
            "Let it default to None"
            if required[0] in FEATURES
            else "Give it a default, or bind it with functools.partial"
        )
        raise UsageError(
            f"{name} requires {required[0]}, but a plain case passes only q, k and v. {way_out}."
        )

    bound = {
        keyword for layer in layers(function) if isinstance(layer, partial) for keyword in layer.keywords
    }
    return Keywords(
        {parameter.name: parameter.default for parameter in others},
        frozenset(bound | {parameter.name for parameter in others if parameter.kind not in BY_NAME}),
    )


def _inner(function: Any) -> Any:
    if isinstance(function, partial):
        return function.func
    if inspect.ismethod(function):
        return function.__func__
    # `_orig_mod` is the module inside torch.compile.
    for attribute in ("__wrapped__", "_orig_mod"):
        if callable(inner := getattr(function, attribute, None)):
            return inner
    if inspect.isroutine(function) or inspect.isclass(function):
        return None
    owner = next((kind for kind in type(function).__mro__ if "__call__" in vars(kind)), object)
    return getattr(function, METHODS.get(owner.__module__.partition(".")[0], "__call__"), None)


def _parameters(function: Any) -> list[Parameter]:
    inner = _inner(function)
    if isinstance(function, partial):
        return _bind(_parameters(inner), len(function.args), function.keywords)
    if inspect.ismethod(function):
        return _bind(_parameters(inner), 1, {})
    if not inspect.isroutine(function) or (inner is not None and not inspect.isfunction(function)):
        return list(OPEN) if inner is None else _parameters(inner)
    try:
        own = list(inspect.signature(function, follow_wrapped=False).parameters.values())
    except ValueError:
        # Functions written in C need not say what they take.
        return list(OPEN)
    return own if inner is None else _pass_through(own, _parameters(inner))


def _bind(parameters: list[Parameter], count: int, keywords: dict[str, Any]) -> list[Parameter]:
    """What is left to pass once `count` positions are taken, with `keywords` as defaults."""
    taken = {parameter.name for parameter in parameters[:count] if parameter.kind in POSITIONAL}
    left = [parameter for parameter in parameters if parameter.name not in taken | keywords.keys()]
    return left + [Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in keywords.items()]


def _pass_through(own: list[Parameter], inner: list[Parameter]) -> list[Parameter]:
    """A wrapper's parameters, with its `*args` and `**kwargs` replaced by those that they reach."""
    kinds = {parameter.kind for parameter in own}
    named = [parameter for parameter in own if parameter.kind in (*POSITIONAL, Parameter.KEYWORD_ONLY)]
    positions = sum(parameter.kind in POSITIONAL for parameter in named)
    reached = [
        parameter
        for parameter in _bind(inner, positions, {})
        if all(parameter.name != mine.name for mine in named)
    ]
    if Parameter.VAR_POSITIONAL not in kinds:
        # What the inner function requires beyond the wrapper's own parameters, the wrapper must be supplying.
        optional = [parameter for parameter in reached if parameter.default is not Parameter.empty]
        reached = [
            parameter.replace(kind=Parameter.KEYWORD_ONLY)
            for parameter in optional
            if parameter.kind in BY_NAME
        ]
    if Parameter.VAR_KEYWORD not in kinds:
        reached = [
            parameter.replace(kind=Parameter.POSITIONAL_ONLY) if parameter.kind in POSITIONAL else parameter
            for parameter in reached
            if parameter.kind != Parameter.KEYWORD_ONLY
        ]
    return named + reached


def _brief(value: object) -> str:
    return repr(value) if isinstance(value, int | float | str | tuple | None) else f"<{type(value).__name__}>"
