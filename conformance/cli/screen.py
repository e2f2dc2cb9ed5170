"""What the commands put on the terminal. A user's text never passes for markup."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console

from causalcheck.reports.terminal import show
from causalcheck.reports.text import printable
from causalcheck.specs.result import Run


def say(lines: Iterable[str]) -> None:
    """Prints plain lines, in whatever encoding the output has."""
    console = Console()
    for line in lines:
        console.out(
            printable(line).encode(console.encoding, "backslashreplace").decode(console.encoding),
            highlight=False,
        )


def show_run(run: Run, lines: Iterable[str]) -> None:
    """Prints the summary, then these lines."""
    show(run, Console(highlight=False))
    say(lines)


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
