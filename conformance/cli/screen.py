"""What the commands put on the terminal. A user's text never passes for markup."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from rich.console import Console

from causalcheck.reports.terminal import show
from causalcheck.reports.text import printable
from causalcheck.specs.result import Run

LONGEST_SILENCE = 60.0
"""In seconds. Some CI services end a job that prints nothing for ten minutes."""

Update = Callable[[float, str], None]
"""Takes the share of the run that is done, and the names of the subjects that are running."""


def say(lines: Iterable[str]) -> None:
    """Prints plain lines."""
    _write("".join(f"{printable(line)}\n" for line in lines))


def show_run(run: Run, lines: Iterable[str]) -> None:
    """Prints the summary, then these lines."""
    console = Console(highlight=False)
    with console.capture() as summary:
        show(run, console)
    _write(summary.get())
    say(lines)


def _write(text: str) -> None:
    """Neither a narrow encoding nor a reader that has left, as `head` does, may change the exit status."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def progress() -> AbstractContextManager[Update]:
    """Shows progress on standard error: a bar on a terminal, and in a log a line now and then."""
    return _bar() if sys.stderr.isatty() else nullcontext(_lines())


def _lines() -> Update:
    last = time.monotonic()

    def update(done: float, running: str) -> None:
        nonlocal last
        if time.monotonic() - last > LONGEST_SILENCE:
            last = time.monotonic()
            with suppress(OSError):
                print(f"causalcheck: {done:.0%} done, checking {running}", file=sys.stderr, flush=True)

    return update


@contextmanager
def _bar() -> Iterator[Update]:
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, running: bar.update(task, completed=done, description=running, refresh=True)
