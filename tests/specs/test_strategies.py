import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, seed, settings

import causalcheck
from causalcheck import strategies
from causalcheck.backends import registry
from causalcheck.specs.kernels.declaration import Declaration
from causalcheck.specs.strategies import sample
from tests.subjects.correct import CORRECT
from tests.subjects.faults.fault import ahead, masked

QUICK = settings(max_examples=30, deadline=None, database=None)


@seed(0)
@QUICK
@given(strategies.cases(features=["window"], dtypes=["float16"], head_dims=[16], len_multiple=8, max_len=64))
def test_cases_keep_within_the_limits_that_are_given(case):
    assert set(case.features) <= {"window"}
    assert (case.dtype, case.head_dim) == ("float16", 16)
    assert {case.q_len, case.kv_len} <= set(range(8, 65, 8))


@seed(0)
@QUICK
@given(strategies.cases(framework="numpy", dtypes=["float64"], max_len=40))
def test_the_public_reference_agrees_with_the_numpy_backend(case):
    arrays = strategies.random_inputs(case)
    np.testing.assert_allclose(
        registry.load("numpy").forward(case, arrays),
        strategies.reference(case, arrays, "bottom_right"),
        atol=1e-9,
    )


def test_an_unknown_feature_gets_the_nearest_name():
    with pytest.raises(causalcheck.UsageError, match="Did you mean window"):
        strategies.cases(features=["windows"])


def test_a_seed_gives_the_same_cases_in_a_process_that_has_imported_less(tmp_path):
    program = (
        "from causalcheck.specs.kernels.declaration import Declaration\n"
        "from causalcheck.specs.strategies import sample\n"
        "print(sample(Declaration(framework='numpy', gqa=True), 20, 3))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    cases = sample(Declaration(framework="numpy", gqa=True), 20, 3)
    assert len(cases) == 20
    assert printed == f"{cases}\n"
    assert cases != sample(Declaration(framework="numpy", gqa=True), 20, 4)
    assert not list(tmp_path.iterdir())


def test_fuzzing_finds_a_fault_that_lies_between_the_planned_cases():
    kernel = masked("visible-set", ahead(lambda c: 200 < c.call.size < 256)).function
    options = {"profile": "quick", "clauses": "visible-set"}
    assert causalcheck.check(kernel, **options).passed
    assert causalcheck.check(kernel, fuzz=60, **options).run.verdict == "violated"


@pytest.mark.parametrize("name", ["every-feature", "prefix-lm", "sigmoid"])
def test_fuzzing_raises_no_false_alarm(name):
    report = causalcheck.check(CORRECT[name], profile="quick", fuzz=20)
    assert report.passed, report
