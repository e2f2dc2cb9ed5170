"""Conditions that several clauses put on a case."""

from causalcheck.specs.kernels.case import CHEAP, Case
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.visibility import visibility

NEEDS_SOFTMAX = "a softmax kernel and a supported case"


def has_rows(kernel: Kernel, case: Case) -> bool:
    """Whether the kernel takes the case, and some query in it sees a key and is not padding."""
    return kernel.declaration.admits(case) and bool(visibility(kernel, case).judged.any())


def has_gradients(kernel: Kernel, case: Case) -> bool:
    """A row with no visible key may be NaN, which would spread to every gradient."""
    return case.grad and has_rows(kernel, case) and bool(visibility(kernel, case).count.all())


def uses_softmax(kernel: Kernel, case: Case) -> bool:
    return kernel.declaration.softmax and has_rows(kernel, case)


def cheap_or_plain(case: Case) -> bool:
    """Whether to spend a call on arithmetic, which hiding keys or recording gradients does not change."""
    return case.length <= CHEAP or not (case.features or case.grad)
