"""`causalcheck list`, `spec`, `replay` and `report`."""

from argparse import Namespace
from contextlib import chdir, closing
from pathlib import Path
from threading import Event

from causalcheck.backends import registry
from causalcheck.cli import EXIT_STATUS
from causalcheck.cli.screen import say, show_run
from causalcheck.examination import Examination
from causalcheck.gate.out import OutFolder
from causalcheck.gate.replay import read_replay
from causalcheck.gate.settings import read_settings
from causalcheck.gate.signals import interruptible
from causalcheck.loading import resolve
from causalcheck.messages import Scope
from causalcheck.reports.files import read_results
from causalcheck.reports.merge import merge
from causalcheck.reports.text import describe
from causalcheck.specs.errors import UsageError
from causalcheck.suites import all_statements
from causalcheck.workers.isolation import Isolated
from causalcheck.workers.machine import Share

_OTHER_NAMES = {
    "all": "every built-in kernel that can run here",
    "FILE.py:NAME": "your own attention function or model factory; also MODULE:NAME",
    "hf:NAME": "a transformers checkpoint, by name or folder",
    "hf-tiny:ARCH": "a small random model of a transformers architecture; hf-tiny:all sweeps them",
    "faulty:all": "every broken kernel above",
}


def list_command(options: Namespace) -> int:
    from causalcheck.backends.faulty import catalogue

    entries = [(entry, entry.why_not()) for entry in registry.builtins()]
    sections = {
        "Kernels that can run here": {entry.name: entry.summary for entry, why in entries if not why},
        "Kernels that cannot run here": {entry.name: why for entry, why in entries if why},
        "Kernels that are broken on purpose": catalogue(),
        "Other names": _OTHER_NAMES,
    }
    lines = []
    for title, rows in sections.items():
        if rows:
            width = max(map(len, rows))
            lines += ["", title, *(f"  {name:<{width}}  {words}" for name, words in rows.items())]
    say(lines[1:])
    return 0


def spec_command(options: Namespace) -> int:
    from causalcheck.reports.spec import markdown

    say([markdown(all_statements()).rstrip()])
    return 0


def replay_command(options: Namespace) -> int:
    replay = read_replay(options.file)
    settings = read_settings({"timeout": options.timeout})
    name = options.backend or replay.subject
    folder = settings.folder if name in settings.backend and not options.backend else Path.cwd()
    with chdir(folder):
        if resolve([name]) != [name]:
            raise UsageError(f"A case is replayed on one subject, and {name} stands for several.")
    scope = Scope(seed=replay.case.get("seed", 0), require=(replay.clause,))
    with interruptible(), closing(Isolated(Share(folder, settings.timeout), Event())) as engine:
        result = Examination(name, engine.ask, scope).replay(replay.kind, replay.clause, replay.case)
    if result.outcome == "pass":
        say([f"PASS {result.clause}: this case does not fail on {name}", f"  case     {result.cases[0]}"])
        return EXIT_STATUS["conforms"]
    say([describe(result)])
    return EXIT_STATUS["violated" if result.outcome == "fail" else "no verdict"]


def report_command(options: Namespace) -> int:
    out = read_settings({"out": options.out}).out
    run = merge([read_results(file / "results.json" if file.is_dir() else file) for file in options.files])
    OutFolder(out).write(run)
    show_run(run, [f"Report: {out / 'report.html'}"])
    return EXIT_STATUS[run.verdict]
