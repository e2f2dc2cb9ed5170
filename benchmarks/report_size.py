"""The size of report.html, and the time to write a run's files, for 20 subjects and for 200.

The runs are made up, to be harder on the page than real ones: no two results share a case label, and the
heatmaps hold noise, which does not compress.

    python -m benchmarks.report_size
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.table import print_table
from causalcheck.reports.files import write_reports
from causalcheck.specs.result import (
    About,
    Column,
    Exhibit,
    Finding,
    Grid,
    Heatmap,
    Observation,
    Reading,
    Result,
    Run,
    Sample,
    Statement,
)

REQUIRED = [f"required-clause-{number}" for number in range(10)]
OBSERVED = [f"observed-clause-{number}" for number in range(4)]
DTYPES = ("float64", "float32", "float16", "bfloat16")
CASES = 200


def crowd(subjects: int, failing: int) -> Run:
    """A run of kernels that each fail the first `failing` of ten clauses, with a 64×64 finding for each."""
    random = np.random.default_rng(0)
    names = [f"kernels/attention_{number}.py:flash" for number in range(subjects)]
    sentence = "Each query sees exactly the keys that the pattern allows: none more, none fewer."
    return Run(
        version="0.1.0",
        started="2027-01-01T00:00:00+00:00",
        subjects=tuple(_column(name, random) for name in names),
        clauses=(
            *(Statement(name=name, kind="kernel", level="required", sentence=sentence) for name in REQUIRED),
            *(Statement(name=name, kind="kernel", level="observed", sentence=sentence) for name in OBSERVED),
        ),
        results=tuple(
            _result(name, clause, clause in REQUIRED[:failing], random)
            for name in names
            for clause in REQUIRED
        ),
        observations=tuple(
            Observation(subject=name, clause=clause, reading=Reading(value=f"way {way}", holds=not way))
            for name in names
            for clause, way in zip(OBSERVED, random.integers(3, size=len(OBSERVED)).tolist(), strict=True)
        ),
    )


def _column(name: str, random: np.random.Generator) -> Column:
    samples = tuple(
        Sample(setting=dtype, values=tuple(random.random(256).tolist()), distance=random.random())
        for dtype in DTYPES
    )
    about = About(summary="A tiled kernel with an online softmax.", versions={"numpy": "2.4.6"})
    exhibit = Exhibit(golden=_grid(random.random((4, 4))), samples=samples)
    return Column(name=name, kind="kernel", about=about, exhibit=exhibit, machine="Linux x86_64")


def _result(subject: str, clause: str, fails: bool, random: np.random.Generator) -> Result:
    lengths = random.choice(4097, size=CASES, replace=False).tolist()
    cases = tuple(f"{DTYPES[n % 4]}, {n}×{n}, 2 heads, head size 64, window {n // 3}" for n in lengths)
    coverage = f"{CASES} cases in {', '.join(DTYPES)}, up to {max(lengths):,} tokens"
    if not fails:
        return Result(subject=subject, clause=clause, outcome="pass", cases=cases, coverage=coverage)
    query, key = random.integers(64, size=2).tolist()
    wrong = np.zeros((64, 64))
    wrong[query, key] = 1
    finding = Finding(
        seen=f"query {query} gives weight {random.random():.4f} to key {key}, which is hidden from it",
        kind="leak",
        query=query,
        key=key,
        likely="off by one at a tile edge of 64",
        setting=cases[0],
        replay=f"causalcheck replay causalcheck-report/failures/{Path(subject).stem}-{clause}.json",
        heatmaps=(
            Heatmap(title="Observed", values=_grid(np.tril(random.random((64, 64)).round(4)))),
            Heatmap(title="Wrong cells", values=_grid(wrong), shows="wrong"),
        ),
    )
    failures = {label: f"leak in {n % 9 + 1} rows" for label, n in zip(cases[::2], lengths, strict=False)}
    return Result(
        subject=subject,
        clause=clause,
        outcome="fail",
        cases=cases,
        coverage=coverage,
        failures=failures,
        findings=(finding,),
    )


def _grid(values: np.ndarray) -> Grid:
    return tuple(map(tuple, values.tolist()))


def _measure(run: Run, times: int, out: Path) -> float:
    start = time.process_time()
    for _ in range(times):
        write_reports(run, out)
    return time.process_time() - start


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        write_reports(crowd(1, 0), out)  # Imports are not part of the comparison.
        for failing in (0, 3, 10):
            small = _measure(crowd(20, failing), 10, out)
            large = _measure(crowd(200, failing), 1, out)
            sizes = [f"{(out / name).stat().st_size / 1e6:.1f}" for name in ("report.html", "results.json")]
            rows.append([str(failing), *sizes, f"{large:.1f}", f"{small:.1f}", f"{large / small:.2f}"])
    header = [
        "Clauses failed",
        "report.html, MB",
        "results.json, MB",
        "200 subjects, CPU s",
        "10 × 20, CPU s",
        "Ratio",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
