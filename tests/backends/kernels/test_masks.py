import numpy as np
import torch

from causalcheck.backends.kernels.masks import Mask, fits_if_masked
from causalcheck.specs.kernels.case import Case


def test_an_offset_moves_the_diagonal_and_the_window_with_it():
    assert Mask().dense(2, 4)[0, 0].tolist() == [[1, 0, 0, 0], [1, 1, 0, 0]]
    assert Mask(window=2, offset=2).dense(2, 4)[0, 0].tolist() == [[0, 1, 1, 0], [0, 0, 1, 1]]


def test_padding_and_segments_differ_by_batch_row():
    mask = Mask(
        key_mask=torch.tensor([[0, 1, 1], [1, 1, 1]]).bool(), segment_ids=np.array([[0, 0, 0], [0, 0, 1]])
    )
    assert mask.dense(3, 3)[:, 0].tolist() == [
        [[0, 0, 0], [0, 1, 0], [0, 1, 1]],
        [[1, 0, 0], [1, 1, 0], [0, 0, 1]],
    ]


def test_a_causal_flag_needs_no_mask_unless_more_is_hidden():
    assert Mask().beside_flag(2, 2) is None


def test_a_mask_beside_a_causal_flag_leaves_the_future_to_the_flag():
    assert Mask(window=1).beside_flag(2, 2)[0, 0].tolist() == [[1, 1], [0, 1]]
    assert Mask(key_mask=np.array([[False, True]])).beside_flag(2, 2)[0, 0].tolist() == [[0, 1], [0, 1]]


def test_only_the_masked_path_has_a_longest_length():
    assert fits_if_masked(Case(q_len=131_072, kv_len=131_072, scale=0.5))
    assert not fits_if_masked(Case(q_len=8192, kv_len=8192, window=5))
