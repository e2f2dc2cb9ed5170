"""The float64 reference against the causal `Attention` cases that ship with the onnx package."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from causalcheck.specs.dtypes import epsilon
from causalcheck.specs.kernels import reference
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.kernel import Arrays

# onnx 1.24 has 32. Fewer would mean that this file has stopped finding them.
FEWEST_CASES = 32

# ONNX computes its expected outputs in the inputs' type, and they are below 1.
ROUNDINGS = 4

SLOTS = ("q", "k", "v", "mask", "past_k", "past_v", "lengths")


@pytest.fixture(scope="module")
def examples():
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases("Attention")
    single = [each for each in found if [node.op_type for node in each.model.graph.node] == ["Attention"]]
    return [each for each in single if attributes(each).get("is_causal")]


def attributes(example):
    return {
        each.name: onnx.helper.get_attribute_value(each) for each in example.model.graph.node[0].attribute
    }


def inputs(example):
    """The node's inputs by slot, with q, k and v as `[batch, heads, tokens, size]`."""
    graph, settings = example.model.graph, attributes(example)
    values = dict(zip([each.name for each in graph.input], example.data_sets[0][0], strict=True))
    given = {slot: values[name] for slot, name in zip(SLOTS, graph.node[0].input, strict=False) if name}
    for name, heads in (("q", "q_num_heads"), ("k", "kv_num_heads"), ("v", "kv_num_heads")):
        given[name] = split_heads(given[name], settings.get(heads))
    return given


def split_heads(array, heads):
    return array if array.ndim == 4 else array.reshape(*array.shape[:2], heads, -1).swapaxes(1, 2)


def mask_as_bias(mask, shape):
    """ONNX's mask as logits to add. It may be boolean, and it hides the keys past its end."""
    bias = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(float)
    tail = [(0, 0)] * (bias.ndim - 1) + [(0, shape[-1] - bias.shape[-1])]
    return np.broadcast_to(np.pad(bias, tail, constant_values=-np.inf), shape)


def ours(example):
    """The reference's output, one batch row at a time, since ONNX gives each row a diagonal of its own."""
    given, settings = inputs(example), attributes(example)
    q, k, v = (given[name].astype(float) for name in "qkv")
    past = given["past_k"].shape[2] if "past_k" in given else 0
    if past:
        k, v = np.concatenate([given["past_k"], k], 2), np.concatenate([given["past_v"], v], 2)
    batch, heads, q_len, size = q.shape
    bias = mask_as_bias(given.get("mask", np.zeros(k.shape[2])), (batch, heads, q_len, k.shape[2]))

    # With a cache, the last query stands at this many keys, and later ones are hidden from all.
    cached = past or "lengths" in given
    kv_lens = given.get("lengths", [past + q_len if past else k.shape[2]] * batch)
    window = settings["left_window_size"] + 1 if "left_window_size" in settings else None
    rows = []
    for row, kv_len in enumerate(map(int, kv_lens)):
        # Where fewer keys are new than queries, hidden keys fill the gap up to the last query.
        gap = max(kv_len - k.shape[2], 0)
        keys, values = (
            np.pad(each[[row], :, :kv_len], [(0, 0), (0, 0), (0, gap), (0, 0)]) for each in (k, v)
        )
        logits = np.pad(bias[[row], :, :, :kv_len], [(0, 0)] * 3 + [(0, gap)])
        arrays = Arrays(q[[row]], keys, values, key_mask=np.arange(kv_len)[None] < kv_len - gap, bias=logits)
        sizes = {"q_len": q_len, "kv_len": kv_len, "heads": heads, "kv_heads": k.shape[1], "head_dim": size}
        case = Case(**sizes, scale=settings.get("scale"), softcap=settings.get("softcap"), window=window)
        rows.append(reference.attention(case, arrays, "bottom_right" if cached else "top_left"))
    return np.concatenate(rows)


def test_the_reference_reproduces_every_causal_case_of_onnx(examples):
    assert len(examples) >= FEWEST_CASES
    for example in examples:
        expected = split_heads(example.data_sets[0][1][0], attributes(example).get("q_num_heads"))
        tolerance = ROUNDINGS * epsilon(expected.dtype.name)
        np.testing.assert_allclose(ours(example), expected.astype(float), 0, tolerance, err_msg=example.name)
