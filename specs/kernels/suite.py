"""All that is asked of a kernel, as the engine runs it."""

from causalcheck.specs.clause import Suite
from causalcheck.specs.kernels import observers
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.clauses import backward, example, independence, values, weights
from causalcheck.specs.kernels.exhibit import exhibit
from causalcheck.specs.kernels.explain import explain
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.plan import coverage, plan


def _fuzz(kernel: Kernel, count: int, seed: int) -> list[Case]:
    if not count:
        return []
    # Hypothesis takes longer to import than a `quick` run takes in all.
    from causalcheck.specs.strategies import sample

    return sample(kernel.declaration, count, seed)


SUITE: Suite[Kernel, Case] = Suite(
    kind="kernel",
    case_type=Case,
    clauses=(
        example.golden,
        weights.future_weight_zero,
        weights.rows_sum_to_one,
        weights.mask_fill,
        weights.visible_set,
        independence.future_independence,
        independence.isolation,
        values.matches_reference,
        backward.gradients,
        values.cache_consistent,
    ),
    observers=(observers.fill, observers.empty_rows, observers.hidden_nan, observers.diagonal),
    plan=plan,
    fuzz=_fuzz,
    explain=explain,
    coverage=coverage,
    exhibit=exhibit,
)
