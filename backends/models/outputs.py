"""Picks the array to check out of whatever a model returns."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from causalcheck.backends.models.arrays import arrays_in, framework_of
from causalcheck.specs.errors import SubjectError, suggest

USUAL = ("logits", "last_hidden_state")


def pick(returned: Any, output: object) -> Any:
    """The array that `output` names; else the logits, the last hidden state or the first."""
    if callable(output):
        returned = output(returned)
    elif output is not None:
        returned = _item(returned, output)
    if framework_of(returned):
        return returned
    if isinstance(returned, list) and returned and all(isinstance(item, Real) for item in returned):
        return np.array(returned)
    for name in USUAL:
        found = returned.get(name) if isinstance(returned, Mapping) else getattr(returned, name, None)
        if framework_of(found):
            return found
    arrays = list(arrays_in(returned)) or list(arrays_in(getattr(returned, "__dict__", None)))
    # A loss may come first.
    arrays.sort(key=lambda item: (item[0][-1] not in USUAL, math.prod(item[1].shape) == 1))
    if not arrays:
        what = "None" if returned is None else f"a {type(returned).__name__} with no array in it"
        raise SubjectError(f"returned {what}. Return an array, or pick one with output=")
    return arrays[0][1]


def unchecked(returned: Any, checked: Any, axis: int) -> str | None:
    """Names the array that was picked by default, if others beside it have as many steps."""
    names = {".".join(map(str, path)): array for path, array in arrays_in(returned)}
    picked = next((name for name, array in names.items() if array is checked), None)
    steps = checked.shape[axis:][:1]
    others = [
        name for name, array in names.items() if array is not checked and array.shape[axis:][:1] == steps
    ]
    if picked is None or not others:
        return None
    return f"Only output {picked} was checked, and not {', '.join(others)}. Pick another with output="


def _item(returned: Any, key: Any) -> Any:
    try:
        return (
            getattr(returned, key)
            if isinstance(key, str) and not isinstance(returned, Mapping)
            else returned[key]
        )
    except (AttributeError, LookupError, TypeError):
        keys = list(map(str, returned)) if isinstance(returned, Mapping) else []
        advice = f". {suggest(str(key), keys).removesuffix('.')}" if keys else ""
        raise SubjectError(
            f"returned a {type(returned).__name__} that has no output={key!r}{advice}"
        ) from None
