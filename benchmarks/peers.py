"""Three rules by which kernels are tested today. Each yields, case by case, whether the kernel passed.

Each rule is run in every declared dtype, plainly and with each declared feature in turn, and ignores the
rows that the spec ignores. Lengths and head sizes are moved to the nearest that the kernel declares.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from causalcheck.backends.declare import as_kernel
from causalcheck.backends.function import FunctionKernel
from causalcheck.specs.dtypes import DTYPES, Array, rounded
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.declaration import Declaration
from causalcheck.specs.kernels.kernel import Arrays
from tests.subjects.calls import EVERY_FEATURE, Call, Cells
from tests.subjects.dense import Dense, softmax_or_zeros

Rule = Callable[[FunctionKernel], Iterator[bool]]

# A small part of FlashAttention's own grid, as (q_len, kv_len).
GRID = [(113, 203), (128, 217), (113, 211), (108, 256), (256, 512), (1024, 1024), (1023, 1024), (2048, 2048)]
GRID += [(1, 239), (3, 799), (127, 512), (127, 513)]


def one_cut(kernel: FunctionKernel) -> Iterator[bool]:
    """The usual regression test: redraw the second half of 16 tokens, and compare the first within 1e-5."""
    for case in _cases(kernel.declaration, [(16, 16)], [64]):
        arrays, other, half = _draw(case), _draw(replace(case, seed=1)), case.kv_len // 2
        early = (np.arange(case.kv_len) < half)[:, None]
        changed = {name: np.where(early, getattr(arrays, name), getattr(other, name)) for name in "qkv"}
        difference = kernel.forward(case, arrays) - kernel.forward(case, replace(arrays, **changed))
        yield _largest(difference, early & _judged(kernel.declaration, case, arrays)) <= 1e-5


def allclose(kernel: FunctionKernel) -> Iterator[bool]:
    """KernelBench's: five draws at 512 tokens, within 1e-2 of the reference (1e-4 in 32 bits or more)."""
    reference = _plain(kernel.declaration, narrow=False)
    for setting, seed in product(_cases(kernel.declaration, [(512, 512)], [64]), range(5)):
        case = replace(setting, seed=seed)
        arrays, tolerance = _draw(case), 1e-2 if case.dtype.endswith("16") else 1e-4
        close = np.isclose(
            kernel.forward(case, arrays), reference.forward(case, arrays), tolerance, tolerance
        )
        yield bool((close | ~_judged(kernel.declaration, case, arrays)).all())


def flash_attention(kernel: FunctionKernel) -> Iterator[bool]:
    """FlashAttention's: at most twice the error of plain attention in that dtype (gradients: three times)."""
    declared = kernel.declaration
    reference, plain = _plain(declared, narrow=False), _plain(declared, narrow=True)
    for setting in _cases(declared, GRID, [40, 64]):
        case = replace(setting, grad=declared.grad)
        arrays = _draw(case)
        rows = _judged(declared, case, arrays)
        cotangent = _normal(np.random.default_rng(2), arrays.q.shape, case.dtype) * rows
        wider = replace(case, dtype="float32" if case.dtype.endswith("16") else "float64")
        truths = _differentiate(reference, wider, arrays, cotangent)
        ours, theirs = (_differentiate(each, case, arrays, cotangent) for each in (kernel, plain))
        limits = zip(truths, ours, theirs, (2, 3, 3, 3), (rows, True, True, True), strict=False)
        yield all(
            _largest(found - truth, where) <= factor * _largest(usual - truth, where) + 1e-5
            for truth, found, usual, factor, where in limits
        )


RULES: dict[str, Rule] = {"One cut": one_cut, "`allclose`": allclose, "FlashAttention's": flash_attention}


def judges(rule: Rule, kernel: FunctionKernel) -> bool:
    """Whether the rule has anything to go by: two of them need a softmax to compare with."""
    return rule is one_cut or kernel.declaration.softmax


def _cases(declared: Declaration, shapes: Sequence[tuple[int, int]], sizes: Sequence[int]) -> list[Case]:
    def fit(length: int) -> int:
        return (
            max(min(length, declared.max_len or length) // declared.len_multiple, 1) * declared.len_multiple
        )

    cases = []
    for (q_len, kv_len), size, dtype in product(shapes, sizes, declared.dtypes):
        size = min(declared.head_dims or [size], key=lambda each: abs(each - size))
        q_len, kv_len = fit(q_len if declared.align else kv_len), fit(kv_len)
        plain = Case(q_len=q_len, kv_len=kv_len, batch=2, heads=4, kv_heads=4, head_dim=size, dtype=dtype)
        features: list[dict[str, Any]] = [
            {},
            {"kv_heads": 2},
            {"scale": 0.2},
            {"window": kv_len // 3},
            {"padding": "holes"},
            {"segments": 3, "q_len": kv_len},
            {"softcap": 15.0},
            {"bias": "per_batch"},
        ]
        for feature in features:
            batches = (replace(plain, **feature, batch=batch) for batch in (2, 1))
            cases += [case for case in batches if declared.admits(case)][:1]
    return list(dict.fromkeys(cases))


def _normal(random: np.random.Generator, shape: Sequence[int], dtype: str) -> Array:
    return rounded(random.standard_normal(shape, np.float32), dtype)


def _draw(case: Case) -> Arrays:
    random, n = np.random.default_rng(case.seed), case.kv_len
    q = _normal(random, (case.batch, case.heads, case.q_len, case.head_dim), case.dtype)
    k, v = (_normal(random, (case.batch, case.kv_heads, n, case.head_dim), case.dtype) for _ in "kv")
    keys = np.arange(n)
    # The first batch row is padded on the left and has holes; the second is padded on the right.
    real = np.stack([(keys >= n // 8) & (keys % 7 != 5), keys < n - n // 8])[: case.batch]
    edges = np.array([[n // 4, n // 2], [n // 3, 3 * n // 4]])[: case.batch]
    return Arrays(
        q,
        k,
        v,
        key_mask=real if case.padding else None,
        segment_ids=(keys[:, None] >= edges[:, None]).sum(-1, dtype=np.int32) if case.segments else None,
        bias=_normal(random, (*q.shape[:3], n), case.dtype) if case.bias else None,
    )


def _judged(declared: Declaration, case: Case, arrays: Arrays) -> Array:
    """The rows that see a key and are not padding, shaped to broadcast over an output."""
    settings = {"align": declared.align, "pattern": declared.pattern, "window": case.window}
    cells = Cells(Call(**vars(arrays), dtype=case.dtype, kv_len=case.kv_len, **settings))
    rows = cells.mask().any(-1, keepdims=True)
    return rows if arrays.key_mask is None else rows & arrays.key_mask[:, None, cells.p]


def _largest(difference: Array, where: Array | bool) -> float:
    return float(np.abs(difference).max(where=where, initial=0))


def _plain(declared: Declaration, *, narrow: bool) -> FunctionKernel:
    function = Dense(weigh=softmax_or_zeros, narrow=narrow).declared(
        *EVERY_FEATURE,
        dtypes=list(DTYPES),
        align=declared.align,
        pattern=declared.pattern,
        gqa=True,
        grad=True,
    )
    return as_kernel(function)


def _differentiate(kernel: FunctionKernel, case: Case, arrays: Arrays, cotangent: Array) -> list[Array]:
    """The output and, in grad mode, the three gradients. In torch both come from one forward pass."""
    if not case.grad:
        return [kernel.forward(case, arrays)]
    if kernel.declaration.framework != "torch":
        return [kernel.forward(case, arrays), *kernel.vjp(case, arrays, cotangent)]
    kept = []

    def keeping(*inputs: Any, **features: Any) -> Any:
        kept.append(kernel.function(*inputs, **features))
        return kept[0]

    gradients = replace(kernel, function=keeping).vjp(case, arrays, cotangent)
    output = kept[0].detach().double().numpy()
    return [output.swapaxes(1, 2) if kernel.declaration.layout == "bshd" else output, *gradients]
