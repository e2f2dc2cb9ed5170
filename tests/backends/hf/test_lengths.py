import pytest
from transformers import AutoConfig

from causalcheck.backends.hf.lengths import reach


@pytest.mark.parametrize(
    ("architecture", "values", "lengths"),
    [
        ("llama", {}, ()),
        ("big_bird", {}, (712,)),
        ("big_bird", {"block_size": 16, "num_random_blocks": 2}, (152,)),
        ("mistral", {"sliding_window": 512}, (520,)),
        ("mistral", {"sliding_window": 64}, ()),
        ("mistral", {"sliding_window": 512, "max_position_embeddings": 512}, ()),
        ("mamba2", {}, (264,)),
        ("gemma3", {"text_config": {"sliding_window": 200}}, (208,)),
    ],
)
def test_a_length_lies_past_each_edge_that_the_model_can_reach(architecture, values, lengths):
    assert reach(AutoConfig.for_model(architecture, **values), 128).lengths == lengths


def test_a_chunk_that_is_only_in_the_code_is_crossed_too():
    assert reach(AutoConfig.for_model("qwen3_next"), 32).lengths == (72,)


def test_an_edge_too_costly_to_cross_is_named_with_the_way_to_cross_it():
    found = reach(AutoConfig.for_model("gemma2"), 128)
    assert found.lengths == ()
    assert found.notes == ("No length crosses sliding_window (4,096 tokens): add +length=4104 to the name.",)
