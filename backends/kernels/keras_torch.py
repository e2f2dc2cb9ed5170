"""Keras attention on PyTorch."""

from causalcheck.backends.kernels.keras import causal_on, declare, with_features
from causalcheck.backends.kernels.masks import fits_if_masked
from causalcheck.specs.kernels.case import Case


def _takes(case: Case) -> bool:
    """Here Keras refuses a bias beside a mask."""
    return fits_if_masked(case) and (case.bias is None or set(case.features) <= {"bias", "scale"})


attend = declare(framework="torch", supports=_takes)(with_features(causal_on("torch")))
