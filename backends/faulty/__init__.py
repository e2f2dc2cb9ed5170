"""Kernels that are broken on purpose, to show what each kind of failure looks like.

Only `load` imports NumPy.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from causalcheck.specs.errors import UsageError, suggest

if TYPE_CHECKING:
    from causalcheck.specs.kernels.kernel import Kernel

PREFIX = "faulty:"

_SUMMARIES = {
    "zero-fill": "Sets hidden scores to 0, not to −∞",
    "no-mask": "Applies no mask",
    "one-ahead": "Lets each query see the next key",
    "finite-fill": "Adds −10,000 to hidden scores, which large logits overcome",
    "mask-after-softmax": "Zeroes hidden weights after the softmax",
    "top-left": "Declares the bottom-right diagonal, and uses the top-left one",
    "wide-window": "Keeps one key too many in its window",
    "tile-edge": "Lets the last query of each tile of 1,024 see the next key",
    "padding-drops-mask": "Uses a padding mask in place of the causal one",
    "packing-leak": "Lets each packed document see the last token of the one before",
    "tiled-heads": "Tiles key/value heads where it should interleave them",
    "future-scale": "Quantises values with a scale taken over the whole sequence",
}


def catalogue() -> dict[str, str]:
    """What is wrong with each subject, by its full name."""
    return {PREFIX + name: summary for name, summary in _SUMMARIES.items()}


def expand(name: str) -> list[str]:
    """Every subject for `faulty:all`; otherwise the name itself."""
    return list(catalogue()) if name == f"{PREFIX}all" else [name]


def validate(name: str) -> None:
    """Raises `UsageError`, with the nearest names, unless there is such a subject."""
    if name not in catalogue():
        advice = suggest(name.removeprefix(PREFIX), _SUMMARIES)
        raise UsageError(f"There is no broken subject {name!r}. {advice}")


def load(name: str) -> Kernel:
    """The subject of this name."""
    validate(name)
    from causalcheck.backends.declare import as_kernel
    from causalcheck.backends.faulty import kernels

    kernel = as_kernel(getattr(kernels, name.removeprefix(PREFIX).replace("-", "_")))
    return replace(kernel, about=replace(kernel.about, summary=f"Broken on purpose. {catalogue()[name]}"))
