"""Splits a call into rows that are kept and inputs that those rows must not depend on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.inputs import chooser, kv_shape, normal, q_shape
from causalcheck.specs.kernels.kernel import Arrays, Kernel
from causalcheck.specs.kernels.probes.fill import reach
from causalcheck.specs.kernels.reference import per_query_head
from causalcheck.specs.kernels.visibility import visibility

# Up to this many queries, a case without features is cut at every one.
EVERY_CUT = 17

# Without a softmax the exact probes see less, so more cuts are tried.
EVERY_CUT_WITHOUT_SOFTMAX = 65
CUTS_WITHOUT_SOFTMAX = 3

# The rest of the earlier queries are replaced too, which shows a dependence on them.
KEPT_SHARE = 0.75

# Lifts a weight of 1e-9 above float32's rounding, and leaves float16 finite.
LARGE_VALUE = 2.0**13

# The products and sums of a linear attention are not normalised, and must stay finite in float16.
FLOAT16_GAIN_WITHOUT_SOFTMAX = 8.0


@dataclass(frozen=True)
class Cut:
    """One anchor query for each key/value head, and the rows that see no key that it does not."""

    anchors: Array
    """`[batch, kv_heads]`."""
    kept: Array
    """`[batch, heads, query]`."""
    hidden: Array
    """`[batch, kv_heads, key]`: hidden from every kept row."""


def cuts(kernel: Kernel, case: Case) -> Iterator[Cut]:
    mask, rng = visibility(kernel, case), chooser(case)
    softmax = kernel.declaration.softmax
    rounds = 1 if softmax else CUTS_WITHOUT_SOFTMAX
    if case.q_len <= (EVERY_CUT if softmax else EVERY_CUT_WITHOUT_SOFTMAX) and not case.features:
        rounds = ceil(max(case.q_len - 1, 1) / (case.batch * case.kv_heads))
    # A query that sees every key has no future to replace, so it is an anchor only if there is no other.
    wanted = mask.judged * (1 + (mask.count < case.kv_len))
    order = rng.permutation(case.q_len)
    if not softmax:
        edges = mask.before_tile_edges(CUTS_WITHOUT_SOFTMAX - 1)
        order = np.r_[edges, order[~np.isin(order, edges)]]
    for index in range(rounds):
        anchors = np.empty((case.batch, case.kv_heads), int)
        for batch in range(case.batch):
            choices = order[wanted[batch, order] == wanted[batch].max()]
            turns = (index * case.batch + batch) * case.kv_heads + np.arange(case.kv_heads)
            anchors[batch] = choices[turns % len(choices)]
        hidden = np.stack([~mask.cells(anchors[batch])[batch] for batch in range(case.batch)])
        untouched = mask.sum_visible(hidden[..., None].astype(np.float32))[..., 0] == 0
        yield Cut(anchors, per_query_head(case, untouched & mask.judged[:, None]), hidden)


def thinned(case: Case, cut: Cut) -> Cut:
    """The cut with fewer kept rows."""
    anchors = per_query_head(case, np.arange(case.q_len) == cut.anchors[..., None])
    return replace(cut, kept=cut.kept & (anchors | (chooser(case).random(cut.kept.shape) < KEPT_SHARE)))


def with_large_queries(kernel: Kernel, case: Case, arrays: Arrays, cut: Cut) -> Arrays:
    """Other rows' q become large, and hidden k and v are redrawn."""
    q, k, v = redrawn(case)
    gain = _gain(kernel, case, _longest(q) * max(_longest(arrays.k), _longest(k)))
    return spliced(arrays, cut.kept, cut.hidden, q * gain, k, v)


def with_large_keys(kernel: Kernel, case: Case, arrays: Arrays, cut: Cut) -> Arrays:
    """Hidden k turn towards the anchor query and become large, as do hidden v. Other rows' q are redrawn."""
    q, k, v = redrawn(case)
    batch, head = np.indices(cut.anchors.shape)
    toward = np.sign(arrays.q[batch, head * case.group, cut.anchors])[:, :, None]
    gain = _gain(kernel, case, max(_longest(arrays.q), _longest(q)) * case.head_dim**0.5)
    k = np.where(k[..., :1] < 1, toward, -toward) * gain
    return spliced(arrays, cut.kept, cut.hidden, q, k, v * large_value(kernel, case))


def large_value(kernel: Kernel, case: Case) -> float:
    narrow = case.dtype == "float16" and not kernel.declaration.softmax
    return FLOAT16_GAIN_WITHOUT_SOFTMAX if narrow else LARGE_VALUE


def redrawn(case: Case) -> tuple[Array, Array, Array]:
    """Another random q, k and v."""
    keys = kv_shape(case)
    return (
        normal(case, "other q", q_shape(case)),
        normal(case, "other k", keys),
        normal(case, "other v", keys),
    )


def spliced(arrays: Arrays, kept: Array, hidden: Array, q: Array, k: Array, v: Array) -> Arrays:
    """`arrays`, with this q outside the kept rows, and this k and v on the hidden keys."""
    keys = hidden[..., None]
    return replace(
        arrays,
        q=np.where(kept[..., None], arrays.q, q),
        k=np.where(keys, k, arrays.k),
        v=np.where(keys, v, arrays.v),
    )


def _longest(rows: Array) -> float:
    return float(np.sqrt(np.einsum("...i,...i->...", rows, rows).max()))


def _gain(kernel: Kernel, case: Case, product: float) -> float:
    """The largest power of two by which a q·k of this size stays within the mask's range."""
    gain = 2.0 ** int(np.log2(reach(case) / case.logit_scale / max(product, 8)))
    return min(gain, large_value(kernel, case)) if case.dtype == "float16" else gain
