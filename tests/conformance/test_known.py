import pytest

from causalcheck.known import Known, Lines
from causalcheck.specs.result import Result

SHORT, LONG = "float16, 4×4, 1 head", "bfloat16, 129×129, 1 head"


def result(failures, cases=(SHORT, LONG), message=""):
    outcome = "fail" if failures else "error" if message else "pass"
    return Result(subject="s", clause="c", outcome=outcome, cases=cases, failures=failures, message=message)


def known(*lines):
    return Known("s", "c", lines, "a reason")


@pytest.mark.parametrize(
    "line",
    [f"{SHORT} -> leak [0]", "float16,  4x4, 1 head->leak [0]", SHORT, "float16*", "* -> leak [0]", "*"],
)
def test_a_listed_failure_is_known(line):
    judged = known(line).judge(result({SHORT: "leak [0]"}))
    assert (judged.outcome, judged.message) == ("known", "a reason")


def test_a_known_failure_does_not_hide_one_in_another_case():
    judged = known("float16*").judge(result({SHORT: "leak", LONG: "leak"}))
    assert judged.outcome == "fail"
    assert LONG in judged.message and SHORT not in judged.message


def test_a_known_failure_does_not_hide_another_in_the_same_case():
    assert known(f"{SHORT} -> leak 1 row").judge(result({SHORT: "leak 3 rows"})).outcome == "fail"


@pytest.mark.parametrize("failures", [{}, {LONG: "leak"}])
def test_a_line_whose_case_passes_is_stale(failures):
    judged = known(f"{SHORT} -> leak", *failures).judge(result(failures))
    assert judged.outcome == "fail"
    assert "stale" in judged.message and SHORT in judged.message


def test_a_line_whose_case_did_not_run_is_neither_stale_nor_dropped():
    entry, ran = known(f"{LONG} -> leak", "bfloat16*"), result({}, cases=(SHORT,))
    assert entry.judge(ran).outcome == "pass"
    assert entry.updated(ran) == entry


def test_a_wildcard_or_a_random_case_is_gone_only_with_the_whole_clause():
    lines = ("float16, 4x4, 1 head -> leak", f"{LONG} -> leak", "float64*", f"{LONG}, random case 3")
    assert Lines(lines).gone([SHORT]) == (lines[1],)
    assert Lines(lines).gone([SHORT, LONG]) == ()
    assert Lines(lines).gone([]) == lines


@pytest.mark.parametrize("failures", [{}, {SHORT: "leak"}])
def test_an_error_is_never_known(failures):
    ran = result(failures, cases=tuple(failures), message="crashed")
    assert known("*").judge(ran).outcome == "error"
    assert known().updated(ran).judge(ran).outcome == "error"


def test_updating_keeps_a_wildcard_that_still_matches():
    entry = known("float16*", f"{LONG} -> missing").updated(result({SHORT: "leak", LONG: "leak"}))
    assert entry.cases == ("float16*", f"{LONG} -> leak")
