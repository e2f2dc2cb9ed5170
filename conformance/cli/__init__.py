"""The `causalcheck` command. A subcommand's imports wait until it is chosen."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import causalcheck
from causalcheck.options import OPTIONS
from causalcheck.specs.errors import CausalcheckError

EXIT_STATUS = {"conforms": 0, "violated": 1, "no verdict": 2}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    options = _parser().parse_args(arguments)
    module = import_module(f"{__name__}.{'run' if options.command == 'run' else 'commands'}")
    try:
        return getattr(module, f"{options.command}_command")(options)
    except CausalcheckError as error:
        from causalcheck.reports.text import printable

        print(f"causalcheck: {printable(str(error))}", file=sys.stderr)
    except KeyboardInterrupt:
        print("causalcheck: stopped, with no verdict.", file=sys.stderr)
    except Exception:  # A fault of ours. Python's own status for it, 1, would mean a violation.
        sys.excepthook(*sys.exc_info())
    return EXIT_STATUS["no verdict"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="causalcheck",
        description="Can any position see its future, or fail to see its past?",
        epilog="Exit status: 0 conforms, 1 a required clause is violated, 2 no verdict.",
    )
    parser.add_argument("--version", action="version", version=f"causalcheck {causalcheck.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, epilog=parser.epilog)

    run = command("run", "check kernels and models, and write the reports")
    for name, keywords in OPTIONS.items():
        run.add_argument(f"--{name}", **keywords)
    command("list", "list the built-in backends, and say which can run here")
    command("spec", "print the clauses and the golden example, as Markdown")
    replay = command("replay", "run the case of one failure again")
    replay.add_argument("file", type=Path, metavar="FILE", help="a file in a report's failures folder")
    replay.add_argument("--backend", metavar="NAME", help="run the case on this subject instead")
    replay.add_argument("--timeout", **OPTIONS["timeout"])
    report = command("report", "merge results files, and write the reports")
    report.add_argument("files", type=Path, nargs="+", metavar="RESULTS.json")
    report.add_argument("--out", **OPTIONS["out"])
    return parser
