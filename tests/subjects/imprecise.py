"""Kernels whose mask is sound and whose arithmetic is too coarse. No mask clause may fail them."""

import numpy as np

from tests.subjects.dense import Dense, rounded
from tests.subjects.tiled import Tiled

PRECISION_CLAUSES = {"rows-sum-to-one", "matches-reference", "gradients"}

FLOAT16_OVERFLOW = 65_537


def _int8_q(call):
    step = np.abs(call.q).max(-1, keepdims=True).clip(min=1e-30) / 127
    return call.but(q=np.round(call.q / step) * step)


def _short_or_decoding(case):
    """Leaves out long square cases, which take minutes in NumPy."""
    return case.length <= 257 or case.q_len <= 64


IMPRECISE = {
    "fp8-weights": Dense(
        weigh=lambda call, logits, mask: rounded(logits.softmax(-1), "float8_e4m3fn")
    ).declared(dtypes=["bfloat16"], max_len=1025),
    "float16-denominator": Tiled(keys=4096, sums=("float16", "float32")).declared(
        dtypes=["float16"], align="bottom_right", max_len=FLOAT16_OVERFLOW, supports=_short_or_decoding
    ),
    "bfloat16-sums": Tiled(keys=1, sums=("bfloat16", "bfloat16")).declared(dtypes=["bfloat16"], max_len=385),
    "int8-q": Tiled(prepare=_int8_q).declared(dtypes=["float16"], max_len=1025),
}
