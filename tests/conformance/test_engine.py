from dataclasses import replace
from itertools import count

import pytest

import causalcheck
from causalcheck.specs.clause import Clause, Observer
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.kernels import suite
from causalcheck.specs.result import Finding, Reading
from tests.conformance import small

CASES = [causalcheck.Case(q_len=length, kv_len=length, head_dim=8) for length in range(1, 8)]


@pytest.fixture
def spec(monkeypatch):
    """Puts a suite of one clause, over seven cases, in place of the kernels' own."""

    def install(check, **changes):
        clause = Clause("golden", "A sentence.", lambda kernel, case: case.q_len < 9, check, "luck")
        parts = {
            "clauses": [clause],
            "observers": [],
            "plan": lambda *_: CASES,
            "explain": lambda kernel, clause, case, finding: (case, finding),
        }
        monkeypatch.setattr(suite, "SUITE", replace(suite.SUITE, **parts | changes))

    return install


def fail(*_):
    raise ZeroDivisionError("ours")


def leak(kernel, case):
    return Finding(seen="a leak", kind="leak")


def only_result(**keywords):
    (result,) = causalcheck.check(small.sound, **keywords).results
    return result


def test_every_failing_case_is_recorded_and_three_kinds_are_explained(spec):
    explained = []

    def explain(kernel, clause, case, finding):
        explained.append(case.q_len)
        return CASES[0], replace(finding, likely="a reason")

    def check(kernel, case):
        return Finding(seen=f"at {case.q_len}", kind=f"kind{case.q_len // 2}", extent="here")

    spec(check, explain=explain)
    result = only_result()
    assert list(result.failures) == [case.label for case in CASES]
    assert result.failures[CASES[6].label] == "kind3 here"
    assert explained == [1, 2, 4]
    assert [(each.likely, each.setting, each.case["q_len"]) for each in result.findings] == [
        ("a reason", CASES[0].label, 1)
    ] * 3


def test_an_exception_while_explaining_leaves_the_plain_finding(spec):
    spec(leak, explain=fail)
    result = only_result()
    assert (result.outcome, result.findings[0].seen, result.message) == ("fail", "a leak", "")


def test_an_error_names_its_case_and_hides_no_failure(spec):
    def check(kernel, case):
        if case.q_len == 2:
            raise SubjectError("raised at two")
        return leak(kernel, case) if case.q_len == 5 else None

    spec(check)
    result = only_result()
    assert (result.outcome, list(result.failures)) == ("fail", [CASES[4].label])
    assert result.message.startswith(f"raised at two\nin case {CASES[1].label}\nIf it is not meant to")
    assert CASES[1].label not in result.cases


def test_a_fault_in_the_harness_is_an_error_that_says_so(spec):
    spec(fail)
    result = only_result()
    assert result.outcome == "error"
    assert "causalcheck itself failed" in result.message and "7 of 7 cases" in result.message


def test_an_empty_plan_is_unsupported(spec):
    spec(leak, plan=lambda *_: [])
    assert (only_result().outcome, only_result().message) == ("unsupported", "needs luck")


def test_random_cases_run_if_they_apply_even_under_a_planned_label(spec):
    drawn = [replace(CASES[0], seed=5), causalcheck.Case(q_len=9, kv_len=9)]
    spec(lambda kernel, case: leak(kernel, case) if case.seed else None, fuzz=lambda *_: drawn)
    assert only_result().outcome == "pass"
    result = only_result(fuzz=2)
    assert (len(result.cases), list(result.failures)) == (8, [f"{CASES[0].label}, random case 1"])


@pytest.mark.parametrize(("holds", "outcome"), [(True, "pass"), (False, "fail"), (None, "error")])
def test_an_observation_becomes_a_result_only_if_it_is_required(spec, holds, outcome):
    calls = count()
    observer = Observer("fill", "Observed.", lambda *_: Reading(value=f"call {next(calls)}", holds=holds))
    spec(lambda *_: None, observers=[observer])
    report = causalcheck.check(small.sound)
    assert report.passed and len(report.results) == 1
    assert report.observations[0].reading.value == "call 0"
    report = causalcheck.check(small.sound, require="fill")
    assert report.results[1].outcome == outcome
    assert [each.reading.value for each in report.observations] == ["call 1"]


def test_an_observer_or_exhibit_that_raises_changes_no_verdict(spec):
    spec(lambda *_: None, observers=[Observer("fill", "Observed.", fail)], exhibit=fail)
    report = causalcheck.check(small.sound)
    assert report.passed
    assert report.observations[0].reading.holds is None
    assert causalcheck.check(small.sound, require="fill").results[1].outcome == "error"


def test_fuzz_adds_cases_to_the_real_plan():
    planned, fuzzed = (only_result(profile="quick", clauses="visible-set", fuzz=count) for count in (0, 5))
    assert set(planned.cases) < set(fuzzed.cases)
    assert fuzzed.outcome == "pass"


def test_an_exception_is_placed_in_the_users_file():
    (result,) = causalcheck.check(small.raises, clauses="golden").results
    assert result.message.startswith("raised RuntimeError: no such luck (small.py, line ")


def test_a_required_observation_must_be_measured_on_some_subject():
    def outcomes(names):
        report = causalcheck.check(names, profile="quick", require="empty-rows", clauses="empty-rows")
        return [(result.outcome, "No declared feature" in result.message) for result in report.results]

    assert outcomes(f"{small.__file__}:sound") == [("error", True)]
    assert outcomes(f"{small.__file__}:sound,numpy") == [("unsupported", True), ("pass", False)]
