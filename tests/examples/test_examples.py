import subprocess
import sys
from pathlib import Path

import pytest

import causalcheck
from causalcheck.reports.files import read_results

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "clause"),
    [
        ("varlen.py:packed", "gradients"),
        ("paged_cache.py:paged", "cache-consistent"),
        ("prefix_lm.py:prefix_lm", "visible-set"),
        ("linear_attention.py:kernel", "future-independence"),
        ("linear_attention.py:layer", "uses-past"),
    ],
)
def test_an_example_conforms(name, clause):
    report = causalcheck.check(str(EXAMPLES / name), profile="quick")
    assert report.passed, report
    assert {result.clause: result.outcome for result in report.results}[clause] == "pass"


def test_the_prefix_lm_fails_without_its_pattern():
    from examples.prefix_lm import prefix_lm

    causal = causalcheck.attention(framework="torch")(prefix_lm)
    assert not causalcheck.check(causal, profile="quick", clauses="future-weight-zero").passed


def test_the_triton_kernel_misses_a_key_at_a_tile_edge_until_it_is_mended(tmp_path):
    pytest.importorskip("triton")
    # A process of its own, since the example switches Triton to its interpreter.
    names = [f"{EXAMPLES / 'triton_attention.py'}:{name}" for name in ("faulty", "mended")]
    options = ["--backend", ",".join(names), "--profile", "quick", "--jobs", "1", "--out", tmp_path]
    assert subprocess.run([sys.executable, "-m", "causalcheck", "run", *options]).returncode == 1
    results = read_results(tmp_path / "results.json").results
    faulty, mended = (
        {result.clause: result for result in results if result.subject == name} for name in names
    )
    finding = faulty["visible-set"].findings[0]
    assert (finding.kind, finding.query, finding.key) == ("missing", 64, 64)
    assert {result.outcome for result in mended.values()} == {"pass", "unsupported"}
