"""Prints the tables of docs/backends.md from the `results.json` of a run over several kernels."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.table import print_table
from causalcheck.reports.files import read_results
from causalcheck.reports.matrix import Record, records
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.result import Run

# This clause runs on every case of a plan.
WIDEST = "future-weight-zero"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="as written by `causalcheck run --backend all`")
    print_matrix(read_results(parser.parse_args(arguments).results))


def print_matrix(run: Run) -> None:
    """What the run was made with, then each kernel's outcomes, observations and distances."""
    kernels = records(run)
    print(_setting(run), end="\n\n")
    print_table(["Backend", "Cases", "Pass", "Fail or error", "Unsupported"], map(_outcomes, kernels))
    print()
    observed = [clause.name for clause in run.clauses if clause.level == "observed"]
    print_table(
        ["Backend", *(f"`{name}`" for name in observed)],
        ([f"`{each.name}`", *(_reading(each, name) for name in observed)] for each in kernels),
    )
    print()
    print_table(
        ["Backend", *DTYPES],
        ([f"`{each.name}`", *(_distance(each, dtype) for dtype in DTYPES)] for each in kernels),
    )


def _setting(run: Run) -> str:
    plans = {f"`{each.profile}` with seed {each.seed}, on {each.machine}" for each in run.subjects}
    devices = {each.about.device for each in run.subjects}
    versions = {f"{name} {version}" for each in run.subjects for name, version in each.about.versions.items()}
    parts = (", ".join(sorted(part)) for part in (plans, devices, versions))
    return "Profile {} ({}), with {}.".format(*parts) + " The run was cut short." * run.partial


def _outcomes(kernel: Record) -> list[object]:
    results = kernel.results.values()
    problems = (
        f"`{result.clause}`: **{result.outcome}**"
        + (f" in {len(result.failures)} of {len(result.cases)} cases" if result.failures else "")
        for result in results
        if result.outcome not in ("pass", "unsupported")
    )
    return [
        f"`{kernel.name}`",
        sum(len(result.cases) for result in results if result.clause == WIDEST),
        sum(result.outcome == "pass" for result in results),
        "; ".join(problems),
        ", ".join(f"`{result.clause}`" for result in results if result.outcome == "unsupported"),
    ]


def _reading(kernel: Record, clause: str) -> str:
    return kernel.readings[clause].value if clause in kernel.readings else ""


def _distance(kernel: Record, dtype: str) -> str:
    samples = (each for each in kernel.column.exhibit.samples if each.setting.startswith(f"{dtype},"))
    return next((f"{sample.distance:.0e}".replace("e-0", "e-") for sample in samples), "")


if __name__ == "__main__":
    main()
