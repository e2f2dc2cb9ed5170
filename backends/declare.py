"""The `@causalcheck.attention` decorator, and the kernel that a declared function makes."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import partial, update_wrapper
from importlib.metadata import version
from typing import Any, TypeVar, cast

from causalcheck.backends.bridges import bridge_for
from causalcheck.backends.function import FunctionKernel
from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.kernels.case import FEATURES
from causalcheck.specs.kernels.declaration import Declaration
from causalcheck.specs.result import About

F = TypeVar("F", bound=Callable[..., Any])

ATTRIBUTE = "__causalcheck__"


def attention(**keywords: Any) -> Callable[[F], F]:
    """Declares what an attention function can do. The function stays an ordinary callable."""
    known = [field.name for field in fields(Declaration) if field.name != "features"]
    for keyword in keywords.keys() - known:
        raise UsageError(f"@causalcheck.attention has no keyword {keyword!r}. {suggest(keyword, known)}")

    def decorate(function: F) -> F:
        features = frozenset(FEATURES.keys() & inspect.signature(function).parameters)
        declared = update_wrapper(partial(function), function)
        setattr(declared, ATTRIBUTE, Declaration(**keywords, features=features))
        return cast(F, declared)

    return decorate


def as_kernel(function: Callable[..., Any]) -> FunctionKernel:
    """The kernel that a function makes."""
    declaration: Declaration = getattr(function, ATTRIBUTE)
    about = About(
        versions={declaration.framework: version(declaration.framework)},
        device=bridge_for(declaration.framework).device_name(declaration.device),
    )
    return FunctionKernel(function, declaration, about)
