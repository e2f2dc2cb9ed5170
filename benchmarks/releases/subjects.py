"""Three library kernels, each called in the way that one of its releases got wrong.

Each imports its library when it is called, so that one old release at a time is enough.
"""

from typing import Any

import numpy as np

from causalcheck.backends.declare import attention
from causalcheck.specs.dtypes import Array

# These faults show in a few tokens, and JAX compiles anew for each shape.
MAX_LEN = 65

# The oldest releases here read no newer model file.
IR_VERSION = 10


@attention(framework="jax", layout="bshd", max_len=MAX_LEN)
def jax_window(q: Any, k: Any, v: Any, *, window: int | None = None) -> Any:
    """A window that reaches no key ahead is causal by itself, so it goes without `is_causal`."""
    import jax

    attend = jax.jit(jax.nn.dot_product_attention, static_argnames=["is_causal", "local_window_size"])
    if window is None:
        return attend(q, k, v, is_causal=True)
    return attend(q, k, v, local_window_size=(window - 1, 0))


@attention(framework="numpy", layout="bshd", gqa=True, head_dims=[16, 64], max_len=MAX_LEN)
def onnxruntime_window(q: Array, k: Array, v: Array, *, window: int | None = None) -> Array:
    """onnxruntime's `GroupQueryAttention`, which is always causal."""
    import onnxruntime
    from onnx import helper

    batch, tokens, heads, _ = q.shape
    inputs = {name: array.reshape(batch, tokens, -1) for name, array in zip("qkv", (q, k, v), strict=True)}
    inputs |= {"last": np.full(batch, tokens - 1, np.int32), "total": np.array([tokens], np.int32)}
    node = helper.make_node(
        "GroupQueryAttention",
        ["q", "k", "v", "", "", "last", "total"],
        ["output", "present_key", "present_value"],
        domain="com.microsoft",
        num_heads=heads,
        kv_num_heads=k.shape[2],
        local_window_size=window or -1,
    )
    session = onnxruntime.InferenceSession(_model(node, inputs).SerializeToString())
    return session.run(["output"], inputs)[0].reshape(q.shape)


@attention(framework="numpy", gqa=True, max_len=MAX_LEN)
def onnx_reference_heads(q: Array, k: Array, v: Array) -> Array:
    """The `Attention` operator under ONNX's own `ReferenceEvaluator`."""
    from onnx import helper
    from onnx.reference import ReferenceEvaluator

    inputs = {"q": q, "k": k, "v": v}
    node = helper.make_node("Attention", list(inputs), ["output"], is_causal=1)
    return ReferenceEvaluator(_model(node, inputs)).run(None, inputs)[0].astype(q.dtype)


def _model(node: Any, inputs: dict[str, Array]) -> Any:
    from onnx import TensorProto, helper

    graph = helper.make_graph(
        [node],
        "attention",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in inputs.items()
        ],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in node.output],
    )
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
