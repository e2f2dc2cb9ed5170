"""Strides, caches, padding and the observations."""

import math
from functools import partial

import pytest
import torch
from torch import nn

import causalcheck
from causalcheck.backends.models.declare import as_model
from tests.specs.models.verdicts import finding, results
from tests.specs.models.zoo import WIDTH, Conv, ahead, floats


@pytest.mark.parametrize(("stride", "lookahead"), [(1, 2), (2, 0), (4, 3)])
def test_a_model_may_see_exactly_as_far_as_it_declares(stride, lookahead):
    example, keywords = floats(1, 32, WIDTH), {"stride": stride, "lookahead": lookahead}
    assert causalcheck.assert_causal(Conv(2, lookahead, stride), example, **keywords).passed
    found = finding(Conv(1, lookahead + 1, stride), example, **keywords)
    assert (found.query, found.key, found.module) == (0, stride + lookahead, "conv")
    assert "which sees 1 step ahead" in found.seen


def test_the_module_that_overspends_a_lookahead_is_blamed():
    model = nn.Sequential(Conv(1, 1), Conv(1, 1), Conv(1, 0))
    assert finding(model, floats(), lookahead=1).module == "1.conv"


def test_a_fractional_stride_serves_upsampling():
    assert causalcheck.assert_causal(
        lambda x: x.cumsum(1).repeat_interleave(3, 1), floats(), stride=1 / 3
    ).passed
    assert finding(lambda x: ahead(x.cumsum(1).repeat_interleave(3, 1)), floats(), stride=1 / 3).query == 2


def running_sum(x):
    return x.cumsum(1)


def decode(model, chunk, cache):
    out = chunk.cumsum(1) + (0 if cache is None else cache)
    return out, out[:, -1:]


def test_a_sound_cache_passes():
    assert results(running_sum, floats(), decode=decode)["cache-consistent"].outcome == "pass"
    assert results(running_sum, floats().bfloat16(), decode=decode)["cache-consistent"].outcome == "pass"


def test_a_decode_may_close_over_its_model():
    rnn = nn.LSTM(WIDTH, WIDTH, batch_first=True)
    assert results(rnn, floats(), decode=lambda x, state: rnn(x, state))["cache-consistent"].outcome == "pass"


def test_a_cache_that_chunks_forget_fails_and_single_steps_are_said_to_pass():
    def forgetful(model, chunk, cache):
        return decode(model, chunk, cache if chunk.shape[1] == 1 else None)

    found = finding(running_sum, floats(), "cache-consistent", decode=forgetful)
    assert (found.query, found.passes) == (4, "at 1 step a call")


def test_a_cache_that_is_off_by_a_millionth_fails():
    def drifting(model, chunk, cache):
        return decode(model, chunk, None if cache is None else cache + 1e-6)

    assert finding(running_sum, floats(), "cache-consistent", decode=drifting).kind == "cache"


def test_a_decode_that_drops_outputs_fails():
    def last_only(model, chunk, cache):
        out, cache = decode(model, chunk, cache)
        return out[:, -1:], cache

    assert finding(running_sum, floats(), "cache-consistent", decode=last_only).kind == "shape"


def masked_sum(x, mask=None):
    return (x if mask is None else x * mask[..., None]).cumsum(1)


def test_a_sound_padding_mask_passes_by_function_and_by_keyword():
    for padding in ("mask", lambda model, x, mask: model(x, mask)):
        assert results(masked_sum, floats(), padding=padding)["padding-isolated"].outcome == "pass"


@pytest.mark.parametrize(
    "padded",
    [
        lambda model, x, mask: model(x),
        lambda model, x, mask: model(x, mask[:1]),
        lambda model, x, mask: model(x, mask.cumsum(1) > 0),
    ],
    ids=["ignored", "the first row's for all", "holes filled"],
)
def test_a_mishandled_padding_mask_fails(padded):
    assert "which is padding" in finding(masked_sum, floats(), "padding-isolated", padding=padded).seen


def test_a_causal_mask_that_padding_displaces_fails():
    def padded(model, x, mask):
        return model(x, mask)[:, -1:].expand_as(x)

    assert (
        "without a padding mask" in finding(masked_sum, floats(), "padding-isolated", padding=padded).passes
    )


def test_clauses_that_a_model_gives_no_way_to_run_are_unsupported():
    found = results(running_sum, floats())
    assert found["cache-consistent"].outcome == found["padding-isolated"].outcome == "unsupported"


def readings(model, **keywords):
    report = causalcheck.check(as_model(model, floats(), **keywords))
    assert report.passed
    return {observation.clause: observation.reading.holds for observation in report.observations}


def test_packing_is_observed_and_does_not_fail_the_gate():
    def separate(model, x, segments):
        return torch.where(segments[..., None] == 0, model(x), model(x * segments[..., None]))

    assert readings(running_sum, packing=separate)["packing"] is True
    assert readings(running_sum, packing=lambda model, x, segments: model(x))["packing"] is False
    assert readings(running_sum)["packing"] is None


def test_dependence_on_length_is_observed_and_fails_only_if_required():
    def scaled(x):
        return x.cumsum(1) / x.shape[1]

    assert readings(running_sum)["length"] is True
    assert readings(scaled)["length"] is False
    with pytest.raises(AssertionError, match="length"):
        causalcheck.assert_causal(scaled, floats(), require="length")


def test_a_table_that_only_the_full_run_reads_is_no_cache_fault():
    decays = (-0.3 * torch.arange(16)).exp()

    def full(x):
        steps = torch.arange(x.shape[1])
        return decays[(steps[:, None] - steps).abs()].tril() @ x

    def stepwise(model, chunk, state, rate=0.3):
        outputs = []
        for step in chunk.unbind(1):
            state = step if state is None else math.exp(-rate) * state + step
            outputs.append(state)
        return torch.stack(outputs, 1), state

    assert results(full, floats(), decode=stepwise)["cache-consistent"].outcome == "pass"
    assert finding(full, floats(), "cache-consistent", decode=partial(stepwise, rate=0.30001)).kind == "cache"


def test_the_padding_keyword_of_torchs_own_layers_is_inverted():
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 16, batch_first=True)
    example = floats(), torch.ones(16, 16, dtype=torch.bool).triu(1)
    found = results(layer, example, vary=0, padding="src_key_padding_mask", modes=["eval"])
    assert found["padding-isolated"].outcome == "pass"


def attend(x, allowed):
    return nn.functional.scaled_dot_product_attention(x, x, x, attn_mask=allowed)


TRIANGLE = torch.ones(16, 16, dtype=torch.bool).tril()


@pytest.mark.parametrize("profile", ["quick", "standard"])
def test_a_causal_mask_that_packing_displaces_fails(profile):
    def model(x, ids=None, kept=False):
        return attend(x, TRIANGLE if ids is None else (ids[:, None] == ids[..., None]) & (TRIANGLE | ~kept))

    sound, faulty = (partial(model, kept=torch.tensor(kept)) for kept in (True, False))
    assert causalcheck.assert_causal(sound, floats(), packing="ids", require="packing", profile=profile)
    with pytest.raises(AssertionError, match="packed documents; passes without packing"):
        causalcheck.assert_causal(faulty, floats(), packing="ids", profile=profile)


def test_a_model_that_refuses_packed_input_conforms_and_the_coverage_says_so():
    found = results(running_sum, floats(), packing="unknown")["future-independence"]
    assert found.outcome == "pass"
    assert "does not run on packed documents" in found.coverage


def test_a_causal_mask_that_is_dropped_where_nothing_is_padded_fails():
    def model(x, mask=None):
        return attend(x, TRIANGLE if mask is None else None if mask.all() else TRIANGLE & mask[:, None])

    assert "pads nothing" in finding(model, floats(), "padding-isolated", padding="mask").setting


def test_requiring_packing_without_a_way_to_pack_is_no_verdict():
    with pytest.raises(causalcheck.CausalcheckError, match="needs packing="):
        causalcheck.assert_causal(running_sum, floats(), require="packing")
