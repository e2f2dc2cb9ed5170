"""Clauses, and the suite that holds all that is asked of one kind of subject."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Protocol, TypeVar

from causalcheck.specs.result import About, Exhibit, Finding, Kind, Level, Profile, Reading, Statement


class Subject(Protocol):
    """A kernel or a model."""

    @property
    def kind(self) -> Kind: ...

    @property
    def about(self) -> About: ...


class AnyCase(Protocol):
    """A frozen dataclass of JSON values, from which alone every input is rebuilt."""

    @property
    def label(self) -> str:
        """The case in words, without its seed. No two cases of a plan share one."""


S = TypeVar("S", bound=Subject)
C = TypeVar("C", bound=AnyCase)


@dataclass(frozen=True)
class Clause(Generic[S, C]):
    """One sentence that every subject must meet, in every case to which it applies."""

    level: ClassVar[Level] = "required"
    name: str
    sentence: str
    applies: Callable[[S, C], bool]
    check: Callable[[S, C], Finding | None]
    needs: str
    """What a subject lacks if the clause applies to none of its cases, worded to follow "needs"."""


@dataclass(frozen=True)
class Observer(Generic[S]):
    """A sentence that is measured and compared, and that fails the gate only on `--require`."""

    level: ClassVar[Level] = "observed"
    name: str
    sentence: str
    measure: Callable[[S, int], Reading]
    """Takes the subject and the seed."""


def clause(
    name: str,
    *,
    applies: Callable[[S, C], bool] = lambda subject, case: True,
    needs: str = "a supported case",
) -> Callable[[Callable[[S, C], Finding | None]], Clause[S, C]]:
    """Makes a clause of a check. The first paragraph of its docstring is the clause's sentence."""
    return lambda check: Clause(name, _sentence(check), applies, check, needs)


def observer(name: str) -> Callable[[Callable[[S, int], Reading]], Observer[S]]:
    """Makes an observed clause of a measurement. The first paragraph of its docstring is the sentence."""
    return lambda measure: Observer(name, _sentence(measure), measure)


def _sentence(function: object) -> str:
    return " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())


@dataclass(frozen=True, kw_only=True)
class Suite(Generic[S, C]):
    """All that the engine needs to know of one kind of subject."""

    kind: Kind
    case_type: type[C]
    clauses: Sequence[Clause[S, C]]
    observers: Sequence[Observer[S]]
    plan: Callable[[S, Clause[S, C], Profile, int], Sequence[C]]
    """The cases for one clause under a profile and a seed, short before long. The clause applies to each."""
    fuzz: Callable[[S, int, int], Sequence[C]]
    """Given a count and a seed, that many random cases, to which a clause may or may not apply."""
    explain: Callable[[S, Clause[S, C], C, Finding], tuple[C, Finding]]
    """Shrinks, locates and draws a finding. It may call the subject, and never changes a verdict."""
    coverage: Callable[[S, Sequence[C]], str]
    """Sums up the cases that ran."""
    exhibit: Callable[[S], Exhibit]

    @property
    def statements(self) -> tuple[Statement, ...]:
        """Every clause, required before observed."""
        entries: list[Clause[S, C] | Observer[S]] = [*self.clauses, *self.observers]
        return tuple(
            Statement(name=entry.name, kind=self.kind, level=entry.level, sentence=entry.sentence)
            for entry in entries
        )
