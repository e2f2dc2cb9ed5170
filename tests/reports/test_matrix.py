from causalcheck.reports.matrix import matrices
from tests.reports.runs import failure, mixed, result, run_of


def test_kernels_and_models_have_their_own_matrices_and_sentences():
    kernels, models, unloaded = matrices(mixed())
    assert [record.name for record in kernels.records] == ["attn.py:flash", "jax", "torch"]
    assert kernels.required[1].name == models.required[0].name == "future-independence"
    assert kernels.required[1].sentence != models.required[0].sentence
    assert [statement.name for statement in unloaded.required] == ["load"]


def test_clauses_that_fail_come_first_and_keep_their_order():
    run = run_of(
        *(result("a", "holds"), failure("a", "always"), failure("a", "sometimes")),
        *(result("b", "holds"), failure("b", "always"), result("b", "sometimes")),
    )
    assert [statement.name for statement in matrices(run)[0].required] == ["always", "sometimes", "holds"]


def test_a_reading_that_was_not_measured_is_no_disagreement():
    assert matrices(mixed())[0].disputed == ["fill"]


def test_a_pass_never_hides_a_failure_in_the_same_cell():
    for results in ((failure(), result()), (result(), failure())):
        assert matrices(run_of(*results))[0].records[0].outcome == "fail"
