"""A conformance harness for causal masking: can any position see its future, or fail to see its past?

pytest imports this package in every run, so each name is imported on first use. PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from causalcheck import strategies
    from causalcheck.api import Report, assert_causal, check
    from causalcheck.backends.declare import attention
    from causalcheck.backends.models.declare import model
    from causalcheck.specs.errors import CausalcheckError, SubjectError, UsageError
    from causalcheck.specs.kernels.case import Case

    __version__: str

__all__ = [
    "Case",
    "CausalcheckError",
    "Report",
    "SubjectError",
    "UsageError",
    "__version__",
    "assert_causal",
    "attention",
    "check",
    "model",
    "strategies",
]

_HOMES = {
    "Case": "specs.kernels.case",
    "CausalcheckError": "specs.errors",
    "Report": "api",
    "SubjectError": "specs.errors",
    "UsageError": "specs.errors",
    "assert_causal": "api",
    "attention": "backends.declare",
    "check": "api",
    "model": "backends.models.declare",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any name.

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name == "strategies":
            return import_module(f"{__name__}.strategies")
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
