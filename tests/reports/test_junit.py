from xml.etree import ElementTree

import pytest

from causalcheck.reports.junit import to_junit
from tests.reports.runs import AWKWARD_SHOWN, awkward, mixed, result, run_of


def parsed(run):
    return ElementTree.fromstring(to_junit(run).encode())


def totals(element):
    return [int(element.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def test_each_result_is_a_test_case_and_only_a_pass_looks_like_one():
    run = mixed()
    cases = {(case.get("classname"), case.get("name")): case for case in parsed(run).iter("testcase")}
    marks = {
        (each.outcome, *(child.tag for child in cases[each.subject, each.clause])) for each in run.results
    }
    assert marks == {
        ("pass",),
        ("fail", "failure"),
        ("error", "error"),
        ("known", "skipped"),
        ("unsupported", "skipped"),
    }


def test_totals_are_given_for_the_run_and_for_each_subject():
    root = parsed(mixed())
    assert totals(root) == [15, 2, 2, 2]
    assert totals(root.find("testsuite[@name='attn.py:flash']")) == [4, 1, 1, 1]


def test_a_failure_carries_its_finding_and_its_replay_command():
    failure = parsed(mixed()).find(".//failure")
    assert failure.get("message").startswith("query 1023 sees key 1024")
    assert "causalcheck replay causalcheck-report/failures/flash-visible-set.json" in failure.text


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (run_of(result(), partial=True), "partial"),
        (run_of(), "Nothing was checked."),
        (run_of(result(), result("jax", outcome="unsupported")), "Nothing was checked on jax."),
    ],
)
def test_a_run_with_no_verdict_is_never_green(run, reason):
    root = parsed(run)
    assert root.get("errors") == "1"
    assert reason in root.find(".//error").get("message")


def test_a_run_that_conforms_is_green():
    assert totals(parsed(run_of(result()))) == [1, 0, 0, 0]


def test_markup_and_control_characters_stay_text():
    case = parsed(awkward()).find(".//testcase")
    assert case.get("classname") == case.get("name") == case[0].get("message") == AWKWARD_SHOWN
    assert AWKWARD_SHOWN in case[0].text
