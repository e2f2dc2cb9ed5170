"""Kernels whose mask is sound and whose arithmetic is too coarse. No mask clause may fail them."""

import numpy as np

from tests.subjects.calls import rounded
from tests.subjects.dense import Dense
from tests.subjects.tiled import Tiled

PRECISION_CLAUSES = {"rows-sum-to-one", "matches-reference", "gradients"}

FLOAT16_OVERFLOW = 65_537


def _int8_q(call):
    step = np.abs(call.q).max(-1, keepdims=True).clip(min=1e-30) / 127
    return call.but(q=np.round(call.q / step) * step)


def _short_or_decoding(case):
    """Leaves out long square cases, which take minutes in NumPy."""
    return case.length <= 129 or case.q_len <= 4


IMPRECISE = {
    "fp8-weights": Dense(
        weigh=lambda call, logits, mask: rounded(logits.softmax(-1), "float8_e4m3fn")
    ).declared(dtypes=["bfloat16"], max_len=513),
    "float16-denominator": Tiled(keys=4096, sums=("float16", "float32")).declared(
        dtypes=["float16"], align="bottom_right", max_len=FLOAT16_OVERFLOW, supports=_short_or_decoding
    ),
    "bfloat16-sums": Tiled(keys=8, sums=("bfloat16", "bfloat16")).declared(
        dtypes=["bfloat16"], align="bottom_right", max_len=4097, supports=_short_or_decoding
    ),
    "int8-q": Tiled(prepare=_int8_q).declared(dtypes=["float16"], max_len=513),
}
