"""All that is asked of a model."""

from causalcheck.specs.clause import Suite
from causalcheck.specs.models import clauses, observers
from causalcheck.specs.models.case import Case
from causalcheck.specs.models.explain import explain
from causalcheck.specs.models.model import Model
from causalcheck.specs.models.plan import coverage, fuzz, plan
from causalcheck.specs.result import Exhibit

SUITE: Suite[Model, Case] = Suite(
    kind="model",
    case_type=Case,
    clauses=(
        clauses.future_independence,
        clauses.cache_consistent,
        clauses.padding_isolated,
        clauses.uses_past,
    ),
    observers=(observers.packing, observers.length),
    plan=plan,
    fuzz=fuzz,
    explain=explain,
    coverage=coverage,
    exhibit=lambda model: Exhibit(),
)
