"""What a check costs: its CPU time, split between the subject and the harness, and its memory."""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from causalcheck.specs.watch import watching


@dataclass
class Spent:
    """CPU seconds of this process, over all its threads."""

    total: float = 0.0
    in_subject: float = 0.0

    @property
    def in_harness(self) -> float:
        return self.total - self.in_subject


@contextmanager
def cpu_time() -> Iterator[Spent]:
    """What the block spends. The figures are whole once it ends."""
    spent = Spent()

    @contextmanager
    def call() -> Iterator[None]:
        entered = time.process_time()
        yield
        spent.in_subject += time.process_time() - entered

    start = time.process_time()
    with watching(call):
        yield spent
    spent.total = time.process_time() - start


def peak_gigabytes() -> float:
    """The most memory that this process has held so far."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
