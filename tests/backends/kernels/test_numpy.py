import tracemalloc

import numpy as np
import pytest
import torch

from causalcheck.backends.kernels.numpy import blockwise


@pytest.mark.parametrize("window", [None, 1, 1024, 1153, 2200])
def test_many_tiles_add_up_to_what_torch_computes(window):
    q, k, v = (
        np.random.default_rng(seed).normal(size=(1, 1, length, 8))
        for seed, length in enumerate((300, 2500, 2500))
    )
    visible = torch.ones(300, 2500).tril(2200).triu(2201 - (window or 2500)).bool()
    expected = torch.nn.functional.scaled_dot_product_attention(*map(torch.tensor, (q, k, v)), visible)
    np.testing.assert_allclose(blockwise(q, k, v, window=window), expected.numpy(), atol=1e-12)


def test_a_row_with_no_visible_key_is_zeros():
    ones = np.ones((1, 1, 3, 2), np.float32)
    output = blockwise(ones, ones, ones, key_mask=np.array([[False, False, True]]))
    assert output[0, 0, :, 0].tolist() == [0, 0, 1]


def test_no_array_has_a_cell_for_each_query_and_key():
    length = 8192
    ones = np.ones((1, 1, length, 4), np.float32)
    tracemalloc.start()
    blockwise(ones, ones, ones, key_mask=np.ones((1, length), bool))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < length**2 / 10
