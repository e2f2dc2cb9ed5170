"""The `@causalcheck.attention` decorator, and the kernel that a function makes, declared or not."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import WRAPPER_ASSIGNMENTS, partial
from importlib import import_module
from types import FunctionType
from typing import Any, Required, TypedDict, TypeVar, Unpack

from causalcheck.backends.bridges import bridge_for
from causalcheck.backends.function import FunctionKernel
from causalcheck.backends.infer import infer
from causalcheck.backends.needs import missing_library
from causalcheck.backends.signatures import keywords_of, layers, name_of
from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.kernels.case import FEATURES, Case
from causalcheck.specs.kernels.declaration import Align, Declaration, Framework, Layout, Pattern
from causalcheck.specs.kernels.supported import supported
from causalcheck.specs.result import About

F = TypeVar("F", bound=Callable[..., Any])

ATTRIBUTE = "__causalcheck_attention__"


class Options(TypedDict, total=False):
    """The decorator's keywords, for editors and type checkers. `Declaration` checks their values."""

    framework: Required[Framework]
    layout: Layout
    dtypes: Sequence[str]
    align: Align | None
    gqa: bool
    grad: bool
    device: str
    head_dims: Sequence[int] | None
    max_len: int | None
    len_multiple: int
    supports: Callable[[Case], bool] | None
    pattern: Pattern | None
    softmax: bool


def attention(*misplaced: object, **options: Unpack[Options]) -> Callable[[F], F]:
    """Declares what an attention function `f(q, k, v)` can do. It stays an ordinary callable.

    Args:
        framework: `"numpy"`, `"torch"` or `"jax"`: the arrays that it takes.
        layout: `"bhsd"`, the default, or `"bshd"`.
        dtypes: The names of the types that it supports. By default, float32.
        align: `"top_left"` or `"bottom_right"`: it takes q_len ≠ kv_len, with this diagonal.
        gqa: It takes fewer key/value heads than query heads.
        grad: It is differentiable.
        device: Where its arrays must lie, such as `"cuda"`.
        head_dims: The head sizes that it takes.
        max_len: The longest length that it takes.
        len_multiple: Lengths must be multiples of this.
        supports: `case -> bool`, for limits that the other keywords cannot say.
        pattern: `(i, j) -> bool` on index arrays, for a mask other than `j <= i`.
        softmax: False if its weights are not a plain softmax of q·k.

    A parameter named `scale`, `window`, `key_mask`, `segment_ids`, `softcap` or `bias` declares that feature.
    A wrong declaration raises `UsageError` at once.
    """
    known = list(Options.__annotations__)
    for keyword in options:
        if keyword in FEATURES:
            raise UsageError(
                f"{keyword} is declared by giving the function a parameter `{keyword}=None`, not here."
            )
        if keyword not in known:
            raise UsageError(f"@causalcheck.attention has no keyword {keyword!r}. {suggest(keyword, known)}")
    if misplaced or "framework" not in options:
        raise UsageError(
            '@causalcheck.attention takes keywords, and needs framework="numpy", "torch" or "jax", '
            'as in @causalcheck.attention(framework="torch").'
        )
    return partial(_declare, Declaration(**options))


def as_kernel(function: Callable[..., Any]) -> FunctionKernel:
    """The kernel that a function makes. An undeclared one is called to find its framework and layout."""
    keywords = keywords_of(function)
    assumed: tuple[str, ...] = ()
    if declared := _declaration_of(function):
        if reason := missing_library(declared.framework):
            raise UsageError(f"{name_of(function)} cannot run here: {reason}.")
        declaration = replace(declared, features=keywords.features)
    else:
        function, declaration, assumed = infer(function, keywords.features)
    about = About(
        device=bridge_for(declaration.framework).device_name(declaration.device),
        versions=versions_of(declaration.framework),
        notes=assumed + keywords.notes,
    )
    kernel = FunctionKernel(function, declaration, about)
    return replace(kernel, about=replace(about, notes=about.notes + supported(kernel).notes))


def versions_of(*libraries: str) -> dict[str, str]:
    """The release of each library that is in use."""
    return {library: str(import_module(library).__version__) for library in libraries}


def _declaration_of(function: object) -> Declaration | None:
    """The outermost declaration, which may lie under a wrapper that was put on later."""
    found = (getattr(layer, ATTRIBUTE, None) for layer in layers(function))
    return next((declaration for declaration in found if isinstance(declaration, Declaration)), None)


def _declare(declaration: Declaration, function: Any) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_declare(declaration, function.__func__))
    keywords_of(function, in_class=True)
    if inspect.isfunction(function):
        # A copy costs nothing per call, and leaves the function free for a second declaration.
        declared: Any = FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
        )
        declared.__kwdefaults__ = function.__kwdefaults__
        for attribute in WRAPPER_ASSIGNMENTS:
            setattr(declared, attribute, getattr(function, attribute))
        vars(declared).update(vars(function))
    else:
        # A module or a compiled function stays the object that it is, unless it is taken or read-only.
        if not hasattr(function, ATTRIBUTE):
            with suppress(Exception):
                setattr(function, ATTRIBUTE, declaration)
                return function
        declared = partial(function)
    setattr(declared, ATTRIBUTE, declaration)
    return declared
