import pytest

from causalcheck.backends.declare import as_kernel
from causalcheck.specs.kernels.suite import SUITE
from tests.detection.verdicts import CLAUSES, failures
from tests.subjects.imprecise import IMPRECISE, PRECISION_CLAUSES


@pytest.mark.parametrize("name", IMPRECISE)
def test_coarse_arithmetic_is_called_precision_and_fails_no_mask_clause(name):
    kernel = as_kernel(IMPRECISE[name])
    found = failures(kernel, profile="long")
    assert found, "every clause passed"
    assert found.keys() <= PRECISION_CLAUSES, {clause: finding.seen for clause, (_, finding) in found.items()}
    for clause, failure in found.items():
        _, finding = SUITE.explain(kernel, CLAUSES[clause], *failure)
        assert "precision" in f"{finding.seen} {finding.likely}"
