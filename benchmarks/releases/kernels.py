"""Checks three kernels on the release that had a fault and on the one that mended it."""

import sys
from typing import NamedTuple

from benchmarks.releases.overlay import run_under
from benchmarks.table import print_table
from causalcheck.specs.result import Run


class Release(NamedTuple):
    subject: str
    packages: tuple[str, ...]
    faulty: str
    mended: str


RELEASES = (
    Release("jax_window", ("jax", "jaxlib"), "0.8.1", "0.8.2"),
    Release("onnxruntime_window", ("onnxruntime",), "1.23.2", "1.24.1"),
    Release("onnx_reference_heads", ("onnx",), "1.19.0", "1.19.1"),
)


def main() -> int:
    """Returns 0 if every faulty release fails and every mended one passes."""
    rows, right = [], True
    for release in RELEASES:
        for version, expected in ((release.faulty, "violated"), (release.mended, "conforms")):
            pins = [f"{package}=={version}" for package in release.packages]
            run = run_under(pins, f"benchmarks.releases.subjects:{release.subject}")
            right &= run.verdict == expected
            rows.append(
                [f"`{release.subject}`", f"{release.packages[0]} {version}", run.verdict, _first_finding(run)]
            )
    print_table(["Subject", "Release", "Verdict", "First finding"], rows)
    return 0 if right else 1


def _first_finding(run: Run) -> str:
    for result in run.results:
        for finding in result.findings:
            return f"`{result.clause}`: {finding.seen}" + (
                f". Likely: {finding.likely}" if finding.likely else ""
            )
    return next((result.message for result in run.results if result.outcome == "error"), "")


if __name__ == "__main__":
    sys.exit(main())
