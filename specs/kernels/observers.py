"""Behaviours on which sound kernels differ. They are measured and compared, and required only on request."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from causalcheck.specs.clause import observer
from causalcheck.specs.dtypes import DTYPES, Array
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.declaration import Align
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.plan import whole_plan
from causalcheck.specs.kernels.probes import weights
from causalcheck.specs.kernels.probes.fill_level import measured_fill
from causalcheck.specs.kernels.reference import per_query_head
from causalcheck.specs.kernels.visibility import Visibility, visibility
from causalcheck.specs.result import Reading


@observer("fill")
def fill(kernel: Kernel, seed: int) -> Reading:
    """Hidden logits become −∞, and not a finite number."""
    if not kernel.declaration.softmax:
        return Reading(value="not measured", detail="The kernel is not a softmax.")
    for case in _plain_cases(kernel, seed):
        # With a scale of 1, logits reach the dtype's largest value before q·k overflows.
        unscaled = (replace(case, scale=1.0), replace(case, head_dim=1), case)
        if found := measured_fill(kernel, next(filter(kernel.declaration.admits, unscaled))):
            below = " It is lower than any finite logit that could be made." * (found.level is None)
            return Reading(value=found.words, detail=f"In {case.dtype}.{below}", holds=found.level == -np.inf)
    return Reading(value="not measured", detail="No case hides a key.")


@observer("empty-rows")
def empty_rows(kernel: Kernel, seed: int) -> Reading:
    """A query with no visible key returns zeros."""
    case = next((case for case in _cases(kernel, seed) if not visibility(kernel, case).count.all()), None)
    if case is None:
        return Reading(value="not measured", detail="No declared feature leaves a query without keys.")
    arrays = weights.flat_inputs(kernel, case)
    empty = np.broadcast_to(visibility(kernel, case).count[:, None] == 0, arrays.q.shape[:3])
    rows = kernel.forward(case, arrays)[empty]
    means = np.broadcast_to(per_query_head(case, arrays.v.mean(2, keepdims=True)), arrays.q.shape)[empty]
    if not rows.any():
        value = "zeros"
    elif not np.isfinite(rows).all():
        value = "NaN"
    else:
        value = "mean of all V" if np.allclose(rows, means, atol=0.01) else "a mix of hidden V"
    return Reading(value=value, detail=f"At {case.label}.", holds=value == "zeros")


@observer("hidden-nan")
def hidden_nan(kernel: Kernel, seed: int) -> Reading:
    """NaN in a hidden key or value, as in an unused cache slot, reaches no query that cannot see it."""
    case = max(
        _plain_cases(kernel, seed),
        key=lambda case: (case.dtype == _main_dtype(kernel), case.length),
        default=None,
    )
    if case is None:
        return Reading(value="not measured", detail="The kernel takes no case without features.")
    mask, arrays = visibility(kernel, case), weights.flat_inputs(kernel, case)
    # The last key but one shares its tile with earlier queries, whatever the tile's size.
    key = max(case.kv_len - 2, 0)
    blind = mask.judged[0] & ~mask.cells(keys=slice(key, key + 1))[0, :, 0]
    reach = {}
    for name in "kv":
        poisoned = getattr(arrays, name).copy()
        poisoned[:, :, key] = np.nan
        hit = np.isnan(kernel.forward(case, replace(arrays, **{name: poisoned}))[0, 0, blind]).any(-1)
        reach[name.upper()] = int(hit.sum())
    spreading = " and ".join(name for name, count in reach.items() if count)
    detail = f"Of {blind.sum()} earlier queries, NaN in K reaches {reach['K']}, and NaN in V {reach['V']}."
    return Reading(
        value=f"spreads from {spreading}" if spreading else "contained", detail=detail, holds=not spreading
    )


@observer("diagonal")
def diagonal(kernel: Kernel, seed: int) -> Reading:
    """When q_len ≠ kv_len, a kernel that declares no diagonal refuses the call or aligns it bottom-right, as
    a cache needs."""
    declared = kernel.declaration
    if declared.align:
        return Reading(
            value=declared.align.replace("_", "-"), detail="Declared, and so required.", holds=True
        )
    square = next(
        (case for case in _plain_cases(kernel, seed) if case.length > 4 * declared.len_multiple), None
    )
    square = square or max(_plain_cases(kernel, seed), key=lambda case: case.length, default=None)
    if square is None or square.length < 2 * declared.len_multiple:
        return Reading(value="not measured", detail="The kernel takes no two lengths.")
    case = replace(square, q_len=square.length // declared.len_multiple // 2 * declared.len_multiple)
    try:
        seen: Array = weights.matrix(kernel, case)[0, 0] != 0
    except SubjectError as error:
        return Reading(value="refused", detail=f"At {case.q_len}×{case.kv_len} it {error}", holds=True)
    aligns: tuple[Align, ...] = ("top_left", "bottom_right")
    found = [
        align for align in aligns if (seen == Visibility(case, align, declared.pattern).cells()[0]).all()
    ]
    value = found[0].replace("_", "-") if found else "neither"
    return Reading(
        value=value,
        detail=f"Not declared; seen at {case.q_len}×{case.kv_len}.",
        holds=value == "bottom-right",
    )


def _main_dtype(kernel: Kernel) -> str:
    return next(dtype for dtype in DTYPES if dtype in kernel.declaration.dtypes)


def _cases(kernel: Kernel, seed: int) -> list[Case]:
    """The `quick` plan's cases, whose shapes are compiled already, the main dtype first."""
    cases = (replace(case, seed=seed) for case in whole_plan(kernel, "quick").cases if case.length > 1)
    return sorted(cases, key=lambda case: (case.dtype != _main_dtype(kernel), case.grad))


def _plain_cases(kernel: Kernel, seed: int) -> Iterable[Case]:
    return (case for case in _cases(kernel, seed) if case.square and not case.features)
