"""All that is asked of a kernel, as the engine runs it."""

from causalcheck.specs.clause import Suite
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.clauses import backward, example, independence, values, weights
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.plan import plan
from causalcheck.specs.result import Exhibit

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
    observers=(),
    plan=plan,
    fuzz=lambda kernel, count, seed: [],
    explain=lambda kernel, clause, case, finding: (case, finding),
    coverage=lambda kernel, cases: "",
    exhibit=lambda kernel: Exhibit(),
)
