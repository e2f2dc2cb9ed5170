"""Lets several clauses share one call of a kernel."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from causalcheck.specs.kernels.kernel import Kernel

K = TypeVar("K")
T = TypeVar("T")

# More than any profile has cases, and few enough to bound the memory of a long `--fuzz` run.
REMEMBERED = 1024


def shared(read: Callable[[Kernel, K], T]) -> Callable[[Kernel, K], T]:
    """Remembers what `read` returns for each case, for as long as the kernel lives."""
    readings: WeakKeyDictionary[Kernel, dict[K, T]] = WeakKeyDictionary()

    @wraps(read)
    def remembering(kernel: Kernel, case: K) -> T:
        known = readings.setdefault(kernel, {})
        if case not in known:
            if len(known) == REMEMBERED:
                known.popitem()
            known[case] = read(kernel, case)
        return known[case]

    return remembering
