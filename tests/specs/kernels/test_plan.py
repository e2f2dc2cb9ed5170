from itertools import combinations

import numpy as np
import pytest

from causalcheck import UsageError
from causalcheck.backends.declare import as_kernel
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels.plan import whole_plan
from causalcheck.specs.kernels.suite import SUITE
from tests.subjects.calls import EVERY_FEATURE
from tests.subjects.tiled import Tiled

EVERYTHING = as_kernel(
    Tiled().declared(*EVERY_FEATURE, dtypes=list(DTYPES), align="bottom_right", gqa=True, grad=True)
)


def cases(profile, kernel=EVERYTHING):
    return whole_plan(kernel, profile).cases


@pytest.mark.parametrize(("profile", "longest"), [("quick", 257), ("standard", 4097), ("long", 131_072)])
def test_a_profile_goes_from_one_token_to_its_longest(profile, longest):
    lengths = [case.length for case in cases(profile)]
    assert lengths == sorted(lengths)
    assert (lengths[0], lengths[-1]) == (1, longest)
    assert len({case.label for case in cases(profile)}) == len(lengths)


@pytest.mark.parametrize("clause", SUITE.clauses, ids=lambda clause: clause.name)
def test_each_profile_has_the_cases_of_the_one_before(clause):
    quick, standard, long = (
        set(SUITE.plan(EVERYTHING, clause, each, 0)) for each in ("quick", "standard", "long")
    )
    assert quick
    assert quick <= standard <= long


def test_standard_has_both_sides_of_each_power_of_two():
    plain = {case.length for case in cases("standard") if case.square and not case.features}
    assert plain >= {2**power + step for power in range(1, 13) for step in (-1, 0, 1)}


def test_standard_has_every_dtype_and_feature_at_its_longest():
    longest = [case for case in cases("standard") if case.q_len == case.kv_len == 4097]
    assert {case.dtype for case in longest if not case.features} == set(DTYPES)
    assert {case.features for case in longest} >= {(feature,) for feature in EVERY_FEATURE}


@pytest.mark.parametrize("lengths", [range(200), range(1000, 5000)], ids=["short", "long"])
def test_features_meet_in_pairs(lengths):
    found = {case.features for case in cases("standard") if case.length in lengths}
    assert found >= set(combinations(EVERY_FEATURE, 2))


@pytest.mark.parametrize("feature", EVERY_FEATURE)
def test_each_feature_meets_each_other_setting(feature):
    alone = [case for case in cases("standard") if case.features == (feature,)]
    assert {case.dtype for case in alone} == set(DTYPES)
    assert {case.strides for case in alone} == {"contiguous", "transposed", "sliced", "mixed"}
    assert {case.head_dim for case in alone} >= {7, 32, 40, 64, 128}
    assert {case.grad for case in alone} == {case.group > 1 for case in alone} == {False, True}


def test_the_plan_stays_within_a_kernels_limits():
    limits = {"head_dims": [24], "len_multiple": 48, "max_len": 500, "align": "top_left"}
    kernel = as_kernel(Tiled().declared("window", supports=lambda case: case.batch == 2, **limits))
    planned = cases("long", kernel)
    assert {(case.head_dim, case.batch) for case in planned} == {(24, 2)}
    assert {length for case in planned for length in (case.q_len, case.kv_len)} <= set(range(48, 481, 48))
    assert any(case.window and case.length == 480 for case in planned)
    assert any(case.q_len < case.kv_len for case in planned)


def test_a_setting_that_needs_other_heads_gets_them():
    def supports(case):
        return case.dtype == "float32" or case.heads == 8

    kernel = as_kernel(Tiled().declared(dtypes=["float32", "float16"], supports=supports))
    assert any(case.dtype == "float16" and case.length == 4097 for case in cases("standard", kernel))
    assert kernel.about.notes == ()


def test_the_verdict_names_what_supports_refuses_everywhere():
    def supports(case):
        return case.square and not case.window

    kernel = as_kernel(Tiled().declared("window", "scale", align="top_left", supports=supports))
    assert kernel.about.notes == ("Not exercised, as `supports` refused every case with it: window, align.",)


def test_a_pattern_that_raises_only_when_long_is_blamed():
    table = np.tri(32, dtype=bool)
    kernel = as_kernel(Tiled().declared(pattern=lambda i, j: table[i, j]))
    with pytest.raises(UsageError, match="pattern raised IndexError"):
        cases("quick", kernel)
