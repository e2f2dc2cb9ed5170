"""Measures what a kernel puts in place of a hidden logit, by finding where its mask gives way."""

from dataclasses import dataclass

import numpy as np

from causalcheck.specs.dtypes import largest, rounded
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.inputs import crafted_inputs
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.visibility import visibility

# The search halves a scale that is linear near 0 and logarithmic far from it. This gives four digits.
HALVINGS = 20

# A fill is named after a multiple of a dtype's largest value if it lies this near to one.
NEAR = 0.02


@dataclass(frozen=True)
class Fill:
    """What a kernel does to a hidden logit."""

    level: float | None
    """None if it is finite, but lower than any logit that the inputs can make."""
    added: bool
    dtype: str

    @property
    def words(self) -> str:
        if self.level == 0 and self.added:
            return "no mask"
        return f"{self._level_words} {'added' if self.added else 'selected'}"

    @property
    def _level_words(self) -> str:
        if self.level is None:
            return "finite"
        for dtype in (self.dtype, "float32"):
            for share, name in ((1, "finfo.min"), (0.7, "−0.7·max")):
                if abs(self.level / largest(dtype) + share) < NEAR:
                    return name
        words = f"{self.level:.0f}" if self.level > -1000 else f"{self.level:.2g}"
        return words.replace("inf", "∞").replace("e+0", "e").replace("e+", "e").replace("-", "−")


def measured_fill(kernel: Kernel, case: Case) -> Fill | None:
    """Lowers a query's visible logits until a hidden key at 0 outweighs them. None if no key is hidden."""
    mask = visibility(kernel, case)
    queries = mask.with_hidden_keys
    if not len(queries):
        return None
    visible = mask.row(0, queries[0])
    one_visible, one_hidden = (np.arange(case.kv_len) == side.argmax() for side in (visible, ~visible))
    # A tie counts as a leak, as it is all that a fill of `finfo.min` allows.
    v = (1.03125 * one_hidden - one_visible)[:, None]
    q = 2.0 ** np.ceil(-np.log2(case.logit_scale))
    q = min(q, 1.0) if case.dtype == "float16" else q

    def lead(visible_logit: float, hidden_logit: float = 0.0) -> float:
        k = rounded(np.where(visible, visible_logit, hidden_logit) / (q * case.logit_scale), case.dtype)
        return float(
            kernel.forward(case, crafted_inputs(case, np.full(1, q), k[:, None], v))[0, 0, queries[0], 0]
        )

    # A selected fill replaces even an infinite logit. An added one lets it through.
    added = not np.isclose(lead(0, np.inf), lead(0), rtol=NEAR, atol=NEAR)
    deepest = largest(case.dtype) * min(1, case.logit_scale)
    if not lead(-deepest) > 0:
        return Fill(None if lead(-np.inf) > 0 else -np.inf, added, case.dtype)
    low, high = -np.arcsinh(64.0), np.arcsinh(deepest)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if lead(-np.sinh(middle)) > 0 else (middle, high)
    return Fill(float(np.round(-np.sinh(high))) + 0.0, added, case.dtype)
