"""Three counters in shared memory, by which a parent sees what its worker's subject is doing.

A subject is called thousands of times, so a call costs no message. And a hang in native code can hold the
interpreter's lock, so the watching is done from outside.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager

SIZE = 24

_CALLS, _DEPTH, _RAISED = range(3)


class Pulse:
    """A view of a file of `SIZE` zero bytes."""

    def __init__(self, path: str) -> None:
        # Windows lets a temporary file be opened again only as one.
        file = os.open(path, os.O_RDWR | getattr(os, "O_TEMPORARY", 0))
        self._counters = memoryview(mmap.mmap(file, SIZE)).cast("q")
        os.close(file)

    @contextmanager
    def beat(self) -> Iterator[None]:
        """Surrounds one call of the subject."""
        self._counters[_CALLS] += 1
        self._counters[_DEPTH] += 1
        try:
            yield
        except BaseException:
            self._counters[_RAISED] += 1
            raise
        finally:
            self._counters[_DEPTH] -= 1

    @property
    def call(self) -> int | None:
        """The number of the call that is running, if one is."""
        return self._counters[_CALLS] if self._counters[_DEPTH] else None

    @property
    def raised(self) -> int:
        """How many calls have ended in an exception."""
        return self._counters[_RAISED]
