"""The clause on the golden example."""

from dataclasses import replace

import numpy as np

from causalcheck.specs.clause import clause
from causalcheck.specs.dtypes import Array, rounded
from causalcheck.specs.kernels import golden as example
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.clauses.scope import uses_softmax
from causalcheck.specs.kernels.clauses.values import matches_reference
from causalcheck.specs.kernels.inputs import crafted_inputs
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.memo import shared
from causalcheck.specs.kernels.pictures import comparison, wrong_cells
from causalcheck.specs.kernels.probes import weights
from causalcheck.specs.kernels.rounding import rounding
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wording import Row, not_finite
from causalcheck.specs.result import Finding

SIZE = len(example.TOKENS)

# A score of up to 3 is rounded a few times, and moves a weight by at most a quarter of its own error.
ROUNDINGS = 6

# Half a step of the coarsest 8-bit type, for a weight below 1.
FLOAT8_ERROR = 2.0**-4


def fits_example(kernel: Kernel, case: Case) -> bool:
    """Whether the case's first tokens can be the example's. Any others are padding in its future."""
    if (
        not (uses_softmax(kernel, case) and case.square and min(case.q_len, case.head_dim) >= SIZE)
        or case.features
    ):
        return False
    return np.array_equal(
        visibility(kernel, case).cells(slice(SIZE))[0], np.tri(SIZE, case.kv_len, dtype=bool)
    )


@shared
def example_weights(kernel: Kernel, case: Case) -> Array:
    """The kernel's 4×4 weights on the example, in its first head."""
    q = np.zeros((case.q_len, SIZE))
    q[:SIZE] = rounded(np.divide(example.SCORES, case.logit_scale), case.dtype)
    tokens = np.eye(case.kv_len, SIZE, dtype=bool)
    return weights.weigh(kernel, case, crafted_inputs(case, q, tokens, tokens), tokens)[0, 0, :SIZE]


@clause("golden", applies=fits_example, needs="a softmax kernel whose pattern is j <= i on 4 tokens")
def golden(kernel: Kernel, case: Case) -> Finding | None:
    """The 4×4 example, "I love teaching AI", gives its weights."""
    got, want = example_weights(kernel, case), example.weights()
    leaks = (want == 0) & (got != 0)
    wrong = leaks if leaks.any() else ~(np.abs(got - want) <= ROUNDINGS * rounding(case.dtype))
    if not wrong.any():
        return None
    # Sound masking in a narrower type is a fault of precision, which one clause is enough to report.
    if not leaks.any() and np.abs(got - want).max() <= FLOAT8_ERROR and matches_reference.check(kernel, case):
        return None
    query, key = map(int, np.argwhere(wrong)[0])
    row = Row(0, 0, query)
    if not np.isfinite(got[query, key]):
        return not_finite(case, row, "the golden example")
    seen = (
        f'query {query} ("{example.TOKENS[query]}") gives weight {got[query, key]:.6g} '
        f'to key {key} ("{example.TOKENS[key]}")'
    )
    seen += ", which is in its future" if leaks.any() else f", not {want[query, key]:.6g}"
    finding = row.finding("leak" if leaks.any() else "weights", seen, key=key)
    return replace(finding, heatmaps=comparison(want, got, wrong_cells(got, want > 0)))
