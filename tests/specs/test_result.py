import pytest

from causalcheck.specs.result import Column, Result, Run


def run_of(*subjects, partial=False):
    return Run(
        version="0",
        started="",
        partial=partial,
        subjects=tuple(Column(name=str(index)) for index in range(len(subjects))),
        results=tuple(
            Result(subject=str(index), clause=outcome, outcome=outcome)
            for index, outcomes in enumerate(subjects)
            for outcome in outcomes.split()
        ),
    )


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        (run_of("pass unsupported known"), "conforms"),
        (run_of("pass fail"), "violated"),
        (run_of("error", "fail", partial=True), "violated"),
        (run_of("pass error"), "no verdict"),
        (run_of("pass", partial=True), "no verdict"),
        (run_of("pass", "unsupported"), "no verdict"),
        (run_of(), "no verdict"),
    ],
)
def test_only_a_whole_run_that_checks_every_subject_conforms(run, verdict):
    assert run.verdict == verdict
