"""Checks models on the release that had a fault and, where there is one, on the release that mended it."""

import os
import sys
from typing import NamedTuple

from benchmarks.releases.overlay import run_under
from benchmarks.table import print_table

KERAS = "benchmarks.releases.keras_subject:attention_with_dropout"
OLD_HUB = ("huggingface_hub==1.33.0", "httpx==0.28.1", "httpcore==1.0.9")
CURRENT = ("transformers==5.27.1",)


class Row(NamedTuple):
    subject: str
    pins: tuple[str, ...]
    """The release under test, then what it needs."""
    clause: str
    expected: str


ROWS = (
    Row(KERAS, ("keras-nightly==3.15.0.dev2026060405",), "future-independence", "fail"),
    Row(KERAS, ("keras==3.15.0",), "future-independence", "pass"),
    Row(
        "hf-tiny:zamba2",
        ("transformers==5.13.0", "tokenizers==0.22.1", *OLD_HUB),
        "future-independence",
        "fail",
    ),
    Row("hf-tiny:zamba2", ("transformers==5.17.0", *OLD_HUB), "future-independence", "pass"),
    # Zamba2 has a fault in its cache too, which this setting avoids.
    Row("hf-tiny:zamba2+time_step_min=1e-30", ("transformers==5.17.0", *OLD_HUB), "cache-consistent", "pass"),
    Row("hf-tiny:prophetnet", CURRENT, "future-independence", "fail"),
    Row("hf-tiny:big_bird+block_size=64", CURRENT, "future-independence", "fail"),
    Row("hf-tiny:mamba", CURRENT, "cache-consistent", "fail"),
    Row("hf-tiny:falcon_mamba", CURRENT, "cache-consistent", "fail"),
)


def main() -> int:
    """Returns 0 if each clause fails on the faulty release and passes on the mended one."""
    os.environ["KERAS_BACKEND"] = "torch"  # The Keras fault is in that backend.
    table, right = [], True
    for row in ROWS:
        run = run_under(row.pins, row.subject)
        result = next(result for result in run.results if result.clause in (row.clause, "load"))
        right &= result.outcome == row.expected
        module = next((f"`{each.module}`" for each in result.findings if each.module), "")
        subject = f"`{row.subject.removeprefix('benchmarks.releases.')}`"
        table.append(
            [subject, row.pins[0].replace("==", " "), f"`{row.clause}`", result.outcome, run.verdict, module]
        )
    print_table(["Subject", "Release", "Clause", "Outcome", "Verdict", "Module named"], table)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
