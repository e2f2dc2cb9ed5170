"""What is learnt of a model, kept for as long as the model lives, so that clauses share their passes."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from causalcheck.specs.errors import SubjectError
from causalcheck.specs.models.model import Model

T = TypeVar("T")


def remembered(model: Model, key: Hashable, compute: Callable[[], T]) -> T:
    """What `compute` returned or raised when the key was first asked for."""
    if key not in model.memory:
        try:
            model.memory[key] = compute()
        except SubjectError as error:
            model.memory[key] = error
    if isinstance(known := model.memory[key], SubjectError):
        raise known
    return known


def remarks(model: Model) -> dict[str, Any]:
    """An ordered set of sentences on what the passes so far could not cover."""
    return remembered(model, "remarks", dict)
