"""Memory layouts other than the contiguous one, for frameworks that have views."""

from collections.abc import Callable, Sequence
from typing import Any

from causalcheck.specs.kernels.case import Strides

# Lies beside a sliced view, so that a kernel that ignores strides reads something plainly wrong.
BYSTANDER = 7.0


def allocate(shape: Sequence[int], strides: Strides, empty: Callable[[tuple[int, ...]], Any]) -> Any:
    """An unfilled array of this shape and layout, made from the buffer that `empty` returns."""
    if strides == "contiguous":
        return empty(tuple(shape))
    batch, outer, inner, size = shape
    if strides == "transposed":
        return empty((batch, inner, outer, size)).swapaxes(1, 2)
    buffer = empty((batch, outer, inner, 3 * size))
    buffer[...] = BYSTANDER
    return buffer[..., size : 2 * size]
