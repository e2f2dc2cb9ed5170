import pytest
import torch
import transformers
from transformers import AutoConfig

import causalcheck
from causalcheck.backends.hf.build import tiny_model
from causalcheck.backends.hf.calls import defaults, is_transformers, plain_tokens
from causalcheck.backends.hf.names import parse

IDS = torch.arange(10, 34).view(2, 12)
LEFT_PADDED = (torch.arange(12) >= torch.tensor([[0], [4]])).long()


def tiny(name):
    return tiny_model(parse(f"hf-tiny:{name}"))


def t5():
    config = transformers.T5Config(
        vocab_size=97, d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=4, decoder_start_token_id=0
    )
    return transformers.T5ForConditionalGeneration(config).eval()


def decoded(model, example, sizes, tokens=IDS):
    decode, cache, outputs = defaults(model, example)["decode"], None, []
    for chunk in tokens.split(sizes, dim=1):
        output, cache = decode(model, chunk, cache)
        outputs.append(output[next(iter(output))])
    return torch.cat(outputs, dim=1)


def test_only_a_pretrained_model_counts_as_transformers():
    assert is_transformers(tiny("gpt2"))
    assert not is_transformers(torch.nn.Linear(2, 2))


@pytest.mark.parametrize("name", ["gpt2", "mistral", "mamba2", "bart", "roberta", "xlstm"])
def test_decoding_by_steps_and_chunks_gives_the_full_run(name):
    model = tiny(name)
    torch.testing.assert_close(decoded(model, IDS, [4, 1, 2, 5]), model(IDS).logits, atol=1e-4, rtol=0)


def test_a_cache_under_another_name_is_found():
    model = tiny("rwkv")
    torch.testing.assert_close(decoded(model, IDS[:1], [4, 1, 7], IDS[:1]), model(IDS[:1]).logits)


def test_a_model_that_returns_no_cache_is_given_one():
    model = transformers.GPT2ForTokenClassification(tiny("gpt2").config).eval()
    torch.testing.assert_close(decoded(model, IDS, [4, 1, 7]), model(IDS).logits)


def test_a_model_that_refuses_chunks_gets_one_token_a_call():
    model = tiny("prophetnet")
    assert torch.equal(decoded(model, IDS, [4, 8]), decoded(model, IDS, [4] + [1] * 8))


def test_the_examples_mask_and_positions_are_cut_to_each_call():
    model = tiny("gpt2")
    example = {"input_ids": IDS, "attention_mask": LEFT_PADDED, "position_ids": 2 * IDS, "labels": IDS}
    real = LEFT_PADDED.bool()
    torch.testing.assert_close(decoded(model, example, [6, 1, 5])[real], model(**example).logits[real])


def test_left_padding_gives_the_outputs_of_the_real_tokens_alone():
    model = tiny("gpt2")
    padded = defaults(model, IDS)["padding"](model, IDS, LEFT_PADDED.bool()).logits
    torch.testing.assert_close(padded[1, 4:], model(IDS[1:, 4:]).logits[0])


def test_a_packed_document_gives_the_outputs_that_it_gives_alone():
    model = tiny("llama")
    packed = defaults(model, IDS)["packing"](model, IDS, LEFT_PADDED).logits
    torch.testing.assert_close(packed[1, 4:], model(IDS[1:, 4:]).logits[0])


def test_what_a_signature_lacks_is_not_declared():
    assert "decode" not in defaults(tiny("openai-gpt"), IDS)
    assert "padding" not in defaults(tiny("xlstm"), IDS)
    assert "packing" not in defaults(tiny("bloom"), IDS)


def test_experts_run_in_float64_while_widened_and_are_put_back():
    model = tiny("mixtral").double()
    before = model.get_experts_implementation()
    with defaults(model, IDS)["widening"](model):
        assert model(IDS).logits.dtype == torch.float64
    assert model.get_experts_implementation() == before


def test_special_tokens_are_never_drawn():
    assert plain_tokens(AutoConfig.for_model("roberta", vocab_size=50)) == range(3, 50)
    assert plain_tokens(AutoConfig.for_model("llama", vocab_size=50, eos_token_id=[40, 45])) == range(2, 40)


def test_a_vocabulary_of_special_tokens_alone_is_drawn_whole():
    assert plain_tokens(AutoConfig.for_model("llama", vocab_size=3)) == range(3)


@pytest.mark.parametrize(
    "example",
    [
        IDS,
        {"input_ids": IDS, "attention_mask": LEFT_PADDED},
        {"inputs_embeds": torch.linspace(-9, 9, 768).sin().view(2, 12, 32)},
    ],
    ids=["ids", "padded", "embeddings"],
)
def test_a_users_sound_model_passes_assert_causal(example):
    causalcheck.assert_causal(tiny("llama+attn_implementation=eager"), example)


def test_the_decoder_of_an_encoder_decoder_model_is_checked_with_its_cache():
    model = t5()
    example = {"input_ids": IDS[:, :7], "decoder_input_ids": IDS}
    torch.testing.assert_close(decoded(model, example, [4, 1, 7]), model(**example).logits)
    causalcheck.assert_causal(model, example)


def test_a_training_batch_of_an_encoder_decoder_is_checked_along_its_labels():
    model, batch = t5(), {"input_ids": IDS, "labels": IDS.where(LEFT_PADDED.flip(1).bool(), -100)}
    causalcheck.assert_causal(model, batch, profile="quick")
    model.decoder.final_layer_norm.register_forward_hook(lambda module, args, out: out + out.mean(1, True))
    with pytest.raises(AssertionError, match="starts in decoder"):
        causalcheck.assert_causal(model, batch, profile="quick")


def test_an_example_of_packed_documents_is_not_held_to_a_cache():
    example = {"input_ids": IDS, "position_ids": (torch.arange(12) % 6).expand(2, -1), "use_cache": False}
    report = causalcheck.assert_causal(tiny("llama"), example, profile="quick")
    assert {result.clause: result.outcome for result in report.results}["cache-consistent"] == "unsupported"


def test_a_users_model_whose_cache_forgets_fails_with_no_keyword_given():
    model = tiny("llama")
    model.config.sliding_window = 4  # Llama trims its cache to this, and not its mask.
    with pytest.raises(AssertionError, match="cache-consistent"):
        causalcheck.assert_causal(model, IDS)


def test_a_users_model_that_drops_its_padding_mask_fails():
    model = tiny("llama")
    model.model.register_forward_pre_hook(
        lambda module, args, inputs: (args, inputs | {"attention_mask": None, "position_ids": None}),
        with_kwargs=True,
    )
    with pytest.raises(AssertionError, match="padding-isolated"):
        causalcheck.assert_causal(model, IDS)
