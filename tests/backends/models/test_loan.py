"""The user's model comes back as it went in."""

import copy
import itertools
import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

import causalcheck
from causalcheck.specs.errors import CausalcheckError
from tests.specs.models.verdicts import finding
from tests.specs.models.zoo import (
    VOCAB,
    WIDTH,
    Apply,
    Attention,
    OverTime,
    Streaming,
    ahead,
    floats,
    gate,
    tokens,
)


def fussy_model(last):
    model = nn.Sequential(
        nn.Embedding(VOCAB, WIDTH, max_norm=1.0),
        Streaming(),
        Apply(lambda m, x: x * (1 + m.gate) * np.random.rand() * random.random(), gate=gate()),  # noqa: NPY002
        nn.Dropout(),
        OverTime(nn.BatchNorm1d(WIDTH)),
        last,
    )
    model[3].eval()
    model[4].inner.weight.grad = torch.ones(WIDTH)
    model[0].register_forward_hook(lambda *_: None)
    return model


def portrait(model):
    return {
        "weights": {name: (t.dtype, t.data_ptr(), t.tolist()) for name, t in model.state_dict().items()},
        "grads": [(p.requires_grad, p.grad is None or p.grad.tolist()) for p in model.parameters()],
        "modes": [module.training for module in model.modules()],
        "hooks": [(list(m._forward_hooks), list(m._forward_pre_hooks)) for m in model.modules()],
        "global hooks": bool(nn.modules.module._has_any_global_hook()),
        "state": (model[1].state, model[1].calls),
        "random": (torch.get_rng_state().tolist(), str(np.random.get_state()), random.getstate()),  # noqa: NPY002
        "settings": (torch.is_grad_enabled(), torch.get_default_dtype()),
    }


@pytest.mark.parametrize(("modes", "passes"), [(["eval", "grad"], True), (None, False)])
def test_the_model_comes_back_as_it_went_in(modes, passes):
    model, example = fussy_model(Attention()), tokens()
    before = portrait(model)
    if passes:
        causalcheck.assert_causal(model, example, modes=modes)
    else:
        assert finding(model, example).module == "4.inner"
    assert portrait(model) == before
    assert torch.equal(example, tokens())


@pytest.mark.parametrize("call", [1, 6, 40, 70])
@pytest.mark.parametrize(("raised", "caught"), [(RuntimeError, CausalcheckError), (KeyboardInterrupt,) * 2])
def test_the_model_comes_back_after_an_exception(call, raised, caught):
    calls = itertools.count(1)

    def failing(self, x):
        if next(calls) >= call:
            raise raised("worn out")
        return x

    model = fussy_model(Apply(failing))
    before = portrait(model)
    with pytest.raises(caught, match="worn out"):
        causalcheck.assert_causal(model, tokens(), modes=["eval", "grad"])
    assert portrait(model) == before


def test_a_model_that_one_short_call_changes_for_good_is_rewound():
    def switching(self, x):
        if x.shape[1] < 20:
            self.inner = nn.Identity()
        return self.inner(x).cumsum(1)

    inner = Apply(lambda m, x: x + ahead(x))
    model = Apply(switching, inner=inner)
    assert finding(model, floats(), lengths=[24]).module == "inner"
    assert model.inner is inner


def test_a_function_with_state_and_generators_of_its_own_passes_and_keeps_them():
    rng, hidden, steps = np.random.default_rng(0), np.zeros(2), 0
    state = copy.deepcopy(rng.bit_generator.state)

    def stream(x):
        nonlocal steps
        out = hidden + steps + (x * (rng.random(x.shape) > 0.3)).cumsum(1)
        hidden[:], steps = out[0, -1], steps + 1
        return out

    assert causalcheck.assert_causal(stream, np.ones((1, 8, 2))).passed
    assert (rng.bit_generator.state, hidden.tolist(), steps) == (state, [0, 0], 0)


def test_a_model_that_writes_to_its_inputs_leaves_the_example_alone():
    example = floats(), torch.ones(1)
    assert causalcheck.assert_causal(lambda x, gain: x.mul_(gain.add_(1)).cumsum(1), example, vary="x").passed
    assert torch.equal(example[0], floats())
    assert example[1].item() == 1


def test_a_lazy_module_is_checked_and_stays_lazy():
    model = nn.Sequential(nn.LazyLinear(WIDTH), Attention())
    assert causalcheck.assert_causal(model, floats()).passed
    assert model[0].has_uninitialized_params()


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_grad_mode_is_checked_whatever_mode_the_caller_is_in(context):
    model = Attention(lambda m, x: not torch.is_grad_enabled())
    with context():
        assert finding(model, floats(), modes=["eval", "grad"]).setting.startswith("grad mode")
        assert causalcheck.assert_causal(nn.Sequential(nn.LayerNorm(WIDTH), Attention()), floats()).passed
        assert not torch.is_grad_enabled()


def test_a_model_that_cannot_record_gradients_gets_a_verdict_that_says_so():
    report = causalcheck.assert_causal(lambda x: torch.from_numpy(x.numpy().cumsum(1)), floats())
    assert "gradients off" in report.run.subjects[0].about.notes[0]


class Merging(nn.Linear):
    """Adds an adapter into its weights for evaluation, and takes it out again for training."""

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data += -0.1 if mode else 0.1
        return super().train(mode)


def test_weights_that_a_change_of_mode_writes_to_come_back():
    model = nn.Sequential(Merging(WIDTH, WIDTH), Attention())
    before = model[0].weight.detach().clone()
    assert causalcheck.assert_causal(model, floats()).passed
    assert torch.equal(model[0].weight, before)


def test_a_large_cache_that_only_decoding_writes_to_comes_back():
    model = Apply(lambda m, x: x.cumsum(1))
    model.register_buffer("cache", torch.zeros(2, 8192, WIDTH))

    def decode(model, chunk, start):
        start, end = start or 0, (start or 0) + chunk.shape[1]
        model.cache[:, start:end] = chunk
        return model.cache[:, :end].cumsum(1)[:, start:], end

    assert causalcheck.assert_causal(model, floats(), decode=decode).passed
    assert not model.cache.any()


def test_state_in_slots_is_rewound():
    @dataclass(slots=True)
    class Delay:
        last: float = 0.0

        def __call__(self, x):
            out, self.last = x.cumsum(1) + self.last, float(x[0, -1, 0])
            return out

    model = Delay()
    assert causalcheck.assert_causal(model, floats().numpy()).passed
    assert model.last == 0
