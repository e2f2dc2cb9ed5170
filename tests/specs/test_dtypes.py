import ml_dtypes
import numpy as np
import pytest

from causalcheck.specs.dtypes import DTYPES, carrier, epsilon, largest, numpy_dtype, rounded


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_limits_of_a_type_are_those_of_ml_dtypes(dtype):
    limits = ml_dtypes.finfo(numpy_dtype(dtype))
    assert (epsilon(dtype), largest(dtype)) == (float(limits.eps), float(limits.max))


@pytest.mark.parametrize("dtype", DTYPES)
def test_rounding_agrees_with_a_cast_at_every_size(dtype):
    bits = np.random.default_rng(0).integers(0, 2**32, 10_000, np.uint32)
    ties = bits & 0xFFFF0000 | 0x8000
    values = np.r_[bits, ties].view(np.float32)
    values = np.r_[values[np.isfinite(values)], np.float32([np.inf, -np.inf, np.nan, 0])]
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(
            rounded(values, dtype), values.astype(numpy_dtype(dtype)).astype(carrier(dtype)), strict=True
        )


def test_a_single_number_is_rounded():
    assert rounded(257, "bfloat16") == 256
