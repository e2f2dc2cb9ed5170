import io

import pytest
from rich.console import Console

from causalcheck.reports.terminal import show
from tests.reports.runs import AWKWARD_SHOWN, awkward, failure, mixed, result, run_of


def printed(run, *, width=80, encoding="utf-8", terminal=False, **options):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
    show(
        run,
        Console(
            file=pipe, width=width, force_terminal=terminal, color_system="standard" if terminal else None
        ),
        **options,
    )
    return pipe.buffer.getvalue().decode(encoding)


def test_a_few_subjects_stand_side_by_side_failures_first_and_the_verdict_is_last():
    assert printed(run_of(result(cases=("4×4",)), failure("mine")), findings=False).splitlines() == [
        "",
        "        mine      torch",
        "golden  FAIL 1/1  pass 1",
        "",
        "VIOLATED: mine fails a required clause. (1 fail, 1 pass)",
    ]


@pytest.mark.parametrize("width", [20, 80])
def test_a_replay_command_is_never_wrapped_or_cut(width):
    command = "causalcheck replay '" + "a long folder/" * 12 + "failure.json'"
    assert f"  replay   {command}" in printed(run_of(failure(replay=command)), width=width).splitlines()


@pytest.mark.parametrize("width", [30, 60, 120])
def test_notes_errors_and_observations_are_shown_at_any_width(width):
    output = printed(mixed(), width=width)
    for words in ("NOTE Assumed NumPy arrays", "SIGSEGV", "−0.7·max selected", "gone.py:f"):
        assert words in output


def test_many_subjects_get_a_line_each_and_each_failing_one_a_finding():
    results = [
        failure(f"k{n}", clause, replay=f"replay k{n}-{clause}") if n % 10 == 0 else result(f"k{n}", clause)
        for n in range(200)
        for clause in "abcde"
    ]
    lines = printed(run_of(*results)).splitlines()
    assert len(lines) < 300
    assert {"PASS  k199  5 pass", "FAIL  k190  5 fail: a, b and 3 more", "The report has 80 more."} <= set(
        lines
    )
    assert sum("replay" in line for line in lines) == 20


def test_markup_and_control_characters_stay_text():
    output = printed(awkward())
    assert AWKWARD_SHOWN in output.splitlines()
    assert output.replace("\n", "").isprintable()


def test_a_terminal_gets_colour_and_none_of_a_subjects_escapes():
    output = printed(awkward(), terminal=True)
    assert "\x1b[1;31mFAIL" in output
    assert "\x1b[2J" not in output


def test_a_pipe_that_takes_only_ascii_still_gets_everything():
    assert r"\u2212\u221e selected" in printed(mixed(), encoding="ascii")
