"""Names the likely cause of a finding. Each rule predicts what a known fault would do, and must match exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import FEATURES, Case
from causalcheck.specs.kernels.clauses.scope import has_rows
from causalcheck.specs.kernels.inputs import masks
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.observers import measured_fill
from causalcheck.specs.kernels.probes import change, fill, weights
from causalcheck.specs.kernels.probes.survey import survey
from causalcheck.specs.kernels.reference import Reference, softmax
from causalcheck.specs.kernels.rounding import excess, rounding
from causalcheck.specs.kernels.visibility import Visibility, visibility
from causalcheck.specs.result import Finding

# On a few tokens many faults look alike, so rules are matched on at least this many.
TELLING_LENGTH = 24

# Up to this length, every weight is read and compared.
MATCHED_UP_TO = 600

TILES = (256, 128, 64, 32, 16, 8)
SHIFTS = (1, -1, 2, -2)

# Predicted weights must match to this many roundings.
ROUNDINGS = 8


def likely_cause(kernel: Kernel, case: Case, finding: Finding, other_paths: Sequence[str]) -> str | None:
    """`other_paths` are the nearest settings that pass."""
    telling = _lengthened(kernel, case)
    if case.length > MATCHED_UP_TO:
        return tile_edge(kernel, case, finding)
    if not kernel.declaration.softmax:
        return _from_mask(kernel, telling, other_paths)
    return (
        _from_weights(kernel, telling)
        or _from_mask(kernel, telling, other_paths)
        or tile_edge(kernel, case, finding)
        or _from_output(kernel, telling)
        or _finite_fill(kernel, case, finding)
    )


def tile_edge(kernel: Kernel, case: Case, finding: Finding) -> str | None:
    """The first wrong cell is the first key of a tile, seen by the query before it or missed by its own."""
    if finding.query is None or not finding.key or finding.kind not in ("leak", "missing"):
        return None
    tile = finding.key & -finding.key
    ahead = finding.key - visibility(kernel, case).position[finding.query]
    if tile >= TILES[-1] and ahead == (1 if finding.kind == "leak" else 0):
        return f"off by one at a tile edge of {tile}"
    return None


def _lengthened(kernel: Kernel, case: Case) -> Case:
    unit = kernel.declaration.len_multiple
    extra = max(0, -(-(TELLING_LENGTH - case.length) // unit) * unit)
    longer = replace(
        case, q_len=case.q_len + (extra if case.q_len > 1 or case.square else 0), kv_len=case.kv_len + extra
    )
    return longer if has_rows(kernel, longer) else case


def _from_weights(kernel: Kernel, case: Case) -> str | None:
    """Faults in how the mask is applied, which give hidden keys or the sums particular values."""
    mask, got = visibility(kernel, case), weights.matrix(kernel, case)
    reference = Reference(case, weights.flat_inputs(kernel, case), mask)
    logits, visible = reference.logits, reference.visible

    def matches(want: Array) -> bool:
        close = np.isclose(got, want, rtol=ROUNDINGS * rounding(case.dtype), atol=0)
        return bool(close.all(-1)[np.broadcast_to(mask.judged[:, None], got.shape[:3])].all())

    def predictions() -> Iterator[tuple[Array, str]]:
        yield (
            softmax(np.where(visible, logits, 0)),
            ("a 0 fill: hidden logits are set to 0, not −∞, and softmax gives each the weight of exp(0) = 1"),
        )
        yield softmax(logits + visible), "a boolean mask added to the logits as 0 and 1, which hides nothing"
        yield (
            softmax(logits) * visible,
            "the mask is applied after the softmax, so hidden keys stay in its sum",
        )
        if case.softcap:
            yield (
                softmax(np.where(visible, logits, -case.softcap)),
                (f"the softcap is applied after the mask, and turns −∞ into −{case.softcap:g}"),
            )

    if matches(reference.weights):
        return None
    return next((cause for want, cause in predictions() if matches(want)), None)


def _from_mask(kernel: Kernel, case: Case, other_paths: Sequence[str]) -> str | None:
    """Faults that apply a sound mask of the wrong shape."""
    mask, got = visibility(kernel, case), weights.matrix(kernel, case)

    def matches(cells: Array) -> bool:
        # A kernel may return anything for a row that its own mask leaves empty.
        rows = mask.judged & cells.any(-1)
        return bool(rows.any()) and not (((got != 0) != cells[:, None]).any(-1) & rows[:, None]).any()

    right = mask.cells()
    if not ((got != 0) != right[:, None]).any(-1)[np.broadcast_to(mask.judged[:, None], got.shape[:3])].any():
        return None
    for cells, cause in _wrong_masks(kernel, case, mask, bool(other_paths)):
        if matches(cells) and (cells != right)[mask.judged].any():
            return cause
    # The mask may be dropped in later heads or batch rows alone.
    wrong = (((got != 0) != right[:, None]).any(-1) & mask.judged[:, None]).any(-1)
    if ((got != 0).all(-1) | ~mask.judged[:, None])[wrong].all():
        return "the mask is dropped on one path: some heads or batch rows see every key"
    return None


def _wrong_masks(
    kernel: Kernel, case: Case, mask: Visibility, on_one_path: bool
) -> Iterator[tuple[Array, str]]:
    declared = kernel.declaration
    p, j = mask.position[:, None], np.arange(case.kv_len)[None]

    def cells(changed: Case, *, causal: bool = True, align: bool = True) -> Array:
        key_mask, segment_ids = masks(case)
        return Visibility(
            changed,
            declared.align if align else "top_left" if declared.align == "bottom_right" else "bottom_right",
            declared.pattern if causal else _everything,
            key_mask if changed.padding else None,
            segment_ids if changed.segments else None,
        ).cells()

    features = cells(case, causal=False)
    dropped = "the mask is dropped on one path" if on_one_path else "no causal mask is applied"
    yield features, dropped
    yield np.ones_like(features), dropped
    if not case.square:
        other = "top-left" if declared.align == "bottom_right" else "bottom-right"
        yield (
            cells(case, align=False),
            f"wrong alignment: the diagonal is {other}, but {declared.align} is declared",
        )
    for keyword in ("window", "key_mask", "segment_ids"):
        if keyword in case.features:
            yield cells(replace(case, **{FEATURES[keyword]: None})), f"{keyword} is ignored"
    for shift in SHIFTS:
        if case.window and case.window + shift > 0:
            amount = "one" if abs(shift) == 1 else abs(shift)
            yield (
                cells(replace(case, window=case.window + shift)),
                (
                    f"window off by {amount}: a query sees {case.window + shift} keys, itself included, not {case.window}"
                ),
            )
        yield (
            features & (j <= p + shift),
            f"a shifted diagonal: the mask is j <= i {'+' if shift > 0 else '−'} {abs(shift)}",
        )
    yield features & (j >= p), "the mask is transposed: each query sees its future and not its past"
    yield ~mask.cells(), "the mask's polarity is inverted: hidden keys are seen, and visible ones are not"
    for tile in TILES:
        yield (
            features & (j // tile <= p // tile),
            f"the diagonal tile of {tile} keys is not masked: it is seen up to the tile edge",
        )
        if case.window:
            whole = cells(replace(case, window=None)) & (j // tile >= (p - case.window + 1) // tile)
            yield whole, f"the window is rounded out to a tile edge of {tile}"


def _everything(queries: Array, keys: Array) -> Array:
    return np.ones((1, 1), bool)


def _from_output(kernel: Kernel, case: Case) -> str | None:
    """Faults that leave the mask alone and compute something else."""
    mask, arrays = visibility(kernel, case), change.ordinary_inputs(kernel, case)
    got = change.ordinary_output(kernel, case)
    tiled = np.arange(case.heads) % case.kv_heads
    predictions = [
        (case, arrays, None),
        (
            replace(case, kv_heads=case.heads),
            replace(arrays, k=arrays.k[:, tiled], v=arrays.v[:, tiled]),
            "wrong GQA grouping: query head h reads key head h % kv_heads, not h // (heads / kv_heads)",
        ),
        (replace(case, scale=None), arrays, "scale is ignored"),
        (replace(case, scale=1.0), arrays, "q·k is not scaled by 1/√head_dim"),
        (replace(case, softcap=None), arrays, "softcap is ignored"),
        (case, replace(arrays, bias=None), "bias is ignored"),
    ]
    for changed, inputs, cause in predictions:
        reference = Reference(changed, inputs, mask)
        if excess(got, reference.output, reference.output_noise, mask.judged[:, None], case.dtype).max() <= 1:
            return cause
    return None


def _finite_fill(kernel: Kernel, case: Case, finding: Finding) -> str | None:
    if finding.kind != "leak" or (
        (wrong := survey(kernel, case).wrong) and wrong.weight and wrong.weight > 1e-3
    ):
        return None
    found = measured_fill(kernel, case)
    if found and found.level is not None and 0 < -found.level <= 2 * fill.reach(case):
        return f"a finite fill: hidden logits get {found.words}, which real logits can overcome"
    return None
