"""One wrong cell, anywhere up to 4,097 tokens, is caught and named in bfloat16."""

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

from causalcheck.backends.declare import as_kernel
from tests.detection.verdicts import explained
from tests.subjects.faults.fault import extra, missing
from tests.subjects.tiled import BACKWARD, FORWARD, Tiled

TOKENS = 4097

# The steps of the kernel that get the wrong mask, and the clause that must notice.
PLACES = {
    "mask": (FORWARD, "visible-set"),
    "numerator": (["numerator"], "visible-set"),
    "denominator": (["denominator"], "visible-set"),
    "backward": (BACKWARD, "gradients"),
    **{step: ([step], "gradients") for step in BACKWARD},
}

# A past key that is missing from the denominator alone moves a long row by less than bfloat16 can show.
MISTAKES = [
    (place, rule)
    for place in PLACES
    for rule in (extra, missing)
    if (place, rule) != ("denominator", missing)
]


def assert_named(place, rule, query, key):
    steps, clause = PLACES[place]
    kernel = Tiled(only=dict.fromkeys(steps, rule(query, key))).declared(
        dtypes=["bfloat16"], grad=clause == "gradients"
    )
    finding = explained(as_kernel(kernel), clause, among=lambda case: case.kv_len > max(query, key))
    assert (finding.query, finding.key) == (query, key), finding.seen
    assert finding.kind == ("leak" if rule is extra else "missing"), finding.seen


def cell(rule, first, second):
    """A hidden cell for `extra`, and a visible one for `missing`."""
    early, late = sorted((first, second))
    return (early, late) if rule is extra else (late, early)


@pytest.mark.parametrize(("place", "rule"), MISTAKES)
def test_a_random_wrong_cell_is_named(place, rule):
    @seed(MISTAKES.index((place, rule)))
    @settings(max_examples=3, deadline=None, database=None, phases=[Phase.generate])
    @given(st.randoms(use_true_random=True))
    def holds(random):
        assert_named(place, rule, *cell(rule, *random.sample(range(TOKENS), 2)))

    holds()


@pytest.mark.parametrize("place", ["mask", "denominator", "backward"])
@pytest.mark.parametrize(("query", "key"), [(0, 1), (0, TOKENS - 1), (TOKENS - 2, TOKENS - 1)])
def test_an_extra_cell_in_a_corner_is_named(place, query, key):
    assert_named(place, extra, query, key)


@pytest.mark.parametrize("place", ["mask", "backward"])
@pytest.mark.parametrize(("query", "key"), [(1, 0), (TOKENS - 1, 0), (TOKENS - 1, TOKENS - 1)])
def test_a_missing_cell_in_a_corner_is_named(place, query, key):
    assert_named(place, missing, query, key)
