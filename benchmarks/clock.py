"""The CPU time of a check, split between the subject and the harness."""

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
