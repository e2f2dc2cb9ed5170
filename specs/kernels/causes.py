"""Names the likely cause of a finding. A rule predicts what a known fault does, and must match exactly."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.clauses.scope import has_rows
from causalcheck.specs.kernels.kernel import Arrays, Kernel
from causalcheck.specs.kernels.probes import change, fill, weights
from causalcheck.specs.kernels.probes.fill_level import measured_fill
from causalcheck.specs.kernels.reference import Reference, softmax
from causalcheck.specs.kernels.rounding import excess, rounding
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wrong_masks import SMALLEST_TILE, wrong_masks
from causalcheck.specs.result import Finding

# On a few tokens many faults look alike, so rules are matched on at least this many.
TELLING_LENGTH = 24

# Up to this length, every weight is read and compared.
MATCHED_UP_TO = 600

# Predicted weights must match to this many roundings.
ROUNDINGS = 8

# A fill nearer to 0 than this cannot be told from a mask that is missing.
SHALLOWEST_FILL = 3


def likely_cause(kernel: Kernel, case: Case, finding: Finding, *, on_one_path: bool) -> str | None:
    """`on_one_path` says that a case of this length passes with one other setting."""
    if case.length > MATCHED_UP_TO:
        return tile_edge(kernel, case, finding)
    telling = _lengthened(kernel, case)
    if not kernel.declaration.softmax:
        return _from_mask(kernel, telling, on_one_path)
    return (
        _from_weights(kernel, telling)
        or _finite_fill(kernel, case, finding)
        or _from_mask(kernel, telling, on_one_path)
        or tile_edge(kernel, case, finding)
        or _from_output(kernel, telling)
    )


def tile_edge(kernel: Kernel, case: Case, finding: Finding) -> str | None:
    """The first wrong cell is the first key of a tile, seen by the query before it or missed by its own."""
    if finding.query is None or not finding.key or finding.kind not in ("leak", "missing"):
        return None
    tile = finding.key & -finding.key
    ahead = finding.key - visibility(kernel, case).position[finding.query]
    if tile >= SMALLEST_TILE and ahead == (1 if finding.kind == "leak" else 0):
        return f"off by one at a tile edge of {tile}"
    return None


def _lengthened(kernel: Kernel, case: Case) -> Case:
    unit = kernel.declaration.len_multiple
    extra = max(0, -(-(TELLING_LENGTH - case.length) // unit) * unit)
    decoding = case.q_len == 1 and not case.square
    longer = replace(case, q_len=case.q_len + extra * (not decoding), kv_len=case.kv_len + extra)
    return longer if has_rows(kernel, longer) else case


def _from_weights(kernel: Kernel, case: Case) -> str | None:
    """Faults in how the mask is applied, which give hidden keys or the sums particular values."""
    mask, got = visibility(kernel, case), weights.matrix(kernel, case)
    reference = Reference(case, weights.flat_inputs(kernel, case), mask)
    for want, cause in _wrong_weights(case, reference):
        close = np.isclose(got, want, rtol=ROUNDINGS * rounding(case.dtype), atol=0)
        if (close | ~mask.judged[:, None, :, None]).all():
            return cause
    return None


def _wrong_weights(case: Case, reference: Reference) -> Iterator[tuple[Array, str | None]]:
    logits, visible = reference.logits, reference.visible
    yield reference.weights, None
    zero_fill = "a 0 fill: hidden logits are set to 0, not −∞, and exp(0) = 1 gives each of them a weight"
    yield softmax(np.where(visible, logits, 0)), zero_fill
    yield softmax(logits + visible), "a boolean mask added to the logits as 0 and 1, which hides nothing"
    yield softmax(logits) * visible, "the mask is applied after the softmax, so hidden keys stay in its sum"
    if case.softcap:
        capped = f"the softcap is applied after the mask, and turns −∞ into −{case.softcap:g}"
        yield softmax(np.where(visible, logits, -case.softcap)), capped


def _from_mask(kernel: Kernel, case: Case, on_one_path: bool) -> str | None:
    """Faults that soundly apply a mask of the wrong shape, in all heads and batch rows or in some."""
    mask = visibility(kernel, case)
    seen, judged = weights.matrix(kernel, case) != 0, mask.judged[:, None, :, None]
    wrong_heads = ((seen != mask.cells()[:, None]) & judged).any((2, 3), keepdims=True)
    if not wrong_heads.any():
        return None
    for cells, cause in wrong_masks(kernel, case, on_one_path=on_one_path or not wrong_heads.all()):
        # A kernel may return anything for a row that its own mask leaves empty.
        rows = judged & wrong_heads & cells[:, None].any(-1, keepdims=True)
        if (
            rows.any()
            and not ((seen != cells[:, None]) & rows).any()
            and (cells != mask.cells())[mask.judged].any()
        ):
            return cause
    return None


def _from_output(kernel: Kernel, case: Case) -> str | None:
    """Faults that leave the mask alone and compute something else."""
    mask, got = visibility(kernel, case), change.ordinary_output(kernel, case)
    for changed, arrays, cause in _wrong_calls(case, change.ordinary_inputs(kernel, case)):
        want = Reference(changed, arrays, mask)
        if excess(got, want.output, want.output_noise, mask.judged[:, None], case.dtype).max() <= 1:
            return cause
    return None


def _wrong_calls(case: Case, arrays: Arrays) -> Iterator[tuple[Case, Arrays, str | None]]:
    yield case, arrays, None
    tiled = np.arange(case.heads) % case.kv_heads
    yield (
        replace(case, kv_heads=case.heads),
        replace(arrays, k=arrays.k[:, tiled], v=arrays.v[:, tiled]),
        "wrong GQA grouping: query head h reads key head h % kv_heads, not h // (heads / kv_heads)",
    )
    yield replace(case, scale=None), arrays, "scale is ignored"
    yield replace(case, scale=1.0), arrays, "q·k is not scaled by 1/√head_dim"
    yield replace(case, softcap=None), arrays, "softcap is ignored"
    yield case, replace(arrays, bias=None), "bias is ignored"


def _finite_fill(kernel: Kernel, case: Case, finding: Finding) -> str | None:
    found = measured_fill(kernel, case) if finding.kind == "leak" else None
    if found and found.level is not None and SHALLOWEST_FILL <= -found.level <= 2 * fill.reach(case):
        return f"a finite fill ({found.words}), which real logits can overcome"
    return None
