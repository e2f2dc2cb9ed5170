"""Compiling JAX kernels quickly: a plan has hundreds of shapes, and most run for under a millisecond."""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

import jax
from jax.extend.core import jaxpr_as_fun

Attend = Callable[..., jax.Array]

# These choose how machine code is made, and leave the computation alone. They cut 200 ms a shape to 60.
QUICK_CODEGEN = (("xla_cpu_use_fusion_emitters", False), ("xla_cpu_parallel_codegen_split_count", 1))
# These cut that to 15 ms, and the code takes 2.5 times as long to run.
UNOPTIMISED = (("xla_backend_optimization_level", 0), ("xla_llvm_disable_expensive_passes", True))
# From this many logits, the calls of one case repay the optimiser.
WORTH_OPTIMISING = 2**22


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
        # Inlining JAX's own jitted helpers halves the time to trace, and brings every dot to the top level.
        with jax.disable_jit():
            if q.dtype != "float16":
                return function(q, k, v, **keywords)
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
    return jax.jit(function, static_argnames=static, compiler_options=_known_options(quick))


@cache
def _known_options(quick: bool) -> dict[str, Any]:
    """Those of our options that this release of XLA has. They come and go without notice."""
    options = dict(QUICK_CODEGEN + UNOPTIMISED * quick)
    if _accepts(options):
        return options
    return {name: value for name, value in options.items() if _accepts({name: value})}


def _accepts(options: dict[str, Any]) -> bool:
    try:
        with jax.default_device("cpu"):
            jax.jit(lambda: None, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
