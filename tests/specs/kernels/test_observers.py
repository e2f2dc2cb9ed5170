import numpy as np
import pytest

import causalcheck
from causalcheck.backends.declare import as_kernel
from causalcheck.specs.kernels import observers
from tests.subjects.dense import Dense, added, lowest, selected, softmax_or_zeros
from tests.subjects.tiled import Tiled


def read(observer, kernel, *features, **declaration):
    reading = observer.measure(as_kernel(kernel.declared(*features, **declaration)), 0)
    return reading.value, reading.holds


@pytest.mark.parametrize(
    ("hide", "words"),
    [
        (selected(-np.inf), "−∞ selected"),
        (added(-np.inf), "−∞ added"),
        (selected(lowest), "finfo.min selected"),
        (selected(lambda call: 0.7 * lowest(call)), "−0.7·max selected"),
        (added(-1e9), "−1e9 added"),
        (added(-100.0), "−100 added"),
        (selected(0.0), "0 selected"),
        (added(0.0), "no mask"),
    ],
)
def test_the_fill_is_measured(hide, words):
    assert read(observers.fill, Dense(hide=hide), "scale") == (words, "∞" in words)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (Dense(weigh=softmax_or_zeros), "zeros"),
        (Dense(), "NaN"),
        (Dense(hide=selected(lowest)), "mean of all V"),
    ],
)
def test_what_an_empty_row_returns_is_measured(kernel, words):
    assert read(observers.empty_rows, kernel, "key_mask") == (words, words == "zeros")


def _drop_nan(call):
    return call.but(k=call.k.nan_to_num(), v=call.v.nan_to_num())


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (Dense(prepare=_drop_nan), "contained"),
        (Dense(), "spreads from V"),
        (Dense(hide=added(-np.inf)), "spreads from K and V"),
    ],
)
def test_the_reach_of_a_hidden_nan_is_measured(kernel, words):
    assert read(observers.hidden_nan, kernel) == (words, words == "contained")


@pytest.mark.parametrize(
    ("rule", "reading"),
    [
        (lambda c: c.j <= c.i, ("top-left", False)),
        (lambda c: c.j <= c.i + c.call.kv_len - c.call.q_len, ("bottom-right", True)),
        (lambda c: (c.j <= c.i) | (c.call.q_len != c.call.kv_len), ("neither", False)),
        (lambda c: c.j <= c.i.reshape(c.j.T.shape), ("refused", True)),
    ],
)
def test_an_undeclared_diagonal_is_measured(rule, reading):
    assert read(observers.diagonal, Tiled(mask=rule)) == reading


def test_an_observation_fails_the_gate_only_if_it_is_required():
    kernel = Dense(hide=added(-1e9)).declared(max_len=17)
    assert causalcheck.check(kernel, profile="quick").passed
    assert causalcheck.check(kernel, profile="quick", require="fill").run.verdict == "violated"
