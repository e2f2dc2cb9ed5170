import jax
import numpy as np
import pytest
import torch.nn.functional as F

import causalcheck
from causalcheck.backends.declare import as_kernel
from causalcheck.specs.errors import CausalcheckError


def textbook(q, k, v, sees=lambda i, j: j <= i):
    i, j = np.ogrid[: q.shape[2], : k.shape[2]]
    logits = np.where(sees(i, j), q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5, -np.inf)
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights @ v / weights.sum(-1, keepdims=True)


def in_bshd(function):
    return lambda q, k, v: function(*(x.swapaxes(1, 2) for x in (q, k, v))).swapaxes(1, 2)


def overwriting(q, k, v):
    q *= 2
    return textbook(q / 2, k, v)


@pytest.mark.parametrize(
    ("function", "framework", "layout"),
    [
        (textbook, "numpy", "bhsd"),
        (lambda q, k, v: (textbook(q, k, v), None), "numpy", "bhsd"),
        (lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), "torch", "bhsd"),
        (jax.jit(lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True)), "jax", "bshd"),
    ],
)
def test_framework_and_layout_are_found_and_stated(function, framework, layout):
    kernel = as_kernel(function)
    assert (kernel.declaration.framework, kernel.declaration.layout) == (framework, layout)
    line = f'@causalcheck.attention(framework="{framework}", layout="{layout}", dtypes=["float32"])'
    assert kernel.about.notes[0].endswith(line)


FAULTY = {
    "no mask": lambda q, k, v: textbook(q, k, v, lambda i, j: j >= 0),
    "transposed mask": lambda q, k, v: textbook(q, k, v, lambda i, j: j >= i),
    "a row of NaN": lambda q, k, v: textbook(q, k, v, lambda i, j: j < i),
    "sees key 0 only": lambda q, k, v: textbook(q, k, v, lambda i, j: j == 0),
    "sees two keys": lambda q, k, v: textbook(q, k, v, lambda i, j: (j <= i) & (j >= i - 1)),
    "reads the next head": lambda q, k, v: textbook(q, np.roll(k, 1, 1), np.roll(v, 1, 1)),
    "leaks a little across heads": lambda q, k, v: textbook(q, k, v + 0.01 * v.mean(1, keepdims=True)),
    "mixes values across heads": lambda q, k, v: textbook(q, k, v + v.mean(1, keepdims=True)),
    "mixes outputs across heads": lambda q, k, v: textbook(q, k, v).cumsum(1),
    "scales by the whole tensor": lambda q, k, v: textbook(q, k, v) / abs(v).max(),
    "overwrites q": overwriting,
}


@pytest.mark.parametrize("fault", FAULTY)
def test_a_faulty_function_gets_its_true_layout(fault):
    assert as_kernel(FAULTY[fault]).declaration.layout == "bhsd"
    assert as_kernel(in_bshd(FAULTY[fault])).declaration.layout == "bshd"


def test_an_unmasked_function_fails_although_it_looks_causal_along_its_heads():
    report = causalcheck.check(FAULTY["no mask"], profile="quick", clauses=["future-independence"])
    assert [result.outcome for result in report.results] == ["fail"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda q, k, v: v, "layout of <lambda> is unclear"),
        (lambda q, k, v: np.zeros_like(v), "is unclear"),
        (lambda q, k, v: v.cumsum(1).cumsum(2), "is unclear"),
        (lambda q, k, v: in_bshd(textbook)(q, k, v) + textbook(q, k, v), "is unclear"),
        (lambda q, k, v: np.random.default_rng().random(v.shape, np.float32), "If that is dropout"),
        (lambda q, k, v: v * np.nan, "all NaN"),
        (lambda q, k, v: textbook(q, k, v).swapaxes(1, 2), r"returned shape \(2, 8, 6, 64\)"),
        (lambda q, k, v: None, "on numpy or torch or jax arrays it returned None"),
        (lambda q, k, v: q.softmax(9), "on torch arrays it raised IndexError.*assert_causal"),
        (lambda q, k, v: exit(0), "raised SystemExit"),
    ],
)
def test_an_unclear_function_gets_no_verdict(function, message):
    with pytest.raises(CausalcheckError, match=message):
        as_kernel(function)


def test_every_parameter_that_is_not_exercised_is_named():
    kernel = as_kernel(lambda q, k, v, mask=None, *, causal=True, scale=None: textbook(q, k, v))
    assert kernel.declaration.features == {"scale"}
    assert kernel.about.notes[1].startswith("Not exercised: mask=None, causal=True.")


def test_a_numpy_function_that_promotes_passes_with_a_note():
    report = causalcheck.check(lambda q, k, v: textbook(q / np.sqrt(1), k, v), profile="quick")
    assert report.passed, report
    assert "returns float64 for float32 inputs" in report.run.subjects[0].about.notes[1]


def test_a_numpy_function_that_promotes_is_still_checked_on_float32_inputs():
    def leaks_in_float32(q, k, v):
        return textbook(q / np.sqrt(1), k, v, lambda i, j: j <= i + (q.dtype == np.float32))

    assert causalcheck.check(leaks_in_float32, profile="quick").run.verdict == "violated"
