"""Hears the result of each item, from this process or from xdist's workers, and writes the files."""

from collections.abc import Generator, Sequence
from io import StringIO
from typing import Any

import pytest

from causalcheck.examination import Record
from causalcheck.gate.run import Gate
from causalcheck.gate.signals import uninterrupted
from causalcheck.plugin import ROOT, is_ours
from causalcheck.plugin.checking import PROPERTY, Checking
from causalcheck.reports.text import printable
from causalcheck.specs.errors import CausalcheckError
from causalcheck.specs.result import Run
from causalcheck.workers.wire import decode


class Reporting:
    """`named` says that the command line named the backends, and `alone` that ours are the only items."""

    def __init__(self, gate: Gate, checking: Checking, named: bool, alone: bool) -> None:
        self._gate = gate
        self._checking = checking
        self._alone = alone
        self._records: list[Record] = []
        self._waiting: set[str] = set()
        self._opened = False
        self._run: Run | None = None
        self._lines: list[str] = []
        if named:
            self._open()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._expect([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        if not self._records:  # A worker that replaces a crashed one collects again.
            self._expect(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["causalcheck"] = self._checking.clauses
        self._checking.stop()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        """Keeps a subject's items on one worker, which then loads it once, if no other test is affected."""
        from xdist.scheduler import LoadScopeScheduling

        return LoadScopeScheduling(config, log) if self._alone and config.option.dist == "load" else None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for name, value in report.user_properties:
            if name == PROPERTY and is_ours(report.nodeid):
                self._records.append(decode(str(value), Record))
                self._waiting.discard(report.nodeid)
        if report.when == "setup" and report.skipped:  # As by a mark that a conftest added.
            self._waiting.discard(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._opened:
            return
        with uninterrupted():
            ahead = self._checking.stop()
            if session.exitstatus == pytest.ExitCode.INTERRUPTED:
                self._records += map(self._gate.judge, ahead)
            cut_short = not self._records and session.exitstatus == pytest.ExitCode.INTERRUPTED
            try:
                self._run, self._lines = self._gate.finish(
                    self._records, partial=bool(self._waiting) or cut_short
                )
            except CausalcheckError as error:
                self._lines = [f"ERROR: {error}"]
        if session.exitstatus == pytest.ExitCode.OK and not self._green(session.config):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> Generator[None]:
        """Comes after pytest's own account of each failure."""
        yield
        if self._run or self._lines:
            terminalreporter.section(ROOT)
        if self._run:
            from rich.console import Console

            from causalcheck.reports.terminal import show

            writer, text = config.get_terminal_writer(), StringIO()
            colours = "standard" if writer.hasmarkup else None
            console = Console(file=text, width=writer.fullwidth, force_terminal=True, color_system=colours)  # type: ignore[arg-type]
            told = config.option.tbstyle != "no" and terminalreporter.stats.get("failed")
            show(self._run, console, findings=not told)
            terminalreporter.write_line(text.getvalue().strip("\n"))
        for line in self._lines:
            terminalreporter.write_line(printable(line))

    def _expect(self, ids: Sequence[str]) -> None:
        self._waiting = set(filter(is_ours, ids))
        if self._waiting:
            try:
                self._open()
            except CausalcheckError as error:
                raise pytest.UsageError(printable(str(error))) from None

    def _open(self) -> None:
        if not self._opened:
            self._gate.open()
            self._opened = True

    def _green(self, config: pytest.Config) -> bool:
        """Whether pytest may exit 0. Skips alone check nothing, unless `-k` left only those of a subject."""
        if self._run is None or self._run.partial:
            return False
        if not self._run.results:
            return bool(config.getoption("lf", False))  # Only the project's own tests had failed.
        # A required observation that every subject skipped has become an error since.
        if any(each.outcome == "error" for each in self._run.results):
            return False
        ran = [result.subject for result in self._run.results]
        whole = [name for name in self._run.unchecked if ran.count(name) == len(self._checking.clauses[name])]
        return not whole and len(self._run.unchecked) < len(self._run.subjects)
