"""Which token ids may be drawn."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from causalcheck.specs.errors import UsageError
from causalcheck.specs.models.declaration import is_whole
from causalcheck.specs.models.model import Inputs

# Tables with such names are indexed by something other than tokens.
OTHER_TABLES = re.compile(r"pos|wpe|type|segment|rel|bias", re.IGNORECASE)


def read_vocab(given: object) -> Sequence[int]:
    """The ids of a count, a range, a `(low, high)` pair or a list."""
    if is_whole(given):
        given = range(int(given))  # type: ignore[call-overload]
    elif isinstance(given, tuple) and len(given) == 2 and all(map(is_whole, given)):
        given = range(*given)
    if isinstance(given, range) and given.step > 0 and len(given) > 1:
        return given
    if (
        isinstance(given, list | tuple | set | np.ndarray)
        and all(map(is_whole, given))
        and len(set(given)) > 1
    ):
        return sorted(set(map(int, given)))
    raise UsageError(f"vocab must be a count, a range or a list of at least two token ids, not {given!r}.")


def vocab_of(given: object, example: Inputs, tables: Iterable[dict[str, range]]) -> Sequence[int] | None:
    """Those given, else those of the smallest embedding that holds the example's, which is safe for all."""
    if given is not None:
        return read_vocab(given)
    integers = [array for array in example.arrays if array.dtype.kind in "iu"]
    if len(integers) != 1:
        return None
    highest = int(integers[0].max())
    fitting = [
        (name, ids) for part in tables for name, ids in part.items() if highest < ids.stop and len(ids) > 1
    ]
    likely = [ids for name, ids in fitting if not OTHER_TABLES.search(name)] or [ids for _, ids in fitting]
    return min(likely, key=len, default=None)
