"""The checks that run in the caller's own process."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from causalcheck.backends.signatures import name_of
from causalcheck.blame import in_words
from causalcheck.engine import Engine
from causalcheck.examination import Examination, Record, gather, now
from causalcheck.gate.out import OutFolder
from causalcheck.gate.settings import listed, scope_from
from causalcheck.loading import as_subject, load, resolve
from causalcheck.messages import Raised, Scope
from causalcheck.reports.text import summarise
from causalcheck.specs.clause import Subject
from causalcheck.specs.errors import CausalcheckError
from causalcheck.specs.result import Observation, Profile, Result, Run
from causalcheck.suites import check_clause_names

if TYPE_CHECKING:
    from causalcheck.backends.models.declare import Options


@dataclass(frozen=True, repr=False)
class Report:
    """What a check found. It is true if it passed, and its text explains each failure."""

    run: Run

    @property
    def passed(self) -> bool:
        """Whether something was checked, and nothing failed or ended in an error."""
        return self.run.verdict == "conforms"

    @property
    def results(self) -> tuple[Result, ...]:
        """One for each subject and required clause."""
        return self.run.results

    @property
    def observations(self) -> tuple[Observation, ...]:
        """One for each subject and observed clause."""
        return self.run.observations

    def write(self, out: str | PathLike[str] = "causalcheck-report") -> None:
        """Writes `report.html`, `results.json` and `junit.xml` into this folder."""
        OutFolder(Path(out)).write(self.run)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return summarise(self.run)

    __repr__ = __str__


def check(
    subject: object,
    *,
    profile: Profile = "standard",
    seed: int = 0,
    fuzz: int = 0,
    require: str | Iterable[str] = (),
    clauses: str | Iterable[str] | None = None,
) -> Report:
    """Checks an attention function, a factory under `@causalcheck.model`, or a backend given by name.

    `fuzz` adds that many random cases. `require` names observed clauses that must hold too. `clauses` runs
    only the clauses that it names. Raises `CausalcheckError` if an argument is wrong, or if the subject will
    not load. Of several named subjects, one that will not load gets an `error`.
    """
    scope = scope_from(profile=profile, seed=seed, fuzz=fuzz, require=listed(require))
    only = None if clauses is None else listed(clauses)
    check_clause_names(only or (), "clauses")
    started = now()
    if not isinstance(subject, str):
        name = name_of(subject)
        return Report(gather([name], _examine(name, as_subject(subject, name), scope, only), started))
    names = resolve(listed(subject))
    records: list[Record] = []
    with _same_search_path():
        for name in names:
            try:
                records += _examine(name, load(name), scope, only)
            except CausalcheckError as error:
                if len(names) == 1:
                    raise
                records += _refused(name, in_words(error), scope)
    return Report(gather(names, records, started))


def assert_causal(
    model: object,
    example: object,
    *,
    profile: Profile = "standard",
    seed: int = 0,
    fuzz: int = 0,
    require: str | Iterable[str] = (),
    **keywords: Unpack["Options"],
) -> Report:
    """Asserts that no output of a layer, model or function depends on a later input.

    `keywords` are those of `@causalcheck.model`, such as `time_axis`. Raises `AssertionError` on a violation,
    and `CausalcheckError` if there is no verdict. The model is left as it was found.
    """
    __tracebackhide__ = True
    from causalcheck.backends.models.declare import as_model

    scope = scope_from(profile=profile, seed=seed, fuzz=fuzz, require=listed(require))
    name, started = name_of(model), now()
    report = Report(
        gather([name], _examine(name, as_model(model, example, **keywords), scope, None), started)
    )
    if report.run.verdict == "violated":
        raise AssertionError(str(report))
    if not report.passed:
        raise CausalcheckError(str(report))
    return report


def _examine(name: str, subject: Subject, scope: Scope, only: tuple[str, ...] | None) -> list[Record]:
    return list(Examination(name, Engine(subject, scope).answer, scope).run(only, extras=only is None))


def _refused(name: str, why: str, scope: Scope) -> Iterator[Record]:
    return Examination(name, lambda request: [Raised(why)], scope).run()


@contextmanager
def _same_search_path() -> Iterator[None]:
    """Takes the folders that loading puts on `sys.path` off it again."""
    before = list(sys.path)
    try:
        yield
    finally:
        sys.path[:] = before
