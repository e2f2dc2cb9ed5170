"""The forms that models, examples and outputs may take, and the errors for those that they may not."""

import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import causalcheck
from causalcheck.backends.models.declare import as_model, is_model
from causalcheck.specs.errors import CausalcheckError, UsageError
from tests.specs.models.verdicts import finding
from tests.specs.models.zoo import VOCAB, WIDTH, Attention, Conv, OverTime, ahead, floats, stack, tokens

MASK = nn.Transformer.generate_square_subsequent_mask(16)


def test_a_float_mask_among_the_inputs_is_passed_on_unchanged():
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 16, batch_first=True)
    assert causalcheck.assert_causal(layer, (floats(), MASK), vary=0).passed
    assert finding(layer, {"src": floats(), "src_mask": MASK.roll(1, 1).triu(2)}, vary="src").key == 1


def test_several_inputs_without_vary_get_an_error_that_lists_them():
    with pytest.raises(UsageError, match=r"x \(2, 16, 8\), mask \(16, 16\).*vary='x'"):
        as_model(lambda x, mask: x, (floats(), MASK))


def test_input_ids_are_varied_by_default_and_padded_rows_are_not_judged():
    embed = nn.Embedding(VOCAB, WIDTH)

    def model(input_ids, position_ids, attention_mask):
        x = embed(input_ids) + position_ids[..., None]
        return torch.where(attention_mask[..., None] == 1, x.cumsum(1), x.sum(1, keepdim=True))

    steps = torch.arange(16).expand(2, 16)
    example = {"position_ids": steps, "input_ids": tokens(), "attention_mask": (steps > 2).long()}
    assert causalcheck.assert_causal(model, example).passed


def test_several_inputs_may_be_varied_together():
    def attend(q, k, v):
        return (q * k).cumsum(1) + ahead(v)

    assert causalcheck.assert_causal(attend, (floats(), floats(), floats()), vary=["q", "k"]).passed
    with pytest.raises(UsageError, match=r"vary=\['q', 'k', 'v'\]"):
        as_model(attend, (floats(),) * 3)
    assert finding(attend, (floats(),) * 3, vary=["q", "k", "v"]).key == 1


def test_a_model_may_take_its_dict_or_tuple_whole():
    batch = {"audio": floats(), "gain": torch.ones(1)}
    assert causalcheck.assert_causal(lambda b: b["audio"].cumsum(1) * b["gain"], batch, vary="audio").passed
    assert causalcheck.assert_causal(lambda pair: pair[0].cumsum(1), (floats(), MASK), vary=0).passed


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, torch.Tensor.tolist])
def test_a_module_takes_an_example_of_another_kind(convert):
    assert causalcheck.assert_causal(stack(Attention(), embed=True), convert(tokens(1, 6))).passed


@dataclass
class Returned:
    attentions: torch.Tensor
    last_hidden_state: torch.Tensor


@pytest.mark.parametrize(
    ("wrap", "leaky"),
    [
        (lambda good, bad: {"aux": bad, "logits": good}, "aux"),
        (lambda good, bad: Returned(bad, good), "attentions"),
        (lambda good, bad: SimpleNamespace(loss=bad.sum()[None], mean=good, aux=bad), "aux"),
        (lambda good, bad: (bad.sum(), [good], bad), 2),
        (lambda good, bad: (good, {"deep": bad}), lambda out: out[1]["deep"]),
    ],
)
def test_the_usual_output_is_checked_unless_another_is_picked(wrap, leaky):
    def model(x):
        return wrap(x.cumsum(1), x.cumsum(1) + ahead(x))

    assert causalcheck.assert_causal(model, floats()).passed
    assert finding(model, floats(), output=leaky).key == 1


def test_a_mistyped_output_gets_the_nearest_key():
    with pytest.raises(CausalcheckError, match="Did you mean hidden"):
        causalcheck.assert_causal(lambda x: {"hidden": x}, floats(), output="hiden")


def test_token_ids_come_from_vocab_the_embedding_or_the_example():
    def highest(example, table=None, **keywords):
        seen = set()

        def model(ids):
            seen.update(ids.flatten().tolist())
            return (table(ids) if table else ids[..., None].float()).cumsum(1)

        causalcheck.assert_causal(model, example, **keywords)
        return max(seen)

    example = torch.arange(8)[None]
    assert highest(example, vocab=20) == 19
    assert highest(example, nn.Embedding(30, 2)) == 29
    assert highest(example) == 7


@pytest.mark.parametrize(
    "wrap", [lambda m: lambda x: m(x), lambda m: m.forward, lambda m: partial(m), torch.no_grad()]
)
def test_a_module_behind_a_function_is_trained_and_located(wrap):
    model = stack(OverTime(nn.BatchNorm1d(WIDTH))).eval()
    assert finding(wrap(model), floats()).module == "1.inner"
    assert not model.training


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_traced_compiled_and_exported_modules_are_checked():
    for prepare in (
        partial(torch.jit.trace, example_inputs=floats()),
        partial(torch.compile, backend="eager", fullgraph=True),
        lambda module: torch.export.export(module, (floats(),)).module(),
    ):
        assert causalcheck.assert_causal(prepare(Conv(2, 0)), floats(), modes=["eval"]).passed
        assert finding(prepare(Conv(1, 1)), floats(), modes=["eval"]).key == 1


def test_a_function_is_told_its_mode_by_the_usual_keyword():
    def model(x, train=False):
        return x.cumsum(1) - train * x.mean(1, keepdims=True)

    assert finding(model, np.ones((1, 8, 2))).passes == "in eval mode"


def test_a_decorated_factory_stays_a_function_and_is_checked_with_its_keywords():
    @causalcheck.model(time_axis=0)
    def tiny():
        return nn.GRU(WIDTH, WIDTH), floats(6, 2, WIDTH)

    assert is_model(tiny)
    assert isinstance(tiny()[0], nn.GRU)
    assert causalcheck.check(tiny).passed


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"time_axes": 1}, "Did you mean time_axis"),
        ({"time_axis": "1"}, "number of an axis"),
        ({"stride": 0}, "stride must be"),
        ({"lookahead": -1}, "lookahead must be"),
        ({"modes": ["training"]}, "Did you mean 'train'"),
        ({"modes": []}, "modes must be"),
        ({"vocab": 1}, "at least two"),
        ({"decode": lambda x: x}, r"\(model, chunk, cache\)"),
        ({"output": 1.5}, "output must be"),
    ],
)
def test_a_wrong_declaration_fails_at_the_decorator(keywords, words):
    with pytest.raises(UsageError, match=words):
        causalcheck.model(**keywords)


@pytest.mark.parametrize(
    ("model", "example", "keywords", "words"),
    [
        (Attention, floats(), {}, "not the class Attention"),
        (torch.sin, "text", {}, "holds no array"),
        (torch.sin, floats(5), {}, "no axis 1"),
        (torch.sin, floats(2, 1, 3), {}, "at least 2 steps"),
        (torch.sin, floats(), {"lookahead": 15}, "at least 17 steps"),
        (torch.sin, floats(0, 4), {}, "is empty"),
        (lambda audio: audio, floats(), {"vary": "audoi"}, "Did you mean audio"),
    ],
)
def test_a_wrong_model_or_example_gets_a_short_error(model, example, keywords, words):
    with pytest.raises(UsageError, match=words):
        as_model(model, example, **keywords)


def test_a_compiled_module_is_located():
    model = torch.compile(stack(Conv(1, 1)), backend="eager", fullgraph=True)
    assert finding(model, floats(), modes=["eval"]).module == "1.conv"


def test_a_model_may_be_the_first_in_its_process_to_compile():
    script = """
import causalcheck, torch
from torch.nn.attention.flex_attention import flex_attention

def attend(x):
    return flex_attention(x, x, x, lambda score, b, h, i, j: torch.where(j <= i, score, -torch.inf))

causalcheck.assert_causal(attend, torch.randn(1, 1, 4, 16), time_axis=2, modes=["eval"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_both_parts_of_a_complex_input_are_varied():
    spectrum = torch.complex(floats(), floats().flip(1))
    assert causalcheck.assert_causal(lambda x: x.cumsum(1), spectrum).passed
    assert finding(lambda x: x.cumsum(1) + ahead(x.imag), spectrum).key == 1


def test_one_array_given_three_times_stays_one():
    def attend(q, k, v):
        return q.cumsum(1) + (q is k is v) * ahead(v)

    assert finding(attend, (floats(),) * 3, vary=[0, 1, 2]).key == 1


def test_a_factory_draws_the_same_weights_each_time():
    @causalcheck.model
    def leaky():
        return Conv(1, 1), torch.randn(1, 4, WIDTH)

    assert str(causalcheck.check(leaky)) == str(causalcheck.check(leaky))


def test_arguments_that_are_the_varied_array_vary_with_it():
    attention = nn.MultiheadAttention(WIDTH, 2, batch_first=True)
    with pytest.raises(AssertionError, match="Input key is the same array as query"):
        causalcheck.assert_causal(attention, (floats(),) * 3, vary=0, time_axis=1)


def test_an_encoders_input_is_held_though_the_example_reuses_the_array():
    layer, x = nn.TransformerDecoderLayer(WIDTH, 2, 16, batch_first=True), floats()
    example = x, x, torch.ones(16, 16, dtype=torch.bool).triu(1)
    assert "Input memory was held fixed" in str(
        causalcheck.assert_causal(layer, example, vary=0, modes=["eval"])
    )


def test_the_verdict_names_the_outputs_that_were_not_checked():
    def heads(x):
        return {"mu": x.cumsum(1), "sigma": x.flip(1), "pooled": x.mean(1)}

    assert "Only output mu was checked, and not sigma." in str(causalcheck.assert_causal(heads, floats()))
    assert "Only output" not in str(causalcheck.assert_causal(heads, floats(), output="mu"))


def test_an_argument_that_a_further_length_outgrows_points_to_forward():
    example = {"x": floats(), "weights_by_step": torch.ones(16, 16).tril()}
    with pytest.raises(causalcheck.CausalcheckError, match=r"does not resize weights_by_step.*forward="):
        causalcheck.assert_causal(
            lambda x, weights_by_step: weights_by_step @ x, example, vary="x", lengths=[24]
        )


def test_modes_is_suggested_only_if_some_mode_runs():
    with pytest.raises(causalcheck.CausalcheckError, match="modes= can leave eval mode out"):
        causalcheck.assert_causal(lambda x: torch.autograd.grad(x.square().sum(), x)[0].cumsum(1), floats())
    with pytest.raises(causalcheck.CausalcheckError) as raised:
        causalcheck.assert_causal(lambda x: x @ x, floats())
    assert "modes=" not in str(raised.value)


@pytest.mark.parametrize("subject", [nn.GRU(WIDTH, WIDTH), lambda: (nn.GRU(WIDTH, WIDTH), floats())])
def test_a_model_or_factory_that_is_taken_for_a_kernel_points_to_the_decorator(subject):
    with pytest.raises(UsageError, match=r"@causalcheck\.model"):
        causalcheck.check(subject)
