"""The ONNX `Attention` operator, as onnxruntime runs it on the CPU."""

from functools import lru_cache
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

from causalcheck.backends.declare import attention
from causalcheck.backends.kernels.masks import Mask
from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import DENSE_LIMIT, Case

# The operator came in opset 23, and its window in 25. A graph asks for no later one than it needs.
OPSET = 23
OPSET_WITH_WINDOW = 25
INPUTS = ("Q", "K", "V", "attn_mask", "past_key", "past_value")
# onnxruntime has no float64 kernel, and runs the operator's definition step by step: 2 s a call at 4,097.
LONGEST_IN_FLOAT64 = 1025


def _takes(case: Case) -> bool:
    return case.q_len <= case.kv_len and (case.dtype != "float64" or case.length <= LONGEST_IN_FLOAT64)


@attention(
    framework="numpy",
    dtypes=["float32", "float16", "float64"],
    align="bottom_right",
    gqa=True,
    max_len=DENSE_LIMIT,
    supports=_takes,
)
def operator(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    window: int | None = None,
    key_mask: Array | None = None,
    segment_ids: Array | None = None,
    softcap: float | None = None,
    bias: Array | None = None,
) -> Array:
    """Earlier keys go in as `past_key`, which is what moves the operator's diagonal to the bottom right."""
    q_len, kv_len = q.shape[2], k.shape[2]
    past = kv_len - q_len
    feed = {"Q": q, "K": k[:, :, past:], "V": v[:, :, past:]}
    mask = Mask(None, key_mask, segment_ids).beside_flag(q_len, kv_len)
    if bias is not None:
        feed["attn_mask"] = bias if mask is None else np.where(mask, bias, -np.inf)
    elif mask is not None:
        feed["attn_mask"] = mask
    if past:
        feed |= {"past_key": k[:, :, :past], "past_value": v[:, :, :past]}
    types = tuple((name, array.dtype) for name, array in feed.items())
    session = _session(types, scale=scale, softcap=softcap, left_window_size=window and window - 1)
    return session.run(["Y"], feed)[0]


@lru_cache(maxsize=16)
def _session(types: tuple[tuple[str, np.dtype[Any]], ...], **attributes: float | None) -> Any:
    """A graph of one causal `Attention` node, for these inputs at any shape."""
    given = dict(types)
    outputs = ["Y", "present_key", "present_value"] if "past_key" in given else ["Y"]
    node = helper.make_node(
        "Attention", [name if name in given else "" for name in INPUTS], outputs, is_causal=1, **attributes
    )

    def described(name: str) -> Any:
        element = helper.np_dtype_to_tensor_dtype(given.get(name, given["Q"]))
        return helper.make_tensor_value_info(name, element, [None] * 4)

    graph = helper.make_graph([node], "attention", list(map(described, given)), list(map(described, outputs)))
    opset = OPSET if attributes["left_window_size"] is None else OPSET_WITH_WINDOW
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    options = onnxruntime.SessionOptions()
    # Otherwise every cached session keeps its largest buffers, and a pool of spinning threads.
    options.enable_cpu_mem_arena = False
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
