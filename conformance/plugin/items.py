"""pytest's nodes: a collector for each subject, and an item for each of its clauses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from causalcheck.plugin import ROOT
from causalcheck.reports.text import describe, one_line, printable
from causalcheck.specs.result import Result


class Checks(pytest.Collector):
    """The parent of all our nodes."""

    def __init__(
        self, *, clauses: Mapping[str, Sequence[str]], result_of: Callable[["ClauseItem"], Result], **kw: Any
    ) -> None:
        super().__init__(**kw)
        self.clauses = clauses
        self.result_of = result_of
        self.add_marker(ROOT)

    def collect(self) -> Iterator["SubjectChecks"]:
        for subject in self.clauses:
            yield SubjectChecks.from_parent(self, name=one_line(subject), subject=subject, root=self)


class SubjectChecks(pytest.Collector):
    def __init__(self, *, subject: str, root: Checks, **kw: Any) -> None:
        super().__init__(**kw)
        self.subject = subject
        self.root = root

    def collect(self) -> Iterator["ClauseItem"]:
        for clause in self.root.clauses[self.subject]:
            yield ClauseItem.from_parent(self, name=clause, subject=self.subject, root=self.root)


class ClauseItem(pytest.Item):
    """`fail` and `error` fail, `unsupported` skips and `known` xfails."""

    def __init__(self, *, subject: str, root: Checks, **kw: Any) -> None:
        super().__init__(**kw)
        self.subject = subject
        self.root = root

    def runtest(self) -> None:
        result = self.root.result_of(self)
        if result.outcome == "unsupported":
            # Of pytest's ways to skip, only this one reports the item as the place, and not this line.
            raise pytest.skip.Exception(printable(result.message), _use_item_location=True)
        if result.outcome == "known":
            pytest.xfail(printable(result.message))
        if result.outcome != "pass":
            pytest.fail(describe(result), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.config.rootpath / ROOT, 0, f"{self.name} on {one_line(self.subject)}"
