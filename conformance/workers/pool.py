"""Subjects side by side. Each thread of a standard executor waits on one worker process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from threading import Condition, Event, Lock

from causalcheck.backends import registry
from causalcheck.backends.needs import missing_compiler
from causalcheck.examination import Examination, Record
from causalcheck.messages import Identified, Identify, Scope
from causalcheck.specs.result import Kind
from causalcheck.workers.isolation import Isolated
from causalcheck.workers.machine import Share

SHARING = ("hf-tiny:", "faulty:")
"""Families of our own small subjects. Importing their libraries takes longer than checking one of them."""

COMPILING = {
    entry.name
    for entry in registry.BUILT_IN
    if "jax" in entry.libraries or entry.obstacle is missing_compiler
}
"""Kernels that are compiled for each shape, and so take several times as long as the others."""


@dataclass
class Job:
    """Some clauses of one subject, and their records so far."""

    name: str
    records: list[Record] = field(default_factory=list)
    future: Future[None] = field(default_factory=Future)
    changed: Condition = field(default_factory=Condition)

    def wait(self, clause: str | None = None) -> None:
        """Returns when this clause has its result, or else when the job is done."""
        with self.changed:
            self.changed.wait_for(
                lambda: (
                    self.future.done()
                    or any(each.result and each.result.clause == clause for each in self.records)
                )
            )
        if self.future.done():
            self.future.result()

    def announce(self) -> None:
        with self.changed:
            self.changed.notify_all()


@dataclass
class _Seat:
    """A worker, and the subject that it holds or held last."""

    name: str
    engine: Isolated
    examination: Examination | None = None


class Pool:
    """Runs at most `jobs` workers at a time. It must be closed."""

    def __init__(
        self, jobs: int, share: Share, scope: Scope, known: Callable[[str, str], tuple[str, ...]]
    ) -> None:
        self._jobs = jobs
        self._share = share
        self._scope = scope
        self._known = known
        self._executor = ThreadPoolExecutor(jobs, "causalcheck")
        self._cancelled = Event()
        self._lock = Lock()
        self._idle: list[_Seat] = []

    def identify(self, name: str) -> Future[Kind | None]:
        """The kind of a user's subject, or None if it will not import. Its worker is kept for its job."""
        return self._executor.submit(self._identify, name)

    def submit(self, name: str, clauses: Sequence[str] | None = None, *, last: bool = True) -> Job:
        """Starts these clauses, by default all. The last job of a subject also makes its observations."""
        job = Job(name)
        job.future = self._executor.submit(self._work, job, clauses, last)
        job.future.add_done_callback(lambda _: job.announce())
        return job

    def submit_all(self, clauses: Mapping[str, Sequence[str] | None]) -> dict[str, Job]:
        """Starts a job for each subject. Slow ones start early, so that the run does not end on one core.

        They take turns with the others, whose results the caller may want first.
        """
        slow = [name for name in clauses if name in COMPILING and self._jobs > 1]
        turns = zip_longest([name for name in clauses if name not in slow], slow)
        return {name: self.submit(name, clauses[name]) for name in chain.from_iterable(turns) if name}

    def close(self) -> None:
        """Stops what is running, and ends every worker. Records that jobs hold stay."""
        self._cancelled.set()
        self._executor.shutdown(cancel_futures=True)
        while self._idle:
            self._idle.pop().engine.close(patient=True)

    def _identify(self, name: str) -> Kind | None:
        with self._seat(name, keep=True) as seat:
            events = seat.engine.ask(Identify(name))
            kind = next((event.kind for event in events if isinstance(event, Identified)), None)
            if kind is None:
                seat.engine.close()  # Half of an import would change what the next one says.
            return kind

    def _work(self, job: Job, clauses: Sequence[str] | None, last: bool) -> None:
        with self._seat(job.name, keep=not last or job.name.startswith(SHARING)) as seat:
            seat.examination = seat.examination or Examination(job.name, seat.engine.ask, self._scope)
            for record in seat.examination.run(clauses, extras=last, known=self._known):
                job.records.append(record)
                job.announce()

    @contextmanager
    def _seat(self, name: str, *, keep: bool) -> Iterator[_Seat]:
        seat = self._take(name)
        try:
            yield seat
        except BaseException:
            seat.engine.close()
            raise
        with self._lock:
            if keep:
                self._idle.append(seat)
            # The first subjects to be identified are the first to run, and those that ran first are done.
            spare = [] if len(self._idle) <= self._jobs else [self._idle.pop(0 if seat.examination else -1)]
        for each in spare if keep else [seat]:
            each.engine.close(patient=True)

    def _take(self, name: str) -> _Seat:
        family = tuple(prefix for prefix in SHARING if name.startswith(prefix))
        with self._lock:
            own = [seat for seat in self._idle if seat.name == name]
            fitting = own or [seat for seat in self._idle if seat.name.startswith(family)]
            if fitting:
                self._idle.remove(fitting[0])
        if own:
            return own[0]
        share = replace(self._share, keeps_memory=name in COMPILING)
        return _Seat(name, fitting[0].engine if fitting else Isolated(share, self._cancelled))
