import jax
import numpy as np
import pytest

import causalcheck
from causalcheck.backends.declare import as_kernel
from tests.detection.verdicts import CLAUSES, failures, first_failure
from tests.subjects.correct import CORRECT
from tests.subjects.faulty import FAULTS, KINDS
from tests.subjects.tiled import Tiled


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails_the_clause_that_it_breaks(name):
    fault = FAULTS[name]
    assert first_failure(as_kernel(fault.function), fault.clause), f"{fault.clause} passed"


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_kernel_fails_no_clause(name):
    found = failures(as_kernel(CORRECT[name]))
    assert not found, [
        f"{clause}: {finding.seen} ({case.label})" for clause, (case, finding) in found.items()
    ]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_output_that_is_not_finite_passes_no_clause(value):
    kernel = Tiled(finish=lambda call, output: output + value).declared(align="bottom_right", grad=True)
    assert {result.outcome for result in causalcheck.check(kernel, profile="quick").results} <= {
        "fail",
        "error",
    }


def test_a_kernel_with_no_softmax_that_returns_zeros_gets_no_verdict():
    kernel = Tiled(finish=lambda call, output: 0 * output).declared(softmax=False)
    assert causalcheck.check(kernel, profile="quick").run.verdict == "no verdict"


def test_a_jax_kernel_that_donates_an_input_fails_isolation():
    donating = jax.jit(lambda q, k, v: q + v, donate_argnums=0)
    kernel = causalcheck.attention(framework="jax", max_len=2, head_dims=[8])(donating)
    assert "donates its input q" in first_failure(as_kernel(kernel), "isolation")[1].seen


def test_every_clause_has_a_fault_to_catch():
    assert {fault.clause for fault in FAULTS.values()} == set(CLAUSES)


def test_no_fault_hides_another_of_the_same_name():
    assert len(FAULTS) == sum(len(faults) for faults in KINDS.values())
