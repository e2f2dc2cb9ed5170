import dataclasses
import json

import numpy as np
import pytest

from causalcheck import Case, UsageError
from causalcheck.specs.kernels.inputs import masks, random_inputs

FULL = Case(
    q_len=5, kv_len=5, batch=2, heads=4, kv_heads=2, head_dim=7, dtype="bfloat16", scale=0.5, window=3,
    padding="left", segments=2, softcap=20.0, bias="per_batch", strides="sliced", grad=True, seed=9,
)  # fmt: skip


def test_a_label_names_every_setting():
    assert FULL.label == (
        "bfloat16, 5×5, batch 2, 4 heads over 2, head size 7, scale 0.5, window 3, left padding, 2 segments, "
        "softcap 20, per-batch bias, sliced strides, with grad"
    )


def test_a_case_that_went_through_json_rebuilds_the_same_inputs():
    copy = Case(**json.loads(json.dumps(dataclasses.asdict(FULL))))
    np.testing.assert_equal(vars(random_inputs(copy)), vars(random_inputs(FULL)))


def test_another_seed_changes_the_values_and_not_the_masks():
    one, other = random_inputs(FULL), random_inputs(dataclasses.replace(FULL, seed=1))
    assert (one.q != other.q).any()
    np.testing.assert_equal((one.key_mask, one.segment_ids), (other.key_mask, other.segment_ids))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q_len": 0}, "q_len must be positive"),
        ({"softcap": float("nan")}, "softcap must be positive"),
        ({"dtype": "bf16"}, "Did you mean bfloat16"),
        ({"padding": "middle"}, "padding must be one of"),
        ({"kv_heads": 3}, "cannot share"),
        ({"q_len": 4}, "segments must have q_len equal to kv_len"),
    ],
)
def test_an_impossible_case_is_refused(change, message):
    with pytest.raises(UsageError, match=message):
        dataclasses.replace(FULL, **change)


@pytest.mark.parametrize(
    ("padding", "rows"),
    [
        ("left", ["0001111111", "0000111111", "1111111111"]),
        ("right", ["1111111000", "1111000000", "1111111111"]),
        ("empty", ["1111111111"] * 3),
    ],
)
def test_batch_rows_are_padded_differently_and_one_to_a_tile_edge(padding, rows):
    key_mask, _ = masks(Case(q_len=10, kv_len=10, batch=3, padding=padding))
    assert ["".join(str(int(real)) for real in row) for row in key_mask] == rows


def test_one_segment_starts_with_a_tile():
    _, ids = masks(Case(q_len=1000, kv_len=1000, batch=2, segments=4))
    for row in ids:
        assert set(row) == {0, 1, 2, 3}
        assert row[512] == row[511] + 1
