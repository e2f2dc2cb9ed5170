"""A run's results arranged by subject and clause, as every report shows them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from causalcheck.specs.result import Column, Kind, Outcome, Reading, Result, Run, Statement

SEVERITY: tuple[Outcome, ...] = ("fail", "error", "known", "pass", "unsupported")
"""Outcomes in the order in which they need a reader's attention."""


@dataclass(frozen=True)
class Record:
    """All that a run holds on one subject, by clause name."""

    column: Column
    results: dict[str, Result] = field(default_factory=dict)
    readings: dict[str, Reading] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def problems(self) -> list[Result]:
        """Its failures, then its errors."""
        return [
            result
            for outcome in ("fail", "error")
            for result in self.results.values()
            if result.outcome == outcome
        ]

    @property
    def outcome(self) -> Outcome:
        """Its worst outcome: `unsupported` if nothing was checked."""
        return worst(self.results.values())


@dataclass(frozen=True)
class Matrix:
    """The subjects of one kind, with the clauses that any of them has a result or a reading for."""

    kind: Kind | None
    records: list[Record]
    required: list[Statement]
    """The clauses with outcomes, those that fail first."""
    observed: list[Statement]
    """The clauses with readings, those on which the subjects disagree first."""
    disputed: list[str]
    """The names of those on which they disagree."""


def worst(results: Iterable[Result]) -> Outcome:
    return min((result.outcome for result in results), key=SEVERITY.index, default="unsupported")


def tally(results: Iterable[Result]) -> dict[Outcome, int]:
    """The count of each outcome that occurs, worst first."""
    counts = Counter(result.outcome for result in results)
    return {outcome: counts[outcome] for outcome in SEVERITY if counts[outcome]}


def records(run: Run) -> list[Record]:
    """Every subject that the run names anywhere, in the run's order."""
    found = {column.name: Record(column) for column in run.subjects}

    def record(name: str) -> Record:
        return found.get(name) or found.setdefault(name, Record(Column(name=name)))

    for result in run.results:
        results = record(result.subject).results
        if result.clause not in results or worst([result, results[result.clause]]) == result.outcome:
            results[result.clause] = result
    for observation in run.observations:
        record(observation.subject).readings[observation.clause] = observation.reading
    return list(found.values())


def matrices(run: Run) -> list[Matrix]:
    """One matrix for each kind of subject. Matrices, subjects and clauses all come worst first."""
    kinds: dict[Kind | None, list[Record]] = {}
    for record in sorted(records(run), key=_urgency):
        kinds.setdefault(record.column.kind, []).append(record)
    return [_matrix(run, kind, group) for kind, group in kinds.items()]


def behaviours(group: Iterable[Record], clause: str) -> dict[str, list[Record]]:
    """The subjects that share each measured value of an observed clause, the commonest value first."""
    alike: dict[str, list[Record]] = {}
    for record in group:
        if (reading := record.readings.get(clause)) and reading.holds is not None:
            alike.setdefault(reading.value, []).append(record)
    return dict(sorted(alike.items(), key=lambda item: -len(item[1])))


def _urgency(record: Record) -> int:
    # A subject on which nothing was checked withholds the verdict, just as an error does.
    return SEVERITY.index("error" if record.outcome == "unsupported" else record.outcome)


def _matrix(run: Run, kind: Kind | None, group: list[Record]) -> Matrix:
    stated = {statement.name: statement for statement in run.clauses if kind in (statement.kind, None)}

    def statements(names: Iterable[str]) -> list[Statement]:
        present = dict.fromkeys(names)
        return [
            stated.get(name) or Statement(name=name, kind=kind or "kernel", level="required", sentence="")
            for name in stated | present
            if name in present
        ]

    def trouble(statement: Statement) -> int:
        results = (record.results[statement.name] for record in group if statement.name in record.results)
        return SEVERITY.index(worst(results))

    required = statements(name for record in group for name in record.results)
    observed = statements(name for record in group for name in record.readings)
    required.sort(key=trouble)
    disputed = [statement.name for statement in observed if len(behaviours(group, statement.name)) > 1]
    observed.sort(key=lambda statement: statement.name not in disputed)
    return Matrix(kind, group, required, observed, disputed)
