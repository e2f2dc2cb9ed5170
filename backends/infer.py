"""The declaration of an undecorated function, found by calling it. Whether it passes plays no part."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from causalcheck.backends.bridges import bridge_for
from causalcheck.backends.function import first_item
from causalcheck.backends.needs import missing_library
from causalcheck.backends.signatures import name_of
from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import SubjectError, UsageError
from causalcheck.specs.kernels.declaration import Declaration, Framework, Layout
from causalcheck.specs.watch import subject_call

# Either middle axis may hold the tokens. They differ in size, so that an output with the two swapped shows.
SHAPE = (2, 6, 8, 64)
AXES = "[batch, heads, tokens, head_dim]"
TOKEN_AXES: dict[Layout, int] = {"bshd": 1, "bhsd": 2}
# Attention mixes about 0.5 along its tokens. Rounding in 16 bits stays below this.
LEAST_MIXING = 0.02
# A fault that crosses heads mixes along both axes. One must lead by this factor to count as the tokens.
CLEAR_LEAD = 3

Call = Callable[[dict[str, Array]], Array]


class Inferred(NamedTuple):
    function: Callable[..., Any]
    declaration: Declaration
    notes: tuple[str, ...]
    """What was assumed."""


def infer(function: Callable[..., Any], features: frozenset[str]) -> Inferred:
    """What to check the function as. Raises where there can be no verdict."""
    rng = np.random.default_rng(0)
    inputs, others = ({name: rng.standard_normal(SHAPE, np.float32) for name in "qkv"} for _ in range(2))
    framework, output = _framework(function, inputs)
    if output.shape != SHAPE:
        raise SubjectError(
            f"{name_of(function)} returned shape {output.shape} for inputs of shape {SHAPE}. "
            "The output must be shaped like q."
        )
    call = partial(_call, function, framework)
    layout = _layout(call, inputs, others)
    if layout is None:
        reason = _obscurity(output, call(inputs))
        raise UsageError(
            f"The layout of {name_of(function)} is unclear: {reason}. Declare it, "
            f'as in @causalcheck.attention(framework="{framework}", layout="bhsd") for {AXES}, '
            'or "bshd" with heads and tokens swapped. Any other layout needs a wrapper.'
        )
    promotes = framework == "numpy" and output.dtype == np.float64
    dtypes = ["float32", "float64"] if promotes else ["float32"]
    notes = [
        f"It has no declaration. Assumed: softmax attention on {framework} arrays in {' and '.join(dtypes)}, "
        f"at any size and strides, and layout {layout}, as it mixes values along axis {TOKEN_AXES[layout]}. "
        "Other dtypes, q_len ≠ kv_len, GQA and gradients were not tried. To declare it, start from: "
        f'@causalcheck.attention(framework="{framework}", layout="{layout}", dtypes=["{dtypes[-1]}"])'
    ]
    if promotes:
        function = partial(_cast_back, function)
        notes.append(
            "It returns float64 for float32 inputs, and was checked with its output cast back. "
            "Dividing by np.sqrt(d) promotes in this way, and math.sqrt(d) does not."
        )
    declaration = Declaration(framework=framework, layout=layout, dtypes=dtypes, features=features)
    return Inferred(function, declaration, tuple(notes))


def _cast_back(function: Callable[..., Any], q: Array, k: Array, v: Array, **features: Any) -> object:
    output = first_item(function(q, k, v, **features))
    return output.astype(q.dtype) if isinstance(output, np.ndarray) and output.dtype == np.float64 else output


def _obscurity(output: Array, again: Array) -> str:
    """Why no axis stands out, from two outputs for the same inputs."""
    if not np.isfinite(output).any():
        return "its output is all NaN or infinite"
    if not np.allclose(output, again, atol=LEAST_MIXING, equal_nan=True):
        return "its output changes from call to call. If that is dropout, turn it off, as `.eval()` does"
    return "it does not mix values along axis 1 or 2 alone"


def _call(function: Callable[..., Any], framework: Framework, inputs: dict[str, Array]) -> Array:
    bridge = bridge_for(framework)
    with bridge.computing("float32", "cpu"):
        qkv = [bridge.send(inputs[name], "float32", "cpu") for name in "qkv"]
        with subject_call():
            output = first_item(function(*qkv))
            if not isinstance(output, bridge.ARRAY):
                raise SubjectError(f"returned {'None' if output is None else type(output).__name__}")
            return bridge.receive(output)


def _framework(function: Callable[..., Any], inputs: dict[str, Array]) -> tuple[Framework, Array]:
    """The first framework whose arrays the function takes and gives back, and its output."""
    refusals: dict[str, list[str]] = {}
    # A library that nothing has imported is hardly the one, and takes seconds to load: it comes last.
    for framework in sorted(get_args(Framework), key=lambda library: library not in sys.modules):
        if missing_library(framework):
            continue
        try:
            return framework, _call(function, framework, inputs)
        except SubjectError as error:
            refusals.setdefault(str(error).splitlines()[0].rstrip("."), []).append(framework)
    told = "; ".join(f"on {' or '.join(names)} arrays it {refusal}" for refusal, names in refusals.items())
    raise SubjectError(
        f"{name_of(function)} did not run on float32 q, k and v of shape {SHAPE} on the CPU: {told}. "
        "If it needs another device, dtype or size, declare that with @causalcheck.attention. "
        f"If it does not take {AXES}, wrap it, or check it as a layer with causalcheck.assert_causal."
    )


def _layout(call: Call, inputs: dict[str, Array], others: dict[str, Array]) -> Layout | None:
    """The layout whose token axis is the one along which values mix, if that is clear."""

    def influences(name: str) -> list[Array]:
        return [_influence(call, inputs, name, others[name], axis) for axis in TOKEN_AXES.values()]

    of_values = influences("v")
    blended = np.array([_blended(influence) for influence in of_values])
    if blended.max() < LEAST_MIXING:
        # Each output copies one value. Along the tokens, a faulty mask may make that another position's.
        return _leader(np.array([_moved(influence) for influence in of_values]))
    # Where values mix along both axes, the tokens are the one along which keys do too, or queries do not.
    return (
        _leader(blended)
        or _leader(np.array([_blended(influence) for influence in influences("k")]))
        or _leader(np.array([_blended(influence) for influence in influences("q")])[::-1])
    )


def _influence(call: Call, inputs: dict[str, Array], name: str, other: Array, axis: int) -> Array:
    """Cell [i, j] is the share that slice j of one input has in the changes of slice i of the output."""
    before = call(inputs).astype(np.float64)
    changes = []
    for index in range(SHAPE[axis]):
        changed = inputs[name].copy()
        changed.swapaxes(0, axis)[index] = other.swapaxes(0, axis)[index]
        with np.errstate(invalid="ignore"):
            change = np.nan_to_num(abs(call(inputs | {name: changed}) - before), posinf=0)
        changes.append(change.swapaxes(0, axis).mean((1, 2, 3)))
    matrix = np.stack(changes, axis=1)
    totals = matrix.sum(1, keepdims=True)
    return matrix / np.where(totals == 0, 1, totals)


def _blended(influence: Array) -> float:
    """How much of an output comes from slices other than its main one."""
    return float((influence.sum(1) - influence.max(1)).mean())


def _moved(influence: Array) -> float:
    """How much of an output comes from slices other than its own."""
    return float((influence.sum(1) - influence.diagonal()).mean())


def _leader(amounts: Array) -> Layout | None:
    clear = amounts.max() >= max(LEAST_MIXING, CLEAR_LEAD * amounts.min())
    return list(TOKEN_AXES)[amounts.argmax()] if clear else None
