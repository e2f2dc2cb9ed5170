"""Runs the model clauses through the public engine."""

import causalcheck
from causalcheck.backends.models.declare import as_model


def results(model, example, seed=0, **keywords):
    report = causalcheck.check(as_model(model, example, **keywords), seed=seed)
    return {result.clause: result for result in report.results}


def finding(model, example, clause="future-independence", **keywords):
    """The first finding of a clause that must fail."""
    result = results(model, example, **keywords)[clause]
    assert result.outcome == "fail", result.message or result.coverage
    return result.findings[0]
