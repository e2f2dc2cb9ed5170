"""One subject from loading to its last clause, and many subjects gathered into a `Run`."""

import platform
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import causalcheck
from causalcheck.messages import (
    Ask,
    Check,
    Described,
    Event,
    Gone,
    Load,
    Loaded,
    Measured,
    Observe,
    Raised,
    Request,
    Scope,
    Show,
    Shown,
)
from causalcheck.specs.errors import UsageError
from causalcheck.specs.result import Column, Kind, Observation, Reading, Result, Run, Statement
from causalcheck.tally import as_required, tally

LOAD = "load"
"""What stands for a clause in the one result of a subject that would not load."""

LIMITS = "If it is not meant to take this case, declare its max_len, head_dims, len_multiple or supports"
"""The way out for a kernel that raises in some cases only."""


@dataclass(frozen=True)
class Record:
    """One step of an examination. Under xdist, this is what travels to the controller."""

    column: Column
    statements: tuple[Statement, ...]
    result: Result | None = None
    observation: Observation | None = None
    gone: tuple[str, ...] = ()
    """The baseline's lines for this result whose cases no profile has."""


def gated(statements: Iterable[Statement], require: Sequence[str]) -> list[str]:
    """The names of the clauses that get a result."""
    return [each.name for each in statements if each.level == "required" or each.name in require]


class Examination:
    """Asks an engine, wherever it runs, about one subject."""

    def __init__(self, name: str, ask: Ask, scope: Scope) -> None:
        self._engine = ask
        self._scope = scope
        self._column = Column(name=name, machine=_machine(), profile=scope.profile, seed=scope.seed)
        self._statements: tuple[Statement, ...] = ()
        self._refusal: Result | None = None

    def run(
        self,
        clauses: Sequence[str] | None = None,
        *,
        extras: bool = True,
        known: Callable[[str, str], tuple[str, ...]] = lambda subject, clause: (),
    ) -> Iterator[Record]:
        """A record for each of these clauses, by default all, then for the observations and the exhibit.

        `known` gives the baseline's lines for a subject and a clause. They change no outcome here.
        """
        if refusal := self._load():
            yield self._record(refusal)
            return
        required = gated(self._statements, self._scope.require)
        for clause in required if clauses is None else [each for each in clauses if each in required]:
            yield self._judge(clause, known(self._column.name, clause))
        for statement in self._statements:
            if statement.name not in required and (extras or statement.name in (clauses or ())):
                yield self._record(observation=self._observe(statement.name)[0])
        if extras:
            self._ask(Show())
            yield self._record()

    def replay(self, kind: Kind, clause: str, case: dict[str, Any]) -> Result:
        """The outcome of one clause in one stored case."""
        if refusal := self._load():
            return refusal
        if self._column.kind != kind:
            raise UsageError(f"The case is for a {kind}, and {self._column.name} is a {self._column.kind}.")
        result = self._judge(clause, (), case).result
        assert result is not None
        return result

    def _load(self) -> Result | None:
        """The error, if the subject will not load."""
        if self._column.kind is None and self._refusal is None:
            events = self._ask(Load(self._column.name, self._scope))
            if self._column.kind is None:
                self._refusal = tally(self._column.name, LOAD, events)
        return self._refusal

    def _judge(self, clause: str, known: tuple[str, ...], case: dict[str, Any] | None = None) -> Record:
        name, started = self._column.name, time.perf_counter()
        observation, events = None, []
        if any(each.name == clause and each.level == "observed" for each in self._statements):
            observation, result = self._observe(clause)
        else:
            events = self._ask(Check(clause, known, case=case))
            result = tally(name, clause, events)
            if self._column.kind == "kernel" and result.cases and result.message.startswith("raised"):
                result = replace(result, message=f"{result.message}\n{LIMITS}")
        record = self._record(replace(result, seconds=round(time.perf_counter() - started, 4)), observation)
        return replace(record, gone=next((event.lines for event in events if isinstance(event, Gone)), ()))

    def _observe(self, clause: str) -> tuple[Observation, Result]:
        """The observation, and the result that it makes if it is required."""
        name, events = self._column.name, self._ask(Observe(clause))
        if readings := [event.reading for event in events if isinstance(event, Measured)]:
            reading, result = readings[0], as_required(name, clause, readings[0], self._scope.seed)
        else:
            why = next(event.why for event in events if isinstance(event, Raised))
            reading, result = Reading(value="not measured", detail=why), tally(name, clause, events)
        return Observation(subject=name, clause=clause, reading=reading), result

    def _ask(self, request: Request) -> list[Event]:
        events = list(self._engine(request))
        for event in events:
            match event:
                case Loaded(kind, statements):
                    self._column, self._statements = replace(self._column, kind=kind), statements
                case Described(about):
                    self._column = replace(self._column, about=about)
                case Shown(exhibit):
                    self._column = replace(self._column, exhibit=exhibit)
        return events

    def _record(self, result: Result | None = None, observation: Observation | None = None) -> Record:
        return Record(self._column, self._statements, result, observation)


@cache
def _machine() -> str:
    """Libraries choose their code by the CPU. No host name, so that shards from like machines merge."""
    cpu = platform.machine()
    with suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as lines:
        cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), cpu)
    return f"{platform.system()}, {cpu}, Python {'.'.join(platform.python_version_tuple()[:2])}"


def now() -> str:
    """The time, as `Run.started` holds it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def gather(names: Sequence[str], records: Iterable[Record], started: str, *, partial: bool = False) -> Run:
    """A run in the order of `names` and of the spec, in whatever order its records came."""
    by_name: dict[str, list[Record]] = {name: [] for name in names}
    for record in records:
        by_name[record.column.name].append(record)
    columns, results, observations = [], [], []
    statements: list[Statement] = []
    for group in filter(None, by_name.values()):
        columns.append(_fullest([record.column for record in group]))
        own = max((record.statements for record in group), key=len)
        statements += own
        judged = {record.result.clause: record.result for record in group if record.result}
        observed = {record.observation.clause: record.observation for record in group if record.observation}
        order = [LOAD, *(statement.name for statement in own)]
        results += [judged[clause] for clause in order if clause in judged]
        observations += [observed[clause] for clause in order if clause in observed]
    return Run(
        version=causalcheck.__version__,
        started=started,
        partial=partial,
        subjects=tuple(columns),
        clauses=tuple(dict.fromkeys(statements)),
        results=tuple(results if partial else _unmet_as_errors(results, statements)),
        observations=tuple(observations),
    )


def _unmet_as_errors(results: list[Result], statements: list[Statement]) -> Iterator[Result]:
    """A required observation may be out of some subjects' reach. If out of all, there is no verdict."""
    unmet = {each.name for each in statements if each.level == "observed"}
    unmet -= {result.clause for result in results if result.outcome != "unsupported"}
    for result in results:
        why = f"required, but measured on no subject: {result.message}"
        yield replace(result, outcome="error", message=why) if result.clause in unmet else result


def _fullest(columns: list[Column]) -> Column:
    """The latest of the columns that know most."""
    fullest = max(reversed(columns), key=lambda column: (bool(column.kind), len(column.about.notes)))
    exhibits = (column.exhibit for column in columns if column.exhibit.golden or column.exhibit.samples)
    return replace(fullest, exhibit=next(exhibits, fullest.exhibit))
