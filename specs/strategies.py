"""Hypothesis strategies over `Case`, for `--fuzz` and for properties of your own."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, get_args

import hypothesis
from hypothesis import strategies as st

from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.kernels.case import FEATURES, Bias, Case, Padding, Strides
from causalcheck.specs.kernels.declaration import Declaration
from causalcheck.specs.kernels.inputs import random_inputs
from causalcheck.specs.kernels.reference import attention as reference

__all__ = ["cases", "random_inputs", "reference"]

T = TypeVar("T")

_HEAD_DIMS = (64, 32, 128, *range(1, 32), *range(40, 257, 8))
_FUZZED_UP_TO = 600


def cases(*, features: Iterable[str] = tuple(FEATURES), **limits: Any) -> st.SearchStrategy[Case]:
    """Cases that shrink towards short and plain.

    `features` names the keywords that may be on. `limits` are keywords of `@causalcheck.attention`. Without
    them, cases have every dtype, up to 300 tokens, q_len ≠ kv_len, GQA and grad mode.
    """
    features = frozenset(features)
    for unknown in features - FEATURES.keys():
        raise UsageError(f"There is no feature {unknown!r}. {suggest(unknown, FEATURES)}")
    widest = {
        "framework": "torch",
        "dtypes": list(DTYPES),
        "align": "bottom_right",
        "gqa": True,
        "max_len": 300,
    }
    differentiable = limits.get("framework") != "numpy"
    declared = Declaration(**{**widest, "grad": differentiable, **limits}, features=features)
    return _cases(declared, declared.max_len or _FUZZED_UP_TO).filter(declared.admits)


def sample(declaration: Declaration, count: int, seed: int) -> list[Case]:
    """Up to `count` different cases, the same for the same seed."""
    drawn: dict[str, Case] = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=4 * count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(_cases(declaration, _FUZZED_UP_TO))
    def collect(case: Case) -> None:
        if len(drawn) < count and declaration.admits(case):
            drawn.setdefault(case.label, case)

    collect()
    return sorted(drawn.values(), key=lambda case: case.length)


@st.composite
def _cases(draw: st.DrawFn, declared: Declaration, max_len: int) -> Case:
    def one_of(options: Sequence[T]) -> T:
        # Hypothesis mixes constants from whatever modules are loaded into its integers, but not into its
        # booleans. Drawing only those gives the same cases under the API, the CLI and pytest.
        bits = [draw(st.booleans()) for _ in range((len(options) - 1).bit_length())]
        return options[sum(bit << place for place, bit in enumerate(bits)) % len(options)]

    def feature(keyword: str, options: Sequence[T]) -> T | None:
        return one_of(options) if keyword in declared.features and one_of((False, False, True)) else None

    unit = declared.len_multiple
    lengths = range(unit, max(unit, min(max_len, declared.max_len or max_len)) + 1, unit)
    kv_len = one_of(lengths[: one_of((8, 70, len(lengths), len(lengths)))])
    q_len = one_of((kv_len, kv_len, unit, one_of(lengths))) if declared.align else kv_len
    kv_heads = one_of((1, 2, 3))
    return Case(
        q_len=q_len,
        kv_len=kv_len,
        batch=one_of((1, 2, 3)),
        heads=kv_heads * (one_of((1, 2, 3)) if declared.gqa else 1),
        kv_heads=kv_heads,
        head_dim=one_of(declared.head_dims or _HEAD_DIMS),
        dtype=one_of(declared.dtypes),
        scale=feature("scale", (0.125, 0.05, 0.3, 1.0)),
        window=feature("window", range(1, kv_len + 3)),
        padding=feature("key_mask", get_args(Padding)),
        segments=feature("segment_ids", range(1, 9)) if q_len == kv_len else None,
        softcap=feature("softcap", (30.0, 5.0, 50.0)),
        bias=feature("bias", get_args(Bias)),
        strides=one_of(get_args(Strides)),
        grad=declared.grad and draw(st.booleans()),
        seed=one_of(range(16)),
    )
