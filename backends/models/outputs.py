"""Picks the array to check out of whatever a model returns."""

from collections.abc import Mapping
from typing import Any

from causalcheck.backends.models.arrays import arrays_in, framework_of
from causalcheck.specs.errors import SubjectError, suggest

USUAL = ("logits", "last_hidden_state")


def pick(returned: Any, output: object) -> Any:
    """The array named by a key, an index or a function; else the logits, the last hidden state or the first."""
    if callable(output):
        returned = output(returned)
    elif output is not None:
        returned = _item(returned, output)
    if framework_of(returned):
        return returned
    for name in USUAL:
        found = returned.get(name) if isinstance(returned, Mapping) else getattr(returned, name, None)
        if framework_of(found):
            return found
    # A loss may come first.
    arrays = sorted(arrays_in(returned), key=lambda item: (item[0][-1] not in USUAL, not item[1].ndim))
    if not arrays:
        what = "None" if returned is None else f"a {type(returned).__name__} with no array in it"
        raise SubjectError(f"returned {what}. Return an array, or pick one with output=")
    return arrays[0][1]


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
