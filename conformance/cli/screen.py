"""What the commands put on the terminal. A user's text never passes for markup."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console

from causalcheck.reports.terminal import show
from causalcheck.reports.text import printable
from causalcheck.specs.result import Run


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


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[float, str], None]]:
    """A bar on standard error, and the function that says how much is done and what is running."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as progress:
        task = progress.add_task("", total=total)
        yield lambda done, running: progress.update(task, completed=done, description=running, refresh=True)
