"""One run of the gate, from its settings to its files. The CLI and pytest differ only in how they wait."""

from collections.abc import Mapping, Sequence
from contextlib import chdir
from dataclasses import replace
from typing import Any

from causalcheck.examination import Record, gather, now
from causalcheck.gate.baseline import Baseline
from causalcheck.gate.out import OutFolder, check_writable
from causalcheck.gate.settings import Settings, intended_out, read_settings
from causalcheck.loading import resolve
from causalcheck.specs.errors import UsageError
from causalcheck.specs.result import Run
from causalcheck.workers.machine import Share, default_jobs
from causalcheck.workers.pool import Pool


def settle(options: Mapping[str, Any], prefix: str = "--") -> Settings:
    """The settings of a run that is starting. Earlier reports are set aside, even if these are wrong."""
    try:
        settings = read_settings(options, prefix)
    except UsageError:
        OutFolder(intended_out(options)).retire()
        raise
    OutFolder(settings.out).retire()
    return settings


class Gate:
    """Raises `UsageError` if a name or the baseline is wrong. It writes nothing until it is opened."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        with chdir(settings.folder):
            self.names = resolve(settings.backend)
        self.out = OutFolder(settings.out, self.names)
        self._baseline = settings.baseline and Baseline(settings.baseline, updating=settings.update_baseline)
        self._started = now()

    def open(self) -> None:
        """Sets earlier reports aside, and makes sure that this run's files can be written."""
        self.out.retire()
        self.out.prepare()
        if self.settings.baseline and self.settings.update_baseline:
            check_writable(self.settings.baseline.absolute().parent)

    def pool(self, *, one_of: int | None = None) -> Pool:
        """Workers for this run. Under xdist, each of `one_of` processes has a pool, with one worker."""
        settings = self.settings
        jobs = 1 if one_of else min(settings.jobs or default_jobs(), len(self.names))
        known = self._baseline.lines if self._baseline else lambda subject, clause: ()
        return Pool(jobs, Share(settings.folder, settings.timeout, one_of or jobs), settings.scope, known)

    def judge(self, record: Record) -> Record:
        """The record with the baseline applied, and with its replay commands."""
        if record.result is None:
            return record
        result = self._baseline.judge(record.result, record.gone) if self._baseline else record.result
        return replace(record, result=self.out.link(result))

    def finish(self, judged: Sequence[Record], *, partial: bool) -> tuple[Run, list[str]]:
        """Writes every file. Returns the run, and the lines that tell where the files are."""
        run = gather(self.names, judged, self._started, partial=partial)
        self.out.write(run)
        self.out.write_replays(run)
        lines = [self._baseline.update(judged)] if self._baseline and self.settings.update_baseline else []
        return run, [*lines, f"Report: {self.settings.out / 'report.html'}"]
