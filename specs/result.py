"""What a run finds. Plain data: these types are the schema of `results.json`, and import no NumPy."""

from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["kernel", "model"]
Level = Literal["required", "observed"]
Outcome = Literal["pass", "fail", "error", "unsupported", "known"]
Profile = Literal["quick", "standard", "long"]

Grid = tuple[tuple[float | None, ...], ...]
"""Rows of numbers. None stands for a cell that is not finite or was not read."""


@dataclass(frozen=True, kw_only=True)
class Heatmap:
    """A picture of at most 64×64 cells. On each axis, a cell starts at `first + index · step`."""

    title: str
    values: Grid
    shows: Literal["amount", "wrong"] = "amount"
    """`amount` is a magnitude. `wrong` is 1 for a leak, −1 for a missing cell and 0 for a right one."""
    rows: str = "query"
    columns: str = "key"
    first_row: int = 0
    first_column: int = 0
    step: int = 1


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One violation of one clause in one case."""

    seen: str
    """What was seen and where, as a sentence with no full stop."""
    kind: str
    """One stable word for the sort of violation, such as `leak`, `missing` or `precision`."""
    extent: str = ""
    """Where and how widely, with no measured value in it. A baseline tells two faults apart by this."""
    query: int | None = None
    """The query, or a model's output position."""
    key: int | None = None
    """The key, or a model's input position."""
    batch: int = 0
    head: int = 0
    module: str | None = None
    """The dotted name of the module at which a model starts to leak."""
    likely: str | None = None
    """The cause, given only where a rule matches exactly."""
    setting: str = ""
    """The case in words."""
    passes: str | None = None
    """The nearest setting that passes, worded to follow "passes": "at 1,024 tokens"."""
    case: dict[str, Any] = field(default_factory=dict)
    replay: str | None = None
    """The shell command that runs this case again."""
    heatmaps: tuple[Heatmap, ...] = ()

    @property
    def signature(self) -> str:
        """What a baseline records of this finding."""
        return f"{self.kind} {self.extent}".strip()


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of one clause on one subject."""

    subject: str
    clause: str
    outcome: Outcome
    cases: tuple[str, ...] = ()
    """The label of each case that ran."""
    coverage: str = ""
    """Those cases, summed up in a sentence."""
    failures: dict[str, str] = field(default_factory=dict)
    """The label of every failing case, with its finding's signature."""
    findings: tuple[Finding, ...] = ()
    """A few of the failures, shrunk and explained."""
    message: str = ""
    """Why the outcome is `error`, `unsupported` or `known`, or why a baseline entry is stale."""
    seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A measured behaviour on which sound implementations differ."""

    value: str
    """A few words, equal for subjects that behave alike: `−∞ selected`, `zeros`."""
    detail: str = ""
    holds: bool | None = None
    """Whether it meets its clause's sentence, as `--require` asks. None if it could not be measured."""


@dataclass(frozen=True, kw_only=True)
class Observation:
    """One subject's reading under one observed clause."""

    subject: str
    clause: str
    reading: Reading


@dataclass(frozen=True, kw_only=True)
class About:
    """What a subject says of itself."""

    summary: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    """The libraries that it runs on, by distribution name."""
    device: str = "cpu"
    notes: tuple[str, ...] = ()
    """What the verdict rests on or leaves out: assumptions, parameters that were not exercised."""


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A kernel's output on inputs that all kernels share, for measuring distances between them."""

    setting: str
    """Two samples can be compared if and only if these words are equal."""
    values: tuple[float, ...]
    distance: float
    """The largest absolute difference from the float64 reference."""


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    """What a report shows of a subject beside its outcomes."""

    golden: Grid | None = None
    """Its weights on the golden example."""
    samples: tuple[Sample, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Column:
    """One subject on one machine: a column of the matrix. Results refer to it by `name`."""

    name: str
    kind: Kind | None = None
    """None if the subject would not load."""
    about: About = field(default_factory=About)
    exhibit: Exhibit = field(default_factory=Exhibit)
    machine: str = ""
    profile: Profile = "standard"
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Statement:
    """A clause as a report states it: a row of the matrix."""

    name: str
    kind: Kind
    level: Level
    sentence: str


@dataclass(frozen=True, kw_only=True)
class Run:
    """All that one run, or several merged runs, found."""

    version: str
    """The causalcheck release that ran."""
    started: str
    """ISO 8601, in UTC."""
    partial: bool = False
    """Whether the run was stopped before its end."""
    subjects: tuple[Column, ...] = ()
    clauses: tuple[Statement, ...] = ()
    results: tuple[Result, ...] = ()
    observations: tuple[Observation, ...] = ()

    @property
    def verdict(self) -> Literal["conforms", "violated", "no verdict"]:
        """A violation wins over all else. To conform, the run must be whole and check every subject."""
        outcomes = {result.outcome for result in self.results}
        if "fail" in outcomes:
            return "violated"
        if self.partial or "error" in outcomes or not self.subjects or self.unchecked:
            return "no verdict"
        return "conforms"

    @property
    def unchecked(self) -> tuple[str, ...]:
        """The subjects on which no clause was run."""
        checked = {result.subject for result in self.results if result.outcome != "unsupported"}
        return tuple(column.name for column in self.subjects if column.name not in checked)
