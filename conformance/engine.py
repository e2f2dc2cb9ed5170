"""The one engine: it runs a suite's clauses over their cases, in the process that holds the subject."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, get_args

import msgspec
import numpy as np

from causalcheck.blame import in_words
from causalcheck.known import RANDOM, Lines
from causalcheck.messages import (
    Check,
    Described,
    Event,
    Failed,
    Found,
    Gone,
    Judged,
    Load,
    Loaded,
    Measured,
    Observe,
    Raised,
    Request,
    Scope,
    Show,
    Shown,
    Started,
    Unsupported,
)
from causalcheck.specs.clause import Clause, Subject
from causalcheck.specs.result import Finding, Profile
from causalcheck.suites import suite_for

MOST_FINDINGS = 3
"""Explaining a finding costs many calls of the subject, and a fourth sort of failure is rarely read."""


class Engine:
    """Answers requests about one loaded subject."""

    def __init__(self, subject: Subject, scope: Scope) -> None:
        self._subject = subject
        self._scope = scope
        self._suite = suite_for(subject.kind)

    def answer(self, request: Request) -> Iterator[Event]:
        """What happens, as it happens. An exception becomes an event too."""
        try:
            # Probes underflow and overflow on purpose, and a project may have told NumPy to raise on that.
            with np.errstate(all="ignore"):
                yield from self._answer(request)
        except Exception as error:
            yield Raised(in_words(error))

    def _answer(self, request: Request) -> Iterator[Event]:
        match request:
            case Load():
                yield Loaded(self._suite.kind, self._suite.statements)
            case Check():
                yield from self._check(request)
            case Observe(name):
                observer = next(each for each in self._suite.observers if each.name == name)
                yield Measured(observer.measure(self._subject, self._scope.seed))
            case Show():
                yield Shown(self._suite.exhibit(self._subject))
        yield Described(self._subject.about)

    def _check(self, request: Check) -> Iterator[Event]:
        clause = next(each for each in self._suite.clauses if each.name == request.clause)
        cases = self._cases(clause, request.case)
        known = Lines(request.known)
        if gone := known.gone(self._labels(clause)):
            yield Gone(gone)
        if not cases:
            yield Unsupported(f"needs {clause.needs}")
            return
        judged = []
        firsts: dict[bool, dict[str, tuple[Any, Finding]]] = {False: {}, True: {}}
        shown: list[tuple[Any, Finding]] = []
        for label, case in cases.items():
            yield Started(label)
            try:
                finding = clause.check(self._subject, case)
            except Exception as error:
                yield Raised(in_words(error))
                continue
            judged.append(case)
            if finding is None:
                continue
            by_kind = firsts[known.cover(label, finding.signature)]
            if finding.kind not in by_kind and len(by_kind) < MOST_FINDINGS:
                by_kind[finding.kind] = case, finding
                shown = list((firsts[False] or firsts[True]).values())
                yield _found(shown)
            yield Failed(finding.signature)
        yield Judged(self._suite.coverage(self._subject, judged) if judged else "")
        for index, (case, finding) in enumerate(shown if request.explain else ()):
            with suppress(Exception):  # The plain finding stands.
                shown[index] = self._suite.explain(self._subject, clause, case, finding)
            yield _found(shown)

    def _cases(self, clause: Clause[Any, Any], only: dict[str, Any] | None) -> dict[str, Any]:
        """The cases by their labels, by which results and baselines know them."""
        if only is not None:
            case = msgspec.convert(only, self._suite.case_type)
            return {case.label: case} if clause.applies(self._subject, case) else {}
        planned = self._suite.plan(self._subject, clause, self._scope.profile, self._scope.seed)
        return {case.label: case for case in planned} | {
            f"{case.label}, {RANDOM} {number}": case
            for number, case in enumerate(self._fuzzed, 1)
            if clause.applies(self._subject, case)
        }

    def _labels(self, clause: Clause[Any, Any]) -> Iterator[str]:
        """Those of each profile's cases. A plan is made only if it is asked for."""
        for profile in get_args(Profile):
            yield from (
                case.label for case in self._suite.plan(self._subject, clause, profile, self._scope.seed)
            )

    @cached_property
    def _fuzzed(self) -> Sequence[Any]:
        return self._suite.fuzz(self._subject, self._scope.fuzz, self._scope.seed) if self._scope.fuzz else ()


def _found(shown: list[tuple[Any, Finding]]) -> Found:
    findings = [replace(each, case=asdict(case), setting=each.setting or case.label) for case, each in shown]
    # Two failures can shrink to one.
    return Found(tuple({(each.seen, each.setting): each for each in findings}.values()))
