"""Compiling JAX kernels quickly: a plan has hundreds of shapes, and most run for under a millisecond."""

import math
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

import jax
from jax.extend.core import jaxpr_as_fun

Attend = Callable[..., jax.Array]

# Each option chooses how machine code is made, leaves the computation alone, and pays below so many logits.
QUICK_CODEGEN = (
    # These cut 200 ms a shape to 60. With several heads, the code takes twice as long to run.
    ("xla_cpu_use_fusion_emitters", False, 3 * 2**23),
    ("xla_cpu_parallel_codegen_split_count", 1, math.inf),
    # These cut that to 15 ms, and the code takes 2.5 times as long again.
    ("xla_backend_optimization_level", 0, 2**22),
    ("xla_llvm_disable_expensive_passes", True, 2**22),
)

Options = tuple[tuple[str, Any], ...]


def compiled(*static: str) -> Callable[[Attend], Attend]:
    """`jax.jit` on the CPU for a function of q, k and v in `bshd`, with these keywords static."""

    def decorate(function: Attend) -> Attend:
        def record(*qkv: jax.Array, **keywords: Any) -> tuple[jax.Array, Any]:
            return jax.vjp(partial(function, **keywords), *qkv)

        @wraps(function)
        def call(q: jax.Array, k: jax.Array, v: jax.Array, **keywords: Any) -> jax.Array:
            logits = q.size // q.shape[-1] * k.shape[1]
            options = _known(tuple((name, value) for name, value, most in QUICK_CODEGEN if logits < most))
            forward = partial(_jit(function, static, options), **keywords)
            if not isinstance(q, jax.core.Tracer):
                return forward(q, k, v)
            # Only an outermost jit takes compiler options, so gradients are taken inside it.
            attend = jax.custom_vjp(lambda *qkv: forward(*qkv))
            attend.defvjp(partial(_jit(record, static, options), **keywords), _jit(_pull_back, (), options))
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
def _jit(function: Callable[..., Any], static: tuple[str, ...], options: Options) -> Callable[..., Any]:
    return jax.jit(function, static_argnames=static, compiler_options=dict(options))


@cache
def _known(options: Options) -> Options:
    """Those of the options that this release of XLA has. They come and go without notice."""
    try:
        with jax.default_device("cpu"):
            jax.jit(lambda: None, compiler_options=dict(options)).lower().compile()
    except jax.errors.JaxRuntimeError:
        return () if len(options) == 1 else tuple(option for option in options if _known((option,)))
    return options
