"""JAX functions, and Flax modules of both kinds."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import causalcheck
from tests.specs.models.verdicts import finding

X = jnp.asarray(np.random.default_rng(0).normal(size=(1, 6, 4)), jnp.float32)
IDS = jnp.arange(6)[None]


def test_a_jitted_fft_convolution_passes_and_a_faint_leak_beside_it_fails():
    def convolve(x, leak):
        spectrum = jnp.fft.rfft(x, 12, 1) * jnp.fft.rfft(jnp.linspace(1, 0, 6), 12)[:, None]
        return jnp.fft.irfft(spectrum, 12, 1)[:, :6].at[:, 3].add(leak * x[:, 4])

    jitted = jax.jit(convolve)
    assert causalcheck.assert_causal(lambda x: jitted(x, 0.0), X).passed
    assert finding(lambda x: jitted(x, 1e-6), X).query == 3
    assert not jax.config.jax_enable_x64


def test_a_leak_in_the_differentiated_pass_alone_fails():
    @jax.custom_vjp
    def scan(x):
        return x.cumsum(1)

    scan.defvjp(lambda x: (x.cumsum(1) + x[:, ::-1], None), lambda _, cotangent: (cotangent,))
    assert finding(scan, X).passes == "in eval mode"


class Linen(nn.Module):
    fault: str = ""

    @nn.compact
    def __call__(self, ids, train):
        x = nn.Dropout(0.2, deterministic=not train)(nn.Embed(9, 4)(ids))
        x = nn.Conv(4, (3,), padding="SAME" if self.fault == "conv" else "CAUSAL", name="conv")(x)
        if self.fault == "norm":
            x = nn.BatchNorm(use_running_average=not train, name="norm")(x)
        return x + (self.fault == "gate") * self.param("gate", nn.initializers.zeros, ()) * x[:, ::-1]


def test_a_sound_linen_module_passes_unbound_bound_and_applied():
    module = Linen()
    variables = module.init(jax.random.key(0), IDS, False)
    leaves = jax.tree.leaves(variables)
    for form in (module, module.bind(variables), lambda ids: module.apply(variables, ids, False)):
        assert causalcheck.assert_causal(form, IDS).passed
    assert all(old is new for old, new in zip(leaves, jax.tree.leaves(variables), strict=True))


@pytest.mark.parametrize(("fault", "module"), [("conv", "conv"), ("norm", "norm"), ("gate", "Linen")])
def test_a_leaking_linen_module_is_named(fault, module):
    assert finding(Linen(fault), IDS).module == module


class Nnx(nnx.Module):
    def __init__(self, fault=""):
        rngs, self.fault = nnx.Rngs(0), fault
        self.drop, self.norm = nnx.Dropout(0.2, rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
        self.conv = nnx.Conv(4, 4, (3,), padding="SAME" if fault == "conv" else "CAUSAL", rngs=rngs)
        self.gate = nnx.Param(jnp.zeros(()))

    def __call__(self, x):
        x = self.conv(self.drop(x))
        x = self.norm(x) if self.fault == "norm" else x
        return x + (self.fault == "gate") * self.gate[...] * x[:, ::-1]


def test_a_sound_nnx_module_passes():
    assert causalcheck.assert_causal(Nnx(), X).passed


@pytest.mark.parametrize(("fault", "module"), [("conv", "conv"), ("norm", "norm"), ("gate", "Nnx")])
def test_a_leaking_nnx_module_is_named_and_comes_back_as_it_was(fault, module):
    model = Nnx(fault)
    model.drop.deterministic = True
    leaves, method = jax.tree.leaves(nnx.state(model)), nnx.Conv.__call__
    assert finding(model, X).module == module
    assert all(old is new for old, new in zip(leaves, jax.tree.leaves(nnx.state(model)), strict=True))
    assert (model.drop.deterministic, model.norm.use_running_average) == (True, False)
    assert nnx.Conv.__call__ is method


def test_a_gate_is_opened_behind_jit_and_the_users_traces_keep_their_own_weights():
    module = Linen("gate")
    variables = module.init(jax.random.key(0), IDS, False)
    jitted = jax.jit(lambda ids: module.apply(variables, ids, False))
    assert finding(jitted, IDS).module == "Linen"
    np.testing.assert_allclose(jitted(IDS), module.apply(variables, IDS, False), atol=1e-5)


def test_a_gate_is_opened_in_variables_that_the_example_holds():
    module = Linen("gate")
    example = module.init(jax.random.key(0), IDS, False), IDS, False
    assert "livelier" in finding(module.apply, example, vary=1).setting


def test_a_zero_gate_in_the_parameters_of_a_pure_function_is_opened():
    def model(p, x):
        return (p["taps"] @ x).cumsum(1) + p["gate"] * p["open"] * x[:, ::-1]

    x, taps = jax.random.normal(jax.random.key(0), (1, 8, 4)), jnp.tri(8) / 100
    sound = {"taps": taps, "gate": jnp.zeros(()), "open": 0}
    assert causalcheck.assert_causal(model, (sound, x), vary=1, modes=["eval"]).passed
    assert "livelier" in finding(model, (sound | {"open": 1}, x), vary=1, modes=["eval"]).setting
