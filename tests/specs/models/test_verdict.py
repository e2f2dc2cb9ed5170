"""Leaks are caught and located, and what only resembles one passes."""

import numpy as np
import pytest
import torch
from torch import nn

import causalcheck
from causalcheck.specs.errors import CausalcheckError
from tests.specs.models.verdicts import finding, results
from tests.specs.models.zoo import (
    LEAKY,
    SOUND,
    VOCAB,
    WIDTH,
    Apply,
    Attention,
    Experts,
    FftConv,
    ahead,
    at,
    floats,
    stack,
    tokens,
)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_layer_passes(name):
    assert causalcheck.assert_causal(stack(SOUND[name]()), floats()).passed


@pytest.mark.parametrize("name", LEAKY)
def test_a_leaking_layer_fails_and_is_named(name):
    make, module = LEAKY[name]
    assert finding(stack(make()), floats()).module == module


@pytest.mark.parametrize("name", ["token-choice experts", "FFT convolution", "sums in a random order"])
def test_rounding_passes_in_a_model_of_tokens(name):
    assert causalcheck.assert_causal(stack(SOUND[name](), embed=True), tokens()).passed


@pytest.mark.parametrize("name", ["1e-6 under a large output", "1e-6 beside experts", "1e-6 beside an FFT"])
def test_a_faint_leak_fails_in_a_model_of_tokens(name):
    make, module = LEAKY[name]
    assert finding(stack(make(), embed=True), tokens(), modes=["eval"]).module == module


@pytest.mark.parametrize("make", [Experts, FftConv])
def test_rounding_passes_in_bfloat16(make):
    assert causalcheck.assert_causal(stack(make()).bfloat16(), floats().bfloat16()).passed


def test_a_mask_dropped_in_bfloat16_alone_fails():
    model = stack(Attention(lambda m, x: x.dtype != torch.bfloat16)).bfloat16()
    assert finding(model, floats().bfloat16()).module == "1"


def test_a_leak_far_below_bfloat16_rounding_fails():
    found = finding(stack(LEAKY["1e-6 at one position"][0]()).bfloat16(), floats().bfloat16())
    assert (found.query, found.key) == (9, 10)
    assert "only float64 shows" in found.seen


@pytest.mark.parametrize("position", [0, 100, 254])
def test_a_leak_at_any_one_of_256_positions_fails(position):
    found = finding(lambda x: x.cumsum(1) + 1e-6 * at(ahead(x), position), floats(1, 256, 2), modes=["eval"])
    assert (found.query, found.key) == (position, position + 1)


def test_a_statistic_that_mild_changes_do_not_move_fails():
    found = finding(lambda x: x.cumsum(1) / x.abs().amax().clamp(min=20), floats())
    assert found.query == 0


@pytest.mark.parametrize("example", [torch.zeros(2, 16, WIDTH), torch.ones(1, 8, WIDTH)])
def test_a_constant_example_hides_no_leak(example):
    assert finding(lambda x: x.cumsum(1) + at(x * ahead(x), 4), example).query == 4


def test_an_example_of_one_token_hides_no_leak():
    model = stack(Attention(diagonal=1), embed=True)
    assert finding(model, torch.zeros(1, 8, dtype=torch.long)).module == "1"


def test_a_model_that_takes_only_its_own_kind_of_input_is_judged_on_that():
    def normalised(x, leak):
        assert torch.allclose(x.sum(-1), torch.ones((), dtype=x.dtype))
        return x.cumsum(1) + leak * ahead(x)

    example = floats().softmax(-1)
    assert causalcheck.assert_causal(lambda x: normalised(x, 0), example).passed
    assert finding(lambda x: normalised(x, 1), example).key == 1


def test_masked_logits_do_not_drown_a_leak():
    def logits(x):
        return torch.cat(
            [x.cumsum(1) + 1e-6 * at(ahead(x), 3), torch.full_like(x, -torch.inf), x * 0 - 1e30], -1
        )

    assert finding(logits, floats()).query == 3


def test_a_faint_difference_that_float64_cannot_explain_is_no_pass():
    def fragile(self, x):
        return self.conv(x) * (torch.nan if x.dtype == torch.float64 else 1)

    with pytest.raises(CausalcheckError, match="Only float64 can tell"):
        causalcheck.assert_causal(Apply(fragile, conv=FftConv()), floats())


def test_where_float64_does_not_fit_there_is_no_verdict():
    def hungry(self, x):
        if x.dtype == torch.float64:
            torch.empty(1 << 60, dtype=torch.uint8)
        return self.conv(x)

    with pytest.raises(CausalcheckError, match="does not fit in memory"):
        causalcheck.assert_causal(Apply(hungry, conv=FftConv()), floats())


def test_a_float32_mask_does_not_leak_in_the_float64_rerun():
    mask = nn.Transformer.generate_square_subsequent_mask(16)
    attend = nn.functional.scaled_dot_product_attention
    model = stack(Apply(lambda m, x: attend(*[m.conv(x)[:, None]] * 3, mask)[:, 0], conv=FftConv()))
    assert causalcheck.assert_causal(model, floats()).passed


def test_randomness_that_no_seed_fixes_gives_no_verdict():
    with pytest.raises(CausalcheckError, match="different outputs for the same input"):
        causalcheck.assert_causal(
            lambda x: x.cumsum(1) * np.random.default_rng().random(), np.ones((1, 8, 2))
        )


def test_a_nan_output_gives_no_verdict():
    assert "NaN" in results(lambda x: x * torch.nan, floats())["future-independence"].message


def fft_in_float32(x):
    """No rerun can widen this."""
    taps = np.fft.rfft(np.linspace(1, 0, x.shape[1], dtype="float32"), 2 * x.shape[1])[:, None]
    return np.fft.irfft(np.fft.rfft(x.astype("float32"), 2 * x.shape[1], 1) * taps, axis=1)[:, : x.shape[1]]


TABLE = np.random.default_rng(0).normal(size=(50, WIDTH)).astype(np.float32)


@pytest.mark.parametrize("seed", range(5))
def test_rounding_that_cannot_be_widened_passes(seed):
    assert causalcheck.assert_causal(fft_in_float32, floats().numpy(), seed=seed).passed
    assert causalcheck.assert_causal(fft_in_float32, floats().double().numpy(), seed=seed).passed
    assert causalcheck.assert_causal(
        lambda ids: fft_in_float32(TABLE[ids]), tokens().numpy(), seed=seed
    ).passed


@pytest.mark.parametrize("embed", [False, True])
def test_a_faint_leak_that_cannot_be_widened_fails(embed):
    def leaky(x):
        x = (TABLE[x] if embed else x).astype("float32")
        out = np.tanh(x.cumsum(1))
        out[:, 6] += np.float32(1e-6) * x[:, 7]
        return out

    found = finding(leaky, (tokens() if embed else floats()).numpy())
    assert (found.query, found.key) == (6, 7)


@pytest.mark.parametrize("special", [0, 2, 4999])
def test_a_count_of_special_tokens_over_the_whole_row_fails(special):
    table = nn.Embedding(5000, WIDTH, padding_idx=0)
    assert finding(lambda ids: table(ids).cumsum(1) + (ids == special).sum(), tokens() + 10).query == 0


def test_a_zero_gate_that_a_function_closes_over_is_opened():
    closed = torch.zeros(1, requires_grad=True)
    assert "livelier" in finding(lambda x: x.cumsum(1) + closed * ahead(x), floats()).setting
    assert closed.item() == 0


def test_a_model_that_refuses_every_other_input_gets_no_verdict():
    with pytest.raises(CausalcheckError, match=r"makes valid inputs.*It returned NaN"):
        causalcheck.assert_causal(
            lambda x: (x * (-1) ** torch.arange(16)).sqrt().cumsum(1), (-1.0) ** torch.arange(16)[None]
        )


def test_the_fused_dropout_of_gpus_passes_inside_experts():
    experts = Experts()
    for expert in experts.experts:
        expert.append(Apply(lambda m, x: torch.native_dropout(x, 0.2, m.training)[0]))
    assert causalcheck.assert_causal(stack(experts), floats(), modes=["train"]).passed


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("taken", [lambda draw: draw < 0.1, lambda draw: draw > 0.9])
def test_a_branch_that_training_seldom_takes_fails_on_every_seed(taken, seed):
    model = Apply(lambda m, x: x.cumsum(1) + (m.training and taken(torch.rand(()))) * ahead(x))
    assert finding(model, floats(), seed=seed).setting.startswith("train mode")


def test_the_seed_changes_the_random_states_that_the_model_sees():
    def draws(seed):
        seen = set()
        model = Apply(lambda m, x: (seen.add(np.random.rand()), x.cumsum(1))[1])  # noqa: NPY002
        causalcheck.assert_causal(model, floats(), seed=seed)
        return seen

    assert draws(0) == draws(0)
    assert len(draws(0) - draws(1)) >= 10


class Remembering(nn.Module):
    """Attends to its last input too, under a mask that may be right on the first call alone."""

    def __init__(self, sound):
        super().__init__()
        self.sound, self.memory = sound, None

    def forward(self, x):
        keys = x if self.memory is None else torch.cat([self.memory, x], 1)
        mask = torch.ones(x.shape[1], keys.shape[1], dtype=torch.bool).tril(keys.shape[1] - x.shape[1])
        mask = mask if self.sound or self.memory is None else None
        self.memory = x.detach()
        return nn.functional.scaled_dot_product_attention(x, keys, keys, mask)


def test_a_leak_on_every_call_but_the_first_fails():
    assert causalcheck.assert_causal(Remembering(sound=True), floats()).passed
    model = stack(Remembering(sound=False))
    found = finding(model, floats())
    assert "called before" in found.seen
    assert (found.module, model[1].memory) == ("1", None)


def test_a_leak_that_a_counter_in_a_buffer_opens_fails():
    model = Apply(lambda m, x: x.cumsum(1) + (m.calls.add_(1) > 1) * ahead(x))
    model.register_buffer("calls", torch.zeros(()))
    assert "called before" in finding(model, floats()).seen
    assert model.calls == 0


def test_a_statistic_that_the_first_call_keeps_fails():
    def centred(self, x):
        if self.mean is None:
            self.mean = x.mean(1, keepdim=True).detach()
        return (x - self.mean).cumsum(1)

    assert finding(Apply(centred, mean=None), floats()).query == 0


def by_time(x, times, slack=0):
    allowed = times[:, None] <= times[..., None] + slack
    return nn.functional.scaled_dot_product_attention(x, x, x, allowed)


@pytest.mark.parametrize("times", [floats(2, 16).abs().cumsum(1), torch.arange(16).expand(2, 16)])
def test_timestamps_are_kept_in_order(times):
    example = floats(), times
    assert "kept in order" in str(causalcheck.assert_causal(by_time, example, vary=[0, 1], lengths=[24]))
    assert finding(lambda x, t: by_time(x, t, 1), example, vary=[0, 1]).kind == "leak"
    assert finding(lambda x, t: by_time(x, t) / t[:, -1:, None], example, vary=[0, 1]).query == 0


def test_positions_that_fill_their_table_are_held():
    model = nn.Embedding(16, WIDTH)
    example = floats(), torch.arange(16).expand(2, 16)
    report = causalcheck.assert_causal(lambda x, t: by_time(x + model(t), t), example, vary=[0, 1])
    assert "held fixed" in str(report)


def test_token_ids_that_count_up_are_no_timestamps():
    table = nn.Embedding(VOCAB, WIDTH)
    assert finding(lambda ids: table(ids.sort().values).cumsum(1), torch.arange(16)[None]).kind == "leak"
