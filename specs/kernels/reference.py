"""Attention in float64, written for clarity, with the error that rounding may add to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property

import numpy as np
from threadpoolctl import ThreadpoolController

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.declaration import Align, Pattern
from causalcheck.specs.kernels.kernel import Arrays, Gradients
from causalcheck.specs.kernels.rounding import mean_square, rms
from causalcheck.specs.kernels.visibility import Visibility


def attention(
    case: Case, arrays: Arrays, align: Align | None = None, pattern: Pattern | None = None
) -> Array:
    """The right output for these inputs. A row with no visible key is zero."""
    mask = Visibility(case, align, pattern, arrays.key_mask, arrays.segment_ids)
    return Reference(case, arrays, mask).output


def softmax(logits: Array) -> Array:
    """Along the last axis. A row of −∞ gives zeros."""
    top = logits.max(-1, keepdims=True)
    powers = np.exp(logits - np.where(np.isfinite(top), top, 0))
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1)


def per_query_head(case: Case, array: Array) -> Array:
    """Repeats each key/value head for the query heads that read it."""
    return array if case.group == 1 else np.repeat(array, case.group, axis=1)


def per_kv_head(case: Case, array: Array) -> Array:
    """Sums over the query heads that read each key/value head."""
    return array if case.group == 1 else array.reshape(case.batch, case.kv_heads, -1, *array.shape[2:]).sum(2)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _one_thread() -> Iterator[None]:
    """BLAS threads spin long after each small product, and take the cores from the subject's own threads."""
    with _blas().limit(limits=1):
        yield


class Reference:
    """The steps of attention for some rows of one call.

    Each `*_noise` is the size of a row's error, in roundings: multiplied by the relative error of one
    rounding, it is the root mean square error of a kernel that rounds after every step.
    """

    @_one_thread()
    def __init__(
        self, case: Case, arrays: Arrays, mask: Visibility, rows: Array | slice = slice(None)
    ) -> None:
        self.case = case
        self.q = arrays.q[:, :, rows].astype(np.float64)
        self.k, self.v = (per_query_head(case, array.astype(np.float64)) for array in (arrays.k, arrays.v))
        self.visible = mask.cells(rows)[:, None]
        self.scores = case.logit_scale * (self.q @ self.k.mT)
        if case.softcap:
            self.scores = case.softcap * np.tanh(self.scores / case.softcap)
        self.logits = self.scores if arrays.bias is None else self.scores + arrays.bias[:, :, rows]
        self.weights = softmax(np.where(self.visible, self.logits, -np.inf))

    @cached_property
    @_one_thread()
    def output(self) -> Array:
        return self.weights @ self.v

    @cached_property
    def output_noise(self) -> Array:
        return self._weight_noise * self._spread + rms(self.output)

    @_one_thread()
    def gradients(self, cotangent: Array) -> tuple[Gradients, Gradients]:
        """The gradients of `sum(output · cotangent)`, and the noise of each of their rows."""
        case, weights, upstream = self.case, self.weights, cotangent.astype(np.float64)
        d_weights = upstream @ self.v.mT
        d_scores = weights * (d_weights - (weights * d_weights).sum(-1, keepdims=True))
        if case.softcap:
            d_scores *= 1 - (self.scores / case.softcap) ** 2
        exact = Gradients(
            case.logit_scale * (d_scores @ self.k),
            case.logit_scale * per_kv_head(case, d_scores.mT @ self.q),
            per_kv_head(case, weights.mT @ upstream),
        )

        # The subtraction in `d_scores` cancels, so its error follows its terms and not their difference.
        terms = np.abs(d_weights) + (np.linalg.norm(upstream, axis=-1) * self._spread)[..., None]
        terms += (weights * np.abs(d_weights)).sum(-1, keepdims=True)
        weight_variance = (weights * self._weight_noise[..., None]) ** 2
        score_variance = weight_variance * (case.logit_scale * terms) ** 2
        noise = Gradients(
            np.sqrt(np.matvec(score_variance, mean_square(self.k))),
            np.sqrt(per_kv_head(case, np.vecmat(mean_square(self.q), score_variance))),
            np.sqrt(per_kv_head(case, np.vecmat(mean_square(upstream), weight_variance))),
        )
        return exact, noise

    @cached_property
    @_one_thread()
    def _spread(self) -> Array:
        """How far a row's output moves if each of its weights is off by a random 100%."""
        return np.sqrt(np.matvec(self.weights**2, mean_square(self.v)))

    @cached_property
    def _weight_noise(self) -> Array:
        """The relative error of a row's weights. An absolute error in a logit is a relative one here."""
        dot_product = self.case.logit_scale * np.linalg.norm(self.q, axis=-1)
        size = np.where(self.visible, np.maximum(np.abs(self.scores), np.abs(self.logits)), 0).max(-1)
        log_sum = np.log1p(self.visible.sum(-1))
        return 1 + dot_product + size + log_sum
