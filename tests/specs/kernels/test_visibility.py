import numpy as np
import pytest

from causalcheck import Case
from causalcheck.specs.kernels.visibility import Visibility


def matrix(text):
    return np.array([[cell == "1" for cell in row] for row in text.split()])


def mask(q_len, kv_len, *, window=None, **options):
    return Visibility(Case(q_len=q_len, kv_len=kv_len, window=window), **options)


MASKS = {
    "causal": (mask(4, 4), "1000 1100 1110 1111"),
    "top-left": (mask(2, 4, align="top_left"), "1000 1100"),
    "bottom-right": (mask(2, 4, align="bottom_right"), "1110 1111"),
    "more queries, top-left": (mask(4, 2, align="top_left"), "10 11 11 11"),
    "more queries, bottom-right": (mask(4, 2, align="bottom_right"), "00 00 10 11"),
    "window": (mask(4, 4, window=2), "1000 1100 0110 0011"),
    "window on a cache": (mask(2, 5, window=2, align="bottom_right"), "00110 00011"),
    "padding": (mask(4, 4, key_mask=matrix("0101")), "0000 0100 0100 0101"),
    "padding leaves the diagonal": (mask(2, 4, align="bottom_right", key_mask=matrix("1110")), "1110 1110"),
    "segments": (mask(4, 4, segment_ids=np.array([[0, 0, 1, 1]])), "1000 1100 0010 0011"),
    "prefix": (mask(4, 4, pattern=lambda i, j: (j <= i) | (j < 2)), "1100 1100 1110 1111"),
    "sink and window": (
        mask(5, 5, pattern=lambda i, j: (j == 0) | (j == i)),
        "10000 11000 10100 10010 10001",
    ),
    "pattern on a cache": (
        mask(2, 5, align="bottom_right", pattern=lambda i, j: (j <= i) & (i // 2 == j // 2)),
        "00110 00001",
    ),
    "scattered": (
        mask(2, 20, align="bottom_right", pattern=lambda i, j: (j <= i) & ((i - j) % 2 == 0)),
        "10101010101010101010 01010101010101010101",
    ),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_has_these_cells(name):
    visibility, cells = MASKS[name]
    np.testing.assert_array_equal(visibility.cells()[0], matrix(cells))


@pytest.mark.parametrize("name", MASKS)
def test_sums_without_a_matrix_agree_with_the_matrix(name):
    visibility, cells = MASKS[name][0], matrix(MASKS[name][1])
    by_query, by_key = (2.0 ** np.arange(size).reshape(1, 1, -1, 1) for size in cells.shape)
    np.testing.assert_array_equal(visibility.sum_visible(by_key), cells @ by_key)
    np.testing.assert_array_equal(visibility.sum_viewers(by_query), cells.T @ by_query)


def test_empty_rows_and_padded_queries_are_not_judged():
    assert MASKS["padding"][0].judged.tolist() == [[False, True, False, True]]


@pytest.mark.parametrize(
    ("name", "query", "key", "reason"),
    [
        ("causal", 1, 2, "is in its future"),
        ("window", 3, 1, "is outside its window of 2"),
        ("padding", 3, 2, "is padding"),
        ("segments", 2, 1, "is in another segment"),
        ("sink and window", 3, 1, "its pattern hides"),
    ],
)
def test_a_hidden_key_comes_with_its_reason(name, query, key, reason):
    assert MASKS[name][0].why_hidden(0, query, key) == reason
