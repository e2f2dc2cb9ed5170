import pytest
import torch

from causalcheck.backends import hf
from causalcheck.backends.hf.build import ARCHITECTURES, tiny_model
from causalcheck.backends.hf.names import parse
from causalcheck.backends.hf.special import NO_TINY_MODEL
from causalcheck.specs.errors import UsageError


def tiny(name):
    return tiny_model(parse(f"hf-tiny:{name}"))


def test_nearly_every_architecture_builds_small_and_runs():
    broken = {}
    for architecture in set(ARCHITECTURES) - NO_TINY_MODEL.keys():
        try:
            model = tiny(architecture)
            with torch.no_grad():
                logits = model(input_ids=torch.arange(10, 26)[None], use_cache=False).logits
            assert logits.shape[:2] == (1, 16) and logits.isfinite().all()
            assert model.num_parameters() < 1_000_000
        except Exception as error:
            broken[architecture] = repr(error)
    # A later release of transformers may add a few that the rules do not reach.
    assert len(broken) <= 3, broken


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("gemma3_text", ["sliding_attention", "full_attention"]),
        ("qwen3_next", ["linear_attention", "full_attention"]),
        ("zamba2", ["linear_attention", "hybrid"]),
        ("gemma2+num_hidden_layers=3", ["sliding_attention", "full_attention", "sliding_attention"]),
        ("gemma2+layer_types=full_attention/", ["full_attention"]),
        ("qwen2+use_sliding_window=true", ["full_attention", "sliding_attention"]),
    ],
)
def test_each_kind_of_layer_is_kept(name, kinds):
    assert list(tiny(name).config.layer_types) == kinds


def test_grouped_heads_stay_grouped_and_a_window_stays_on():
    config = tiny("mistral").config
    assert (config.num_attention_heads, config.num_key_value_heads, config.sliding_window) == (4, 2, 8)


def test_a_setting_reaches_its_key_by_alias_or_in_a_sub_config():
    assert tiny("gpt2+hidden_size=64").config.n_embd == 64
    assert tiny("gemma3+sliding_window=5").config.text_config.sliding_window == 5
    assert tiny("gemma3+vision_config.hidden_size=16").config.vision_config.hidden_size == 16


def test_a_setting_reaches_into_a_table_and_keeps_its_other_entries():
    config = tiny("llama+rope_parameters.rope_type=linear+rope_parameters.factor=2.0").config
    assert config.rope_parameters == {"rope_type": "linear", "factor": 2.0, "rope_theta": 10_000}


def test_experts_run_in_float64():
    assert tiny("mixtral+dtype=float64")(torch.arange(4)[None]).logits.dtype == torch.float64


def test_the_attention_implementation_and_dtype_are_set():
    model = tiny("llama+attn_implementation=eager+dtype=bfloat16")
    assert (model.config._attn_implementation, model.dtype) == ("eager", torch.bfloat16)


def test_weights_are_the_same_each_time_and_the_random_state_is_left_alone():
    state = torch.get_rng_state()
    first, second = tiny("llama"), tiny("llama")
    assert torch.equal(first.lm_head.weight, second.lm_head.weight)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("llama+vocab_size=2000000000", "the limit is 50,000,000"),
        ("gpt2+length=5000", "allows 1,024 positions"),
        ("gemma4_assistant", "does not run alone"),
    ],
)
def test_what_cannot_run_is_refused_before_any_pass(name, advice):
    with pytest.raises(UsageError, match=advice):
        hf.load(f"hf-tiny:{name}")


def test_a_model_that_will_not_build_says_why_in_one_line():
    with pytest.raises(UsageError, match=r"^hf-tiny:llama\+hidden_size=wide will not load: .*hidden_size.*$"):
        hf.load("hf-tiny:llama+hidden_size=wide")
