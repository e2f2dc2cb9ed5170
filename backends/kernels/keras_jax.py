"""Keras attention on JAX."""

from causalcheck.backends.kernels.keras import causal_on, declare, with_features
from causalcheck.backends.kernels.xla import as_if_eager, compiled
from causalcheck.specs.kernels.case import DENSE_LIMIT

attend = declare(framework="jax", max_len=DENSE_LIMIT)(
    with_features(compiled()(as_if_eager(causal_on("jax"))))
)
