"""Reads attention weights out of a kernel that returns none.

The output is weights times V, so a V of identity columns makes the output the weights.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.inputs import kv_shape, q_shape, random_inputs, widen
from causalcheck.specs.kernels.kernel import Arrays, Kernel
from causalcheck.specs.kernels.memo import shared
from causalcheck.specs.kernels.reference import per_query_head

# Values are this large, so that a small weight times a value is still a normal float16 number.
VALUE = 16

# The whole matrix is read where that takes at most this many calls, and at any head size up to this length.
FEW_CALLS = 3
ALWAYS_READ = 40

# Shrinks the logits, so that no visible key's weight underflows.
FLATTEN = 0.25


def readable(case: Case) -> bool:
    """Whether it is cheap to read all of this case's weights."""
    return case.kv_len <= max(FEW_CALLS * min(case.head_dim, 64), ALWAYS_READ) and case.q_len <= 512


def read(kernel: Kernel, case: Case, arrays: Arrays, columns: Array) -> Array:
    """The output for a V with any number of columns, in as many calls as the head size needs."""
    parts = [
        kernel.forward(case, replace(arrays, v=widen(case, part, kv_shape(case))))[..., : part.shape[-1]]
        for part in (columns[..., keys] for keys in chunks(columns.shape[-1], case.head_dim))
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def weigh(kernel: Kernel, case: Case, arrays: Arrays, groups: Array) -> Array:
    """The weight that each query gives to each group of keys. `groups` is boolean, `[key, group]`."""
    return read(kernel, case, arrays, groups * np.float32(VALUE)) / VALUE


def of_keys(kernel: Kernel, case: Case, keys: slice) -> Array:
    """The weights of a range of keys on `flat_inputs`, as `[batch, heads, query, key]`."""
    every = np.arange(case.kv_len)
    return weigh(kernel, case, flat_inputs(kernel, case), every[:, None] == every[keys])


@shared
def matrix(kernel: Kernel, case: Case) -> Array:
    """All weights on `flat_inputs`."""
    return of_keys(kernel, case, slice(None))


def in_backward(kernel: Kernel, case: Case) -> Array:
    """All weights as the backward pass has them: for a cotangent of identity columns, dv is their transpose.

    Only the first query head of each key/value head is read, and stands for the others.
    """
    arrays, first = flat_inputs(kernel, case), np.arange(case.heads) % case.group == 0
    columns = np.eye(case.q_len) * first[:, None, None]
    parts = [
        kernel.vjp(case, arrays, widen(case, part, q_shape(case))).v[..., : part.shape[-1]]
        for part in (columns[..., rows] for rows in chunks(case.q_len, case.head_dim))
    ]
    return per_query_head(case, np.concatenate(parts, axis=-1).mT)


def flat_inputs(kernel: Kernel, case: Case) -> Arrays:
    """Random inputs on which every visible key has a clear weight."""
    arrays = random_inputs(case, sharpest=1)
    q, k = arrays.q * FLATTEN, arrays.k
    if not kernel.declaration.softmax:
        # Some of these kernels give a negative score no weight, which would hide a leak.
        q, k = np.abs(q), np.abs(k) * FLATTEN
    return replace(arrays, q=q, k=k)


def chunks(total: int, size: int) -> Iterator[slice]:
    return (slice(first, min(first + size, total)) for first in range(0, total, size))
