"""A planted fault, and the mask rules from which many are built."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.subjects.tiled import Tiled

# Where length is not the point, a kernel stops here, so that it is quick to run.
SHORT = 257

CACHE = {"align": "bottom_right"}


@dataclass(frozen=True)
class Fault:
    clause: str
    """The clause whose sentence it breaks most plainly. It may break others too."""
    function: Callable


def plant(clause, kernel, *features, **declaration):
    """A fault of a `Tiled` or `Dense` kernel, in bfloat16 and at short lengths unless it says otherwise."""
    return Fault(
        clause, kernel.declared(*features, **{"dtypes": ["bfloat16"], "max_len": SHORT, **declaration})
    )


def masked(clause, rule, *features, **declaration):
    """A fault of a kernel that is right in all but its mask."""
    return plant(clause, Tiled(mask=rule), *features, **declaration)


def dropped(where):
    """A mask with no causal part wherever `where(cells)` holds."""
    return lambda c: c.mask(causal=c.causal() | where(c))


def ahead(where):
    """A mask that shows the next key wherever `where(cells)` holds."""
    return lambda c: c.mask(causal=c.j <= c.p + where(c))


def extra(query, key):
    return lambda c: c.mask() | c.at(query, key)


def missing(query, key):
    return lambda c: c.mask() & ~c.at(query, key)
