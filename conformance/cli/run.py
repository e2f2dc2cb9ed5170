"""`causalcheck run`."""

from argparse import Namespace
from concurrent.futures import wait
from contextlib import suppress
from importlib import import_module

from causalcheck.cli import EXIT_STATUS
from causalcheck.gate.run import Gate, settle
from causalcheck.gate.signals import interruptible, uninterrupted
from causalcheck.workers.pool import Job

REFRESH = 0.1
"""In seconds, between two updates of the progress bar."""


def run_command(options: Namespace) -> int:
    with interruptible():
        gate = Gate(settle(vars(options)))
        gate.open()
        jobs: list[Job] = []
        partial, pool = True, gate.pool()
        try:
            with suppress(KeyboardInterrupt):
                jobs += pool.submit_all(dict.fromkeys(gate.names)).values()
                _wait(jobs)
                partial = False
        finally:
            with uninterrupted():
                pool.close()
                records = [gate.judge(record) for job in jobs for record in job.records]
                run, lines = gate.finish(records, partial=partial)
    from causalcheck.cli.screen import show_run

    show_run(run, lines)
    return EXIT_STATUS[run.verdict]


def _wait(jobs: list[Job]) -> None:
    # While the workers import their libraries, we import ours.
    from causalcheck.cli.screen import progress
    from causalcheck.reports.text import one_line

    import_module("causalcheck.reports.html")

    with progress() as update:
        while wait([job.future for job in jobs], REFRESH).not_done:
            running = [one_line(job.name) for job in jobs if job.future.running()]
            update(sum(map(_share_done, jobs)) / len(jobs), ", ".join(running))
    for job in jobs:
        job.wait()


def _share_done(job: Job) -> float:
    if job.future.done():
        return 1
    # A record for each clause, and one for the exhibit.
    return len(job.records) / (len(job.records[0].statements) + 1) if job.records else 0
