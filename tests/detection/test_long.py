"""The `long` profile. These kernels take few queries or a narrow window, so that a call takes a moment."""

import tracemalloc

import numpy as np
import pytest

import causalcheck
from causalcheck.backends.declare import as_kernel
from tests.detection.verdicts import explained, first_failure
from tests.subjects.faults.fault import extra, missing
from tests.subjects.tiled import Tiled

TOKENS = 131_072


def decoder(rule, **declaration):
    def supports(case):
        return case.q_len <= 130

    kernel = Tiled(keys=8192, mask=rule)
    return as_kernel(
        kernel.declared(dtypes=["bfloat16"], align="bottom_right", supports=supports, **declaration)
    )


def longest(case):
    return case.length == TOKENS


@pytest.mark.parametrize(
    ("rule", "key", "clause", "softmax"),
    [
        (extra, TOKENS - 9, "visible-set", True),
        (missing, 77_777, "visible-set", True),
        (extra, TOKENS - 9, "future-weight-zero", False),
    ],
)
def test_one_wrong_cell_is_named_at_131072_tokens(rule, key, clause, softmax):
    kernel = decoder(rule(TOKENS - 100, key), softmax=softmax)
    finding = explained(kernel, clause, profile="long", among=longest)
    assert (finding.query, finding.key) == (30, key), finding.seen


def test_positions_that_overflow_16_bits_pass_standard_and_fail_long():
    kernel = decoder(lambda c: c.j.astype(np.int16) <= c.p.astype(np.int16))
    assert not first_failure(kernel, "visible-set", among=lambda case: case.length > 4000)
    assert first_failure(kernel, "visible-set", profile="long", among=longest)


def test_a_square_case_of_131072_tokens_needs_no_matrix():
    @causalcheck.attention(framework="numpy")
    def only_itself(q, k, v):
        return v

    tracemalloc.start()
    try:
        _, finding = first_failure(as_kernel(only_itself), "visible-set", profile="long", among=longest)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert finding.kind == "missing"
    assert peak < 1e9
