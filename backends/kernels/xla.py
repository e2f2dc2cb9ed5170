"""Compiling JAX kernels quickly: a plan has hundreds of shapes, and most run for under a millisecond."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from typing import Any

import jax
from jax.extend.core import jaxpr_as_fun

Attend = Callable[..., jax.Array]

# These choose how machine code is made, and leave the computation alone. They cut 300 ms a shape to 25.
QUICK_CODEGEN = (
    ("xla_backend_optimization_level", 0),
    ("xla_cpu_use_fusion_emitters", False),
    ("xla_cpu_parallel_codegen_split_count", 1),
)
# Optimised code runs a third faster. From this many logits, a few calls repay its compilation.
WORTH_OPTIMISING = 2**23


def compiled(*static: str) -> Callable[[Attend], Attend]:
    """`jax.jit` on the CPU for a function of q, k and v in `bshd`, with these keywords static."""

    def decorate(function: Attend) -> Attend:
        def record(*qkv: jax.Array, **keywords: Any) -> tuple[jax.Array, Any]:
            return jax.vjp(partial(function, **keywords), *qkv)

        @wraps(function)
        def call(q: jax.Array, k: jax.Array, v: jax.Array, **keywords: Any) -> jax.Array:
            quick = q.size // q.shape[-1] * k.shape[1] < WORTH_OPTIMISING
            # Only an outermost jit takes compiler options, so gradients are taken inside it.
            attend = jax.custom_vjp(lambda *qkv: _jit(function, static, quick)(*qkv, **keywords))
            attend.defvjp(partial(_jit(record, static, quick), **keywords), _jit(_pull_back, (), quick))
            return attend(q, k, v)

        return call

    return decorate


def as_if_eager(function: Attend) -> Attend:
    """Lets a function that reaches `jax.nn.dot_product_attention` be compiled in float16 on the CPU.

    JAX asks for a dot algorithm that the CPU lacks, and on the error takes the default one. Under `jit` that
    error comes too late to be caught, and eager calls compile for over a second a shape. So we take the
    default algorithm ourselves.
    """

    @wraps(function)
    def call(q: jax.Array, k: jax.Array, v: jax.Array, **keywords: Any) -> jax.Array:
        if q.dtype != "float16":
            return function(q, k, v, **keywords)
        # Inlining JAX's own jitted helpers brings every dot to the top level.
        with jax.disable_jit():
            traced = jax.make_jaxpr(partial(function, **keywords))(q, k, v)
        steps = [
            step.replace(params={**step.params, "precision": None}) if "precision" in step.params else step
            for step in traced.jaxpr.eqns
        ]
        (output,) = jaxpr_as_fun(traced.replace(jaxpr=traced.jaxpr.replace(eqns=steps)))(q, k, v)
        return output

    return call


def _pull_back(pullback: Any, cotangent: jax.Array) -> tuple[jax.Array, ...]:
    return pullback(cotangent)


@cache
def _jit(function: Callable[..., Any], static: tuple[str, ...], quick: bool) -> Callable[..., Any]:
    return jax.jit(function, static_argnames=static, compiler_options=_known_options() if quick else None)


@cache
def _known_options() -> dict[str, Any]:
    """Those of `QUICK_CODEGEN` that this release of XLA has. Its options come and go without notice."""
    known = {}
    for name, value in QUICK_CODEGEN:
        with suppress(jax.errors.JaxRuntimeError), jax.default_device("cpu"):
            jax.jit(lambda: None, compiler_options={name: value}).lower().compile()
            known[name] = value
    return known
