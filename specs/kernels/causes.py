"""Names the likely cause of a finding. A rule predicts what a known fault does, and must match exactly."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import DENSE_LIMIT, Case
from causalcheck.specs.kernels.clauses.scope import has_gradients, has_rows
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.mistakes import (
    SMALLEST_TILE,
    padded_tails,
    wrong_calls,
    wrong_masks,
    wrong_weights,
)
from causalcheck.specs.kernels.probes import cells, change, fill, weights
from causalcheck.specs.kernels.probes.fill_level import measured_fill
from causalcheck.specs.kernels.reference import Reference, softmax
from causalcheck.specs.kernels.rounding import UNDERFLOW, excess, rounding
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.result import Finding

# On a shrunk case many faults look alike, so rules are matched on this many more queries and keys.
MORE_QUERIES = 24
MORE_KEYS = 29

# Up to this length, every weight is read and compared.
MATCHED_UP_TO = 600

# Predicted weights must match to this many roundings.
ROUNDINGS = 8

# Under a wrong mask that is soundly applied, no precision moves a weight by this share of itself.
SOUND = 0.25

# A fill nearer to 0 than this cannot be told from a mask that is missing.
SHALLOWEST_FILL = 3

# A lone key that is not the first of its multiples is often a multiple of a smaller tile by chance.
USUAL_TILE = 64

# The sorts of finding that come from a step of decoding, and the queries in such a step.
STEPS = {"step": 1, "chunk": 2}


def likely_cause(
    kernel: Kernel, clause: str, case: Case, finding: Finding, *, on_one_path: bool
) -> str | None:
    """`on_one_path` says that a case of this length passes with one other setting."""
    if finding.kind in STEPS:
        case = replace(case, q_len=STEPS[finding.kind] * kernel.declaration.len_multiple)
        case, on_one_path = replace(case, kv_len=max(case.kv_len, 2 * case.q_len)), True
    if clause == "mask-fill" and finding.kind == "leak" and (cause := _finite_fill(kernel, case)):
        return cause
    for telling in _telling_cases(kernel, case) if case.length <= MATCHED_UP_TO else ():
        if cause := _first_match(kernel, clause, telling, on_one_path):
            return cause
        if cells.in_matrix(kernel, telling):
            break
    return _from_cell(kernel, clause, case, finding)


def _telling_cases(kernel: Kernel, case: Case) -> Iterator[Case]:
    """Longer cases first, as they tell faults apart. Some faults need one query, or this very length."""
    unit = kernel.declaration.len_multiple
    queries, keys = (-(-count // unit) * unit for count in (MORE_QUERIES, MORE_KEYS))
    q_len, kv_len = case.q_len, case.kv_len
    shapes = [(q_len + queries, kv_len + (keys if q_len < kv_len else queries))]
    shapes += [(q_len, kv_len + keys)] * (q_len < kv_len or q_len == 1) + [(q_len, kv_len)]
    cases = (replace(case, q_len=q_len, kv_len=kv_len) for q_len, kv_len in shapes)
    return (each for each in cases if each.length >= SMALLEST_TILE and has_rows(kernel, each))


def _first_match(kernel: Kernel, clause: str, case: Case, on_one_path: bool) -> str | None:
    read = weights.matrix(kernel, case)
    rules = _from_softmax if kernel.declaration.softmax else _from_mask
    cause = rules(kernel, case, read, on_one_path)
    if cause or clause != "gradients" or not has_gradients(kernel, case):
        return cause
    cause = _from_mask(kernel, case, weights.in_backward(kernel, case), on_one_path=False)
    return cause and f"in the backward pass alone, {cause}"


def _from_softmax(kernel: Kernel, case: Case, read: Array, on_one_path: bool) -> str | None:
    """The mask's shape is blamed only if the weights are a softmax over the keys that have one."""
    reference = Reference(case, weights.flat_inputs(kernel, case), visibility(kernel, case))
    if cause := _from_weights(kernel, case, read, reference):
        return cause
    over_seen = softmax(np.where(read != 0, reference.logits, -np.inf))
    sound = _rows_match(kernel, case, read, over_seen, SOUND) | np.isnan(read[..., 0])
    if sound.all() and (cause := _from_mask(kernel, case, read, on_one_path)):
        return cause
    return _finite_fill(kernel, case) or _from_output(kernel, case)


def _rows_match(kernel: Kernel, case: Case, got: Array, want: Array, tolerance: float) -> Array:
    close = np.isclose(got, want, rtol=tolerance, atol=UNDERFLOW * (case.dtype == "float16"))
    return close.all(-1) | ~visibility(kernel, case).judged[:, None]


def _from_weights(kernel: Kernel, case: Case, read: Array, reference: Reference) -> str | None:
    """Faults in how the mask is applied, which give hidden keys or the sums particular values."""

    def match(want: Array) -> Array:
        return _rows_match(kernel, case, read, want, ROUNDINGS * rounding(case.dtype))

    right = match(reference.weights)
    if right.all():
        return None
    for want, cause in wrong_weights(case, reference):
        if match(want).all():
            return cause
    # Which rows reach a padded tail depends on the kernel, so the others may be right.
    tails = padded_tails(case, reference, visibility(kernel, case).position)
    return next((cause for want, cause in tails if (right | match(want)).all()), None)


def _from_mask(kernel: Kernel, case: Case, read: Array, on_one_path: bool) -> str | None:
    """Faults that apply a mask of the wrong shape, in all heads and batch rows or in some."""
    mask = visibility(kernel, case)
    seen = (read != 0) & np.isfinite(read)
    wrong = (seen != mask.cells()[:, None]) & mask.judged[:, None, :, None]
    wrong_heads = wrong.any((2, 3), keepdims=True)
    if not wrong_heads.any():
        return None
    for guess, cause in wrong_masks(kernel, case, on_one_path=on_one_path or not wrong_heads.all()):
        # A kernel may return anything for a row that its own mask leaves empty.
        rows = wrong_heads & (mask.judged & guess.any(-1))[:, None, :, None]
        if (wrong & rows).any() and not ((seen != guess[:, None]) & rows).any():
            return cause
    return None


def _from_output(kernel: Kernel, case: Case) -> str | None:
    """Faults that leave the mask alone and compute something else."""
    mask, got = visibility(kernel, case), change.ordinary_output(kernel, case)
    for changed, arrays, cause in wrong_calls(case, change.ordinary_inputs(kernel, case)):
        want = Reference(changed, arrays, mask)
        if excess(got, want.output, want.output_noise, mask.judged[:, None], case.dtype).max() <= 1:
            return cause
    return None


def _finite_fill(kernel: Kernel, case: Case) -> str | None:
    found = measured_fill(kernel, case) if case.length <= DENSE_LIMIT else None
    if found and found.level is not None and SHALLOWEST_FILL <= -found.level <= 2 * fill.reach(case):
        return f"a finite fill ({found.words}), which real logits can overcome"
    return None


def _from_cell(kernel: Kernel, clause: str, case: Case, finding: Finding) -> str | None:
    """Faults that show in the weights of the keys around the named one."""
    if finding.query is None or finding.key is None or finding.kind not in ("leak", "missing"):
        return None
    key, tile = finding.key, finding.key & -finding.key
    ahead = key - visibility(kernel, case).position[finding.query]
    at_edge = tile >= (SMALLEST_TILE if key == tile else USUAL_TILE) and ahead == (finding.kind == "leak")
    wrong_cells = 1
    if clause != "gradients" and case.length <= DENSE_LIMIT:
        longer = next(_telling_cases(kernel, case), case) if at_edge else case
        mask, near = visibility(kernel, longer), slice(max(key - SMALLEST_TILE, 0), key + SMALLEST_TILE)
        wrong = (weights.of_keys(kernel, longer, near) != 0) != mask.cells(keys=near)[:, None]
        wrong_cells = (wrong & mask.judged[:, None, :, None]).sum((2, 3)).max()
    if wrong_cells == 0 and clause == "mask-fill":
        return "a finite fill: the mask holds for small logits, and gives way to large ones"
    if wrong_cells == 0 and finding.kind == "missing":
        return "keys are skipped by their score: this one has a weight when the logits are alike"
    return f"off by one at a tile edge of {tile}" if at_edge and wrong_cells == 1 else None
