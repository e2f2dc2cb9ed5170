"""The suite's verdict on a kernel, at the cost of the cases up to its first failure."""

from causalcheck.specs.kernels.suite import SUITE

CLAUSES = {clause.name: clause for clause in SUITE.clauses}


def first_failure(kernel, clause, *, seed=0, profile="standard", among=lambda case: True):
    """The first case of the plan in which the kernel fails this clause, with its finding; or None."""
    for case in filter(among, SUITE.plan(kernel, CLAUSES[clause], profile, seed)):
        if finding := CLAUSES[clause].check(kernel, case):
            return case, finding
    return None


def failures(kernel, **options):
    """Each clause that the kernel fails, with its first failure."""
    found = {clause: first_failure(kernel, clause, **options) for clause in CLAUSES}
    return {clause: failure for clause, failure in found.items() if failure}


def explained(kernel, clause, **options):
    """The first finding of this clause as a user would read it: shrunk, located and diagnosed."""
    failure = first_failure(kernel, clause, **options)
    assert failure, f"{clause} passed"
    return SUITE.explain(kernel, CLAUSES[clause], *failure)[1]
