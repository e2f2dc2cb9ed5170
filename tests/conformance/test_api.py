import json
import sys

import numpy as np
import pytest

import causalcheck
from tests.conformance import small

EXAMPLE = np.random.default_rng(0).normal(size=(2, 8, 3)).astype(np.float32)


def outcomes(report):
    return {result.clause: result.outcome for result in report.results}


def test_a_sound_kernel_passes():
    report = causalcheck.check(small.sound, profile="quick")
    assert report.passed and report
    assert outcomes(report)["visible-set"] == "pass"
    assert outcomes(report)["gradients"] == "unsupported"


def test_a_kernel_that_sees_one_key_ahead_fails_with_query_and_key_named():
    report = causalcheck.check(small.peeks, profile="quick", clauses="visible-set")
    assert not report.passed and not report
    (result,) = report.results
    assert (result.findings[0].query, result.findings[0].key) == (0, 1)
    assert "query 0 sees key 1" in str(report) == repr(report)


def test_a_project_may_have_told_numpy_to_raise_on_underflow():
    with np.errstate(all="raise"):
        assert causalcheck.check("numpy", profile="quick", clauses="matches-reference")


def test_a_check_of_nothing_does_not_pass():
    assert not causalcheck.check(small.takes_nothing, profile="quick").passed
    assert not causalcheck.check(small.sound, clauses=[]).passed


def test_a_backend_is_taken_by_name():
    report = causalcheck.check("faulty:zero-fill", profile="quick", clauses=["golden"])
    assert [(result.subject, result.outcome) for result in report.results] == [("faulty:zero-fill", "fail")]


def test_of_several_subjects_one_that_will_not_load_costs_only_its_own_result(project):
    report = causalcheck.check("small.py:sond,small.py:sound", profile="quick", clauses="golden")
    assert [(each.clause, each.outcome) for each in report.results] == [("load", "error"), ("golden", "pass")]
    with pytest.raises(causalcheck.UsageError, match="Did you mean sound"):
        causalcheck.check("small.py:sond")


def test_a_file_is_loaded_without_changing_the_search_path(project):
    before = list(sys.path)
    assert causalcheck.check("small.py:sound", profile="quick", clauses="golden").passed
    assert sys.path == before


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"profile": "fast"}, "quick, standard or long"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"fuzz": 1.5}, "fuzz must be a whole number"),
        ({"require": ["fil"]}, "Did you mean fill"),
        ({"clauses": ["golde"]}, "Did you mean golden"),
    ],
)
def test_a_wrong_argument_is_refused(keywords, words):
    with pytest.raises(causalcheck.UsageError, match=words):
        causalcheck.check(small.sound, **keywords)


def test_a_seed_may_come_from_numpy():
    report = causalcheck.check(small.sound, seed=np.int64(7), clauses="golden")
    assert report.run.subjects[0].seed == 7


def test_a_check_writes_no_file_until_it_is_asked_to(project):
    report = causalcheck.check(small.peeks, profile="quick", clauses="golden")
    assert not (project.path / "causalcheck-report").exists()
    report.write("out")
    assert json.loads((project.path / "out/results.json").read_text())["results"][0]["outcome"] == "fail"


def test_assert_causal_returns_the_report_of_a_causal_function():
    assert causalcheck.assert_causal(lambda x: np.cumsum(x, axis=1), EXAMPLE).passed


def test_assert_causal_raises_assertion_error_on_a_leak():
    with pytest.raises(AssertionError, match="future-independence"):
        causalcheck.assert_causal(lambda x: np.cumsum(x, 1) - x.mean(1, keepdims=True), EXAMPLE, time_axis=1)


def test_assert_causal_raises_another_error_where_there_is_no_verdict():
    with pytest.raises(causalcheck.CausalcheckError) as caught:
        causalcheck.assert_causal(np.zeros_like, EXAMPLE, time_axis=1)
    assert not isinstance(caught.value, AssertionError)


def test_every_public_name_exists():
    assert all(getattr(causalcheck, name) for name in causalcheck.__all__)
    assert set(causalcheck.__all__) <= set(dir(causalcheck))
    assert not hasattr(causalcheck, "chek")
