"""The worked example of Amit Shekhar's article "Causal Masking in Attention" (Outcome School)."""

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.reference import softmax

TOKENS = ("I", "love", "teaching", "AI")

SCORES = (
    (2.0, 1.0, 3.0, 0.5),
    (1.5, 2.5, 0.5, 1.0),
    (0.2, 1.0, 2.0, 1.5),
    (0.1, 0.3, 0.7, 2.5),
)

PRINTED = {
    "teaching": (0.09, 0.24, 0.67, 0.0),
    "AI": (0.06, 0.08, 0.15, 0.71),
}
"""The article's illustrative weights for the last two tokens. The spec uses the exact ones."""


def weights(fill: float = -np.inf) -> Array:
    """The example's weights when the scores of future tokens are replaced by `fill`."""
    return softmax(np.where(np.tri(len(TOKENS), dtype=bool), SCORES, fill))
