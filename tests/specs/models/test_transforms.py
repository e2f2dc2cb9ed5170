"""Transforms with rounded tables pass, and faint leaks beside them or without them do not."""

import numpy as np
import pytest
import torch
from torch import nn

import causalcheck
from tests.specs.models.verdicts import finding
from tests.specs.models.zoo import WIDTH, Apply, ahead, at, floats, stack, tokens


def convolved(x, taps=5):
    """NumPy transforms the filter in float32, whatever the input's type."""
    size = 2 * x.shape[1]
    spectrum = np.fft.rfft(np.linspace(1, 0.1, taps, dtype="float32"), size)[:, None]
    return np.fft.irfft(np.fft.rfft(x, size, 1) * spectrum, size, 1)[:, : x.shape[1]]


def by_matrices():
    def convolve(self, x):
        u, k = (nn.functional.pad(each, (0, 0, 0, 32 - each.shape[-2])) for each in (x, self.taps))
        a, b, c, d = self.cos @ u, self.sin @ u, self.cos @ k, self.sin @ k
        return ((self.cos @ (a * c - b * d) + self.sin @ (a * d + b * c)) / 32)[:, : x.shape[1]]

    dft = torch.fft.fft(torch.eye(32))
    return Apply(
        convolve, cos=dft.real.clone(), sin=dft.imag.clone(), taps=nn.Parameter(floats(16, WIDTH) / 4)
    )


def through_numpy():
    return Apply(lambda m, x: torch.from_numpy(convolved(x.detach().numpy())).to(x.dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [6, 16, 100])
def test_a_filter_that_is_transformed_in_float32_passes(dtype, length):
    assert causalcheck.assert_causal(convolved, floats(2, length, 4).numpy().astype(dtype)).passed


def test_a_float32_filter_that_the_rerun_widens_passes_on_float64_inputs():
    taps = np.linspace(1, 0.1, 5, dtype="float32")

    def model(x):
        return np.fft.irfft(np.fft.rfft(x, 32, 1) * np.fft.rfft(taps, 32)[:, None], 32, 1)[:, : x.shape[1]]

    assert causalcheck.assert_causal(model, floats().double().numpy()).passed


@pytest.mark.parametrize("embed", [False, True])
@pytest.mark.parametrize("make", [by_matrices, through_numpy])
def test_rounded_tables_pass_in_torch(make, embed):
    example = tokens() if embed else floats()
    assert causalcheck.assert_causal(stack(make(), embed=embed), example, modes=["eval"]).passed


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("position", [0, 9, 14, slice(15)])
def test_a_leak_of_a_millionth_beside_rounded_tables_fails(dtype, position):
    def leaky(x):
        out = convolved(x)
        out[:, position] += 1e-6 * x[:, 1:][:, position]
        return out

    assert finding(leaky, floats().numpy().astype(dtype)).kind == "leak"


def test_a_leak_of_a_millionth_beside_dft_matrices_fails():
    model = Apply(lambda m, x: m.conv(x) + 1e-6 * at(ahead(x), 9), conv=by_matrices())
    assert finding(model, floats(), modes=["eval"]).kind == "leak"


@pytest.mark.parametrize("embed", [False, True])
def test_an_even_leak_as_faint_as_rounding_fails_where_there_is_no_transform(embed):
    model = stack(Apply(lambda m, x: x.cumsum(1) + 1e-7 * x.mean(1, keepdim=True)), embed=embed)
    assert finding(model, tokens() if embed else floats(), modes=["eval"]).query == 0
