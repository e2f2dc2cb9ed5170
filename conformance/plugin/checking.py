"""Collects our items, and has the pool work out their results."""

from collections.abc import Generator
from functools import cached_property

import pytest

from causalcheck.backends import registry
from causalcheck.examination import LOAD, Record, gated
from causalcheck.gate.run import Gate
from causalcheck.plugin import ROOT
from causalcheck.plugin.items import Checks, ClauseItem
from causalcheck.specs.result import Result
from causalcheck.suites import suite_for
from causalcheck.workers.pool import Job, Pool
from causalcheck.workers.wire import encode

PROPERTY = "causalcheck"
"""The name under which records travel in a report's `user_properties`."""


class Checking:
    """`clauses` comes from xdist's controller. Without it, this process is the only one, and works ahead.

    `picked` has the clauses that node ids on the command line name, by subject. `load` stands for all.
    """

    def __init__(
        self, gate: Gate, pool: Pool, clauses: dict[str, list[str]] | None, picked: dict[str, list[str]]
    ) -> None:
        self._gate = gate
        self._pool = pool
        self._given = clauses
        self._picked = picked
        self._selected: dict[str, list[str]] = {}
        self._jobs: dict[str, Job] = {}
        self._outbox: list[Record] = []

    @cached_property
    def clauses(self) -> dict[str, list[str]]:
        """The names of each subject's items. A user's code is imported in a worker, never in pytest."""
        if self._given is not None:
            return self._given
        names, require = self._gate.names, self._gate.settings.scope.require
        asked = {name: self._pool.identify(name) for name in names if not registry.owns(name)}
        kinds = {name: asked[name].result() if name in asked else registry.kind_of(name) for name in names}
        return {
            name: self._narrowed(name, gated(suite_for(kind).statements, require)) if kind else [LOAD]
            for name, kind in kinds.items()
        }

    def stop(self) -> list[Record]:
        """Ends the workers. Returns all that was worked out ahead, whether or not its items have run."""
        self._pool.close()
        return [record for job in self._jobs.values() for record in job.records]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session) and report.passed:
            root = Checks.from_parent(
                collector, name=ROOT, nodeid=ROOT, clauses=self.clauses, result_of=self._result
            )
            report.result.append(root)
        return report

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            if isinstance(item, ClauseItem):
                self._selected.setdefault(item.subject, []).append(item.name)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # Not on the item, from where pytest would copy it into its own JUnit file.
        report.user_properties += [(PROPERTY, encode(record)) for record in self._outbox]
        self._outbox.clear()
        return report

    def _narrowed(self, subject: str, clauses: list[str]) -> list[str]:
        picked = self._picked.get(subject, [LOAD])
        return clauses if LOAD in picked else [clause for clause in clauses if clause in picked]

    def _result(self, item: ClauseItem) -> Result:
        """Waits for the item's result. The last item of a subject also carries its observations."""
        last = self._selected[item.subject][-1] == item.name
        if self._given is not None:
            job = self._pool.submit(item.subject, [item.name], last=last)
        else:
            # Started by our first item, so as not to take the cores from the project's own tests.
            self._jobs = self._jobs or self._pool.submit_all(self._selected)
            job = self._jobs[item.subject]
        job.wait(None if last else item.name)
        records = list(job.records)
        own = [each for each in records if each.result and each.result.clause in (item.name, LOAD)]
        judged = self._gate.judge(own[0] if own else _unsettled(records[-1], item.name))
        self._outbox = [judged, *(each for each in records if last and not each.result)]
        assert judged.result is not None
        return judged.result


def _unsettled(record: Record, clause: str) -> Record:
    """For a subject that was not the same when it was collected as when it was loaded."""
    why = "its import gave one outcome while pytest collected, and another when it ran"
    result = Result(subject=record.column.name, clause=clause, outcome="error", message=why)
    return Record(record.column, record.statements, result)
