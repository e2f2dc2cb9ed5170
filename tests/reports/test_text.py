import pytest

from causalcheck.reports.text import describe, headline, one_line, printable, summarise
from tests.reports.runs import AWKWARD, AWKWARD_SHOWN, failure, mixed, result, run_of


def test_a_failure_says_what_was_seen_then_the_cause_the_case_and_how_to_replay_it():
    leak = next(each for each in mixed().results if each.outcome == "fail")
    assert describe(leak).splitlines() == [
        "FAIL visible-set: query 1023 sees key 1024, which is in its future (1 of 1,025 rows is wrong)",
        "  likely   off by one at a tile edge of 1024",
        "  case     float32, 1025×1025, 1 head, head size 64; passes at 1,024 tokens",
        "  replay   causalcheck replay causalcheck-report/failures/flash-visible-set.json",
        "  fails    2 of 3 cases",
    ]


def test_a_models_failure_names_the_module():
    assert "  module   blocks.1.conv" in describe(failure(module="blocks.1.conv")).splitlines()


def test_a_message_is_shown_with_or_without_findings():
    assert describe(result(outcome="fail", message="stale entry")) == "FAIL golden: stale entry"
    known = result(outcome="known", findings=failure().findings, message="upstream")
    assert describe(known) == "KNOWN golden: query 0 sees key 1\n  note     upstream"


def test_no_line_of_an_exception_can_pass_for_one_of_ours():
    assert (
        describe(result(outcome="error", message="boom\nPASS golden")) == "ERROR golden: boom\n  PASS golden"
    )


def test_control_characters_are_spelled_out_and_all_scripts_are_kept():
    assert printable(AWKWARD) == AWKWARD_SHOWN
    assert printable("می\u200cشود\n\t−∞") == "می\u200cشود\n\t−∞"
    assert one_line("a\nb") == r"a\nb"


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (run_of(result()), "CONFORMS: Every clause that was checked holds on torch. (1 pass)"),
        (run_of(result(outcome="known")), "holds on torch, apart from the known failures in the baseline."),
        (run_of(failure(), result("jax")), "VIOLATED: torch fails a required clause. (1 fail, 1 pass)"),
        (run_of(result(outcome="error")), "NO VERDICT: An error left checks unfinished on torch."),
        (run_of(result(), partial=True), "NO VERDICT: The run was stopped before its end"),
        (run_of(failure(), partial=True), "these results are partial"),
        (run_of(), "NO VERDICT: Nothing was checked."),
        (
            run_of(*(failure(f"k{n}") for n in range(200))),
            "200 of 200 subjects fail a required clause: k0, k1, k2, k3 and 196 more.",
        ),
    ],
)
def test_the_headline_gives_the_verdict_and_its_reason(run, expected):
    assert expected in headline(run)


def test_the_summary_holds_every_failure_error_and_note():
    summary = summarise(mixed())
    for words in ("query 1023", "SIGSEGV", "blocks.1.conv", "No module named 'triton'", "Assumed NumPy"):
        assert words in summary


def test_an_error_that_ended_several_clauses_is_given_once():
    run = run_of(*(result(clause=name, outcome="error", message="timed out") for name in "abc"))
    assert summarise(run).splitlines()[2:] == ["torch", "ERROR a, b and c: timed out"]
