"""The clause on the backward pass."""

from dataclasses import replace

import numpy as np

from causalcheck.specs.clause import clause
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.clauses.scope import has_gradients
from causalcheck.specs.kernels.inputs import normal, q_shape, random_inputs
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.probes import fill, future, gradient
from causalcheck.specs.kernels.reference import Reference
from causalcheck.specs.kernels.rounding import excess
from causalcheck.specs.kernels.visibility import visibility
from causalcheck.specs.kernels.wording import Row, first_row, hidden_key, share_of_rows
from causalcheck.specs.result import Finding

# Past this length, random inputs dilute a wrong cell below rounding, and only the checksum is worth a call.
RANDOM_UP_TO = 257

# Sharper rows than this would drown the others in dk and dv.
SHARPEST = 4

# Brings logits at the edge of the mask's range down to a few units.
TAME = 2.0**-14

# A residual that is this like one token's term names that token. Chance reaches about 0.8.
LIKENESS = 0.9


@clause("gradients", applies=has_gradients, needs="grad=True")
def gradients(kernel: Kernel, case: Case) -> Finding | None:
    """Gradients to hidden positions are exactly 0, and the rest match the reference."""
    if not kernel.declaration.softmax:
        return _to_hidden(kernel, case)
    named, unnamed = _checksum(kernel, case) if case.head_dim >= gradient.SMALLEST_HEAD else (None, None)
    if named or case.length > RANDOM_UP_TO:
        return named or unnamed
    return (
        _to_hidden(kernel, case) or _past_the_fill(kernel, case) or _on_random_inputs(kernel, case) or unnamed
    )


def _to_hidden(kernel: Kernel, case: Case) -> Finding | None:
    """Sends a gradient into some rows only, and looks where it arrives."""
    mask, ordinary = visibility(kernel, case), random_inputs(case, sharpest=1)
    for cut in future.cuts(kernel, case):
        arrays, kept = ordinary, cut.kept[..., None]
        if kernel.declaration.softmax:
            # The backward pass has a fill of its own. Rows that see the large keys are kept tame.
            q = np.where(kept, arrays.q, arrays.q * TAME)
            arrays = replace(arrays, q=q, k=future.with_large_keys(kernel, case, arrays, cut).k)
        dq, dk, dv = kernel.vjp(case, arrays, normal(case, "cotangent", q_shape(case)) * kept)
        for name, values in (("dv", dv), ("dk", dk)):
            if place := first_row(cut.hidden & (values != 0).any(-1)):
                row = Row(place.batch, place.head * case.group, int(cut.anchors[place[:2]]))
                seen = (
                    f"{row.name(case)} or an earlier one sends a gradient to "
                    f"{hidden_key(mask, row, place.query)} ({name} is {np.abs(values[place]).max():.3g})"
                )
                return row.finding("leak", seen, key=place.query)
        if other := first_row(~cut.kept & (dq != 0).any(-1)):
            size = np.abs(dq[other]).max()
            return other.finding(
                "leak", f"{other.name(case)} gets a gradient of {size:.3g} from other rows (dq)"
            )
    return None


def _past_the_fill(kernel: Kernel, case: Case) -> Finding | None:
    """Sends a gradient into one row whose visible logits lie below any finite fill."""
    mask = visibility(kernel, case)
    queries = mask.with_hidden_keys[-1:]
    if not len(queries):
        return None
    cotangent = np.zeros(q_shape(case), np.float32)
    cotangent[0, :, queries, 0] = 1
    dv = kernel.vjp(case, fill.inputs(kernel, case, queries, -1), cotangent).v[:1, :, :, 0]
    if not (place := first_row((dv != 0) & ~mask.row(0, queries[0]))):
        return None
    row = Row(0, place.head * case.group, int(queries[0]))
    seen = (
        f"{row.name(case)} sends a gradient to {hidden_key(mask, row, place.query)}, "
        f"with logits of −{fill.reach(case):,.0f} on its visible keys (dv is {dv[place]:.3g})"
    )
    return row.finding("leak", seen, key=place.query)


def _checksum(kernel: Kernel, case: Case) -> tuple[Finding | None, Finding | None]:
    """A wrong cell that the checksum can name, and a wrong row that it cannot."""
    unnamed = None
    for residual in gradient.read(kernel, case):
        wrong = residual.wrong
        if not (place := first_row(wrong)):
            continue
        if named := _named_cell(kernel, case, residual, place):
            return named, None
        noun = "query" if residual.name == "dq" else "key"
        seen = (
            f"{residual.name} of {place.name(case, noun)} is off by "
            f"{np.abs(residual.values[place]).max():.3g} of one cell's share ({share_of_rows(wrong)}): "
            "several cells are wrong, or the precision is too low"
        )
        unnamed = unnamed or _mismatch(residual.name, place, seen)
    return None, unnamed


def _named_cell(kernel: Kernel, case: Case, residual: gradient.Residual, place: Row) -> Finding | None:
    """The one cell whose term is the whole residual of this row, if there is such a cell."""
    by_query = residual.name == "dq"
    first = place.head // case.group if by_query else place.head * case.group
    terms = residual.terms[place.batch, first : first + (1 if by_query else case.group)]
    values = residual.values[place]
    with np.errstate(all="ignore"):
        likeness = np.nan_to_num(terms @ values / np.linalg.norm(terms, axis=-1) / np.linalg.norm(values))
    head, token = map(int, np.unravel_index(np.abs(likeness).argmax(), likeness.shape))
    if abs(likeness[head, token]) < LIKENESS:
        return None
    row, key = (place, token) if by_query else (Row(place.batch, first + head, token), place.query)
    mask = visibility(kernel, case)
    if not mask.row(row.batch, row.query)[key]:
        kind, verb = "leak", f"sees {hidden_key(mask, row, key)},"
    else:
        kind, verb = "missing", f"misses or misweighs key {key}, which it should see,"
    seen = f"{row.name(case)} {verb} in the backward pass ({residual.name}: {share_of_rows(residual.wrong)})"
    return row.finding(kind, seen, key=key, extent=f"{residual.name} from query {row.query} key {key}")


def _on_random_inputs(kernel: Kernel, case: Case) -> Finding | None:
    mask, arrays = visibility(kernel, case), random_inputs(case, sharpest=SHARPEST)
    cotangent = normal(case, "cotangent", q_shape(case)) * mask.judged[:, None, :, None]
    exact, noise = Reference(case, arrays, mask).gradients(cotangent)
    for name, got, want, row_noise in zip(
        ("dq", "dk", "dv"), kernel.vjp(case, arrays, cotangent), exact, noise, strict=True
    ):
        errors = excess(got, want, row_noise, np.array(True), case.dtype)
        if place := first_row((errors > 1) & (errors == errors.max())):
            seen = (
                f"{name} of {place.name(case, 'query' if name == 'dq' else 'key')} is off by "
                f"{np.abs(got[place] - want[place]).max():.3g} on random inputs, "
                f"{errors[place]:,.1f} times what {case.dtype} precision explains"
            )
            return _mismatch(name, place, seen)
    return None


def _mismatch(name: str, place: Row, seen: str) -> Finding:
    finding = place.finding("mismatch", seen)
    return finding if name == "dq" else replace(finding, query=None, key=place.query)
