"""A wrong or ambiguous time axis is never green."""

import pytest
import torch
from torch import nn

import causalcheck
from causalcheck.specs.errors import CausalcheckError
from tests.specs.models.verdicts import finding, results
from tests.specs.models.zoo import WIDTH, Apply, Attention, Conv, ahead, floats, gate


@pytest.mark.parametrize("shape", [(16, 2), (2, 16), (16, 1), (1, 16), (8, 8)])
@pytest.mark.parametrize("keywords", [{}, {"time_axis": 0}, {"time_axis": 1}])
def test_an_unmasked_sequence_first_encoder_is_never_green(shape, keywords):
    with pytest.raises((AssertionError, CausalcheckError)):
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 16)
        causalcheck.assert_causal(layer, floats(*shape, WIDTH), modes=["eval"], **keywords)


def test_a_causal_sequence_first_model_needs_its_axis_and_then_passes():
    model = nn.GRU(WIDTH, WIDTH)
    with pytest.raises(CausalcheckError, match="Pass time_axis"):
        causalcheck.assert_causal(model, floats(12, 3, WIDTH))
    report = causalcheck.assert_causal(model, floats(12, 3, WIDTH), time_axis=0)
    assert "Time axis 0, length 12" in report.results[0].coverage


@pytest.mark.parametrize("length", [WIDTH, 20])
def test_a_causal_channels_first_model_needs_its_axis_and_then_passes(length):
    model = nn.Sequential(nn.ConstantPad1d((2, 0), 0), nn.Conv1d(WIDTH, WIDTH, 3))
    with pytest.raises(CausalcheckError, match="one-sided dependence along axis 2"):
        causalcheck.assert_causal(model, floats(2, WIDTH, length))
    assert causalcheck.assert_causal(model, floats(2, WIDTH, length), time_axis=-1).passed


def test_one_sided_dependence_along_two_axes_is_ambiguous():
    with pytest.raises(CausalcheckError, match="one-sided dependence along axis 0"):
        causalcheck.assert_causal(lambda x: x.cumsum(0).cumsum(1), floats(4, 6, 3))


def test_sizes_that_equal_the_length_mislead_nothing():
    example = floats(WIDTH, WIDTH, WIDTH)
    assert causalcheck.assert_causal(Attention(), example).passed
    assert finding(nn.Sequential(Attention(), Conv(1, 1)), example).module == "1.conv"


def test_a_position_wise_model_passes_only_along_a_given_axis():
    model = nn.Linear(WIDTH, WIDTH)
    with pytest.raises(CausalcheckError, match="time_axis"):
        causalcheck.assert_causal(model, floats())
    assert "position-wise" in results(model, floats(), time_axis=1)["uses-past"].coverage
    assert causalcheck.assert_causal(model, floats(1, 5, WIDTH), time_axis=1).passed


def test_a_past_behind_a_zero_gate_confirms_the_axis():
    model = Apply(lambda m, x: x + m.gate * x.cumsum(1), gate=gate())
    assert causalcheck.assert_causal(model, floats()).passed


def test_a_model_that_sees_only_its_future_fails_the_control():
    assert finding(lambda x: x + ahead(x), floats(), "uses-past", time_axis=1).kind == "missing"


@pytest.mark.parametrize("keywords", [{}, {"time_axis": 1}])
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (torch.zeros_like, "same output whatever the input"),
        (lambda x: x.sum(), "no axis 1"),
        (lambda x: x.mean(1), "not a time axis"),
        (lambda x: x.mean(1).repeat(1, 2), "not a time axis"),
        (lambda x: x.mean(1, keepdim=True), "not a time axis"),
        (lambda x: x[:, ::2], "stride"),
        (lambda x: x.repeat_interleave(2, 1), "stride"),
        (lambda x: None, "returned None"),
    ],
)
def test_an_output_that_cannot_be_judged_gets_a_clear_error(function, words, keywords):
    with pytest.raises(CausalcheckError, match=words):
        causalcheck.assert_causal(function, floats(), **keywords)


def test_the_output_may_have_its_time_elsewhere():
    assert causalcheck.assert_causal(lambda x: x.cumsum(1).mT, floats(), out_axis=2).passed
    assert finding(lambda x: (x.cumsum(1) + ahead(x)).transpose(0, 1), floats(), out_axis=0).key == 1


def test_a_past_that_one_mode_loses_fails_the_control():
    """The fast path reads every non-zero entry of a float mask as hidden."""
    steps = torch.arange(16)
    alibi = nn.Transformer.generate_square_subsequent_mask(16) - 0.1 * (steps[:, None] - steps).abs()
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 16, batch_first=True)
    found = finding(layer, (floats(), alibi), "uses-past", vary=0)
    assert found.setting.startswith("eval mode")


def test_a_layer_that_training_often_drops_has_not_lost_its_past():
    model = Apply(lambda m, x: x if m.training and torch.rand(()) < 0.6 else x.cumsum(1))
    assert causalcheck.assert_causal(model, floats()).passed


def test_a_model_that_spends_its_whole_window_on_lookahead_does_not_run_backwards():
    unpadded = nn.Conv1d(WIDTH, WIDTH, 3)
    assert causalcheck.assert_causal(unpadded, floats(1, WIDTH, 20), time_axis=2, lookahead=2).passed


@pytest.mark.parametrize(
    ("training", "words"), [(torch.mean, "no axis 1"), (torch.linalg.inv, "modes= can leave train mode out")]
)
def test_a_mode_that_cannot_be_judged_gets_a_clear_error_from_each_clause(training, words):
    found = results(Apply(lambda m, x: training(x) if m.training else x.cumsum(1)), floats())
    assert words in found["future-independence"].message
    assert words in found["uses-past"].message


@pytest.mark.parametrize("seed", range(4))
def test_batch_rows_that_compete_do_not_make_the_axis_ambiguous(seed):
    def loudest_row_wins(x):
        x = x.cumsum(1)
        return x / x.roll(seed, 1)[:, :1].abs().amax().clamp(min=2.2)

    assert finding(lambda x: loudest_row_wins(x) + ahead(x), floats()).kind == "leak"


def test_a_position_wise_verdict_says_so_and_names_the_axes_that_mix():
    depthwise = nn.Conv1d(8, 8, 3, padding=1, groups=8)
    verdict = str(causalcheck.assert_causal(depthwise, floats(2, 8, 16), time_axis=1))
    assert "Position-wise: no output depends on an earlier step along axis 1 (length 8)" in verdict
    assert "It mixes along axis 2 (length 16)" in verdict
    assert "mixes" not in str(causalcheck.assert_causal(nn.Tanh(), floats(), time_axis=1))
