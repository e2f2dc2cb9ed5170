from causalcheck.reports.spec import markdown
from causalcheck.specs.result import Statement
from tests.reports.runs import mixed


def test_clauses_are_listed_by_kind_and_level():
    lines = markdown(mixed().clauses).splitlines()
    assert [line for line in lines if line.startswith("#")] == [
        "## Required of a kernel",
        "## Observed of a kernel",
        "## Required of a model",
        "## The golden example",
    ]
    assert "| `uses-past` | Some output depends on an earlier step. |" in lines


def test_a_bar_in_a_sentence_does_not_split_its_row():
    statement = Statement(name="small", kind="kernel", level="required", sentence="|x| < 1.")
    assert r"| `small` | \|x\| < 1. |" in markdown([statement])


def test_the_golden_example_gives_both_fills_and_the_articles_own_figures():
    page = markdown([])
    assert "| 0.268941 0.731059 0 0 | 0.240122 0.652720 0.053579 0.053579 |" in page
    assert "| teaching | 0.09 0.24 0.67 0 | 0.11 0.24 0.65 0 |" in page
    assert "up to 0.029 from" in page
