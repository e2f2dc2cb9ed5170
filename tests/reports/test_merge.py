from dataclasses import replace
from itertools import permutations

import pytest

from causalcheck.reports.merge import merge
from causalcheck.specs.result import About, Observation, Reading
from tests.reports.runs import failure, mixed, result, run_of


def outcomes(run):
    return {(result.subject, result.clause): result.outcome for result in run.results}


def test_a_run_merged_alone_or_with_itself_is_unchanged():
    assert merge([mixed()]) == merge([mixed(), mixed()]) == mixed()


def test_shards_of_one_subject_join_into_one_column():
    first = run_of(result(clause="golden"), about=About(notes=("one",)))
    second = run_of(result(clause="gradients"), about=About(notes=("one", "two")))
    merged = merge([first, second])
    assert [(column.name, column.about.notes) for column in merged.subjects] == [("torch", ("one", "two"))]
    assert outcomes(merged) == {("torch", "golden"): "pass", ("torch", "gradients"): "pass"}


@pytest.mark.parametrize(
    ("one", "other", "names"),
    [
        ({"machine": "Linux"}, {"machine": "macOS"}, ["torch · Linux", "torch · macOS"]),
        (
            {"about": About(versions={"numpy": "2", "torch": "2.12"})},
            {"about": About(versions={"numpy": "2", "torch": "2.13"})},
            ["torch · torch 2.12", "torch · torch 2.13"],
        ),
        ({}, {"about": About(device="H100")}, ["torch · cpu", "torch · H100"]),
        ({}, {"seed": 1}, ["torch · seed 0", "torch · seed 1"]),
        ({}, {"profile": "long"}, ["torch · standard", "torch · long"]),
    ],
)
def test_one_backend_in_two_settings_is_two_columns_named_for_what_differs(one, other, names):
    seen = Observation(subject="torch", clause="fill", reading=Reading(value="−∞", holds=True))
    merged = merge([run_of(result(), **one), replace(run_of(failure(), **other), observations=(seen,))])
    assert [column.name for column in merged.subjects] == names
    assert outcomes(merged) == {(names[0], "golden"): "pass", (names[1], "golden"): "fail"}
    assert merged.observations[0].subject == names[1]


def test_a_failure_is_kept_whatever_it_is_merged_with_and_in_any_order():
    shards = [
        run_of(failure()),
        run_of(result(cases=("8×8",))),
        run_of(result(outcome="error", message="crashed")),
        run_of(result(outcome="unsupported", message="needs grad")),
    ]
    for order in permutations(shards):
        (joined,) = merge(order).results
        assert (joined.outcome, joined.message, joined.cases) == ("fail", "crashed", ("4×4", "8×8"))
        assert (joined.failures, joined.findings) == (failure().failures, failure().findings)


def test_different_findings_under_one_clause_are_all_kept():
    merged = merge([run_of(failure(seen="one")), run_of(failure(seen="two")), run_of(failure(seen="one"))])
    assert [finding.seen for finding in merged.results[0].findings] == ["one", "two"]


def test_a_shard_that_would_not_load_is_not_hidden_by_one_that_passed():
    unloaded = run_of(result(clause="load", outcome="error"), kind=None)
    merged = merge([unloaded, run_of(result())])
    assert (merged.verdict, merged.subjects[0].kind) == ("no verdict", "kernel")


def test_one_partial_shard_makes_the_merged_run_partial():
    assert merge([run_of(result()), run_of(partial=True)]).verdict == "no verdict"


def test_merging_in_stages_gives_what_merging_at_once_does():
    linux, mac = run_of(result(), machine="Linux"), run_of(result(), machine="macOS")
    late = run_of(failure(clause="gradients"), machine="Linux")
    assert merge([merge([linux, mac]), late]) == merge([linux, mac, late])
