"""The architectures whose tiny config needs more than the rules of `sizes`, by `model_type`."""

from typing import Any

from causalcheck.backends.hf.sizes import HEAD_SIZE, HEADS, INDEX_HEADS, SPAN, WIDTH

# Left at None, or left out, by the default config, though the model needs them.
_MISSING: dict[str, dict[str, Any]] = {
    "blt": {"num_hidden_layers": 2},
    "cohere_compass_text": {
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]},
            "full_attention": None,
        },
    },
    "dbrx": {"attn_config": {"kv_n_heads": HEADS // 2, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "dots1": {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "hunyuan_v1_dense": {"head_dim": HEAD_SIZE},
    "hunyuan_v1_moe": {"head_dim": HEAD_SIZE},
    "ministral": {"head_dim": HEAD_SIZE},
    "nemotron": {"num_key_value_heads": HEADS // 2},
    "qwen4_exp_text": {
        "indexer_n_heads": INDEX_HEADS,
        "indexer_kv_heads": 1,
        "indexer_head_dim": HEAD_SIZE,
        "indexer_budget": SPAN,
        "indexer_compress_ratio": 4,
    },
    "xmod": {"default_language": "en_XX"},
}

# The default config, whole or cut to two layers, would lack one of the architecture's kinds of layer.
_LAYERS: dict[str, dict[str, Any]] = {
    "bamba": {"attn_layer_indices": [1]},
    "dory": {"num_hidden_layers": 3, "n_input_layers": 1, "n_output_layers": 1},
    "flint": {"mlp_only_layers": [0]},
    "gemma4_text": {
        "enable_moe_block": True,
        "num_experts": 4,
        "top_k_experts": 2,
        "moe_intermediate_size": WIDTH,
    },
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "max_position_embeddings": 256},
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"]},
    "inkling2_loop_text": {
        "num_hidden_layers": 4,
        "loop_layer_index_start": 1,
        "loop_layer_index_end": 3,
        "n_layers_per_attn_res_block": 1,
    },
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "minimax_m3_vl_text": {
        "layer_types": ["full_attention", "indexed_attention"],
        "index_n_heads": HEADS // 2,
    },
    "qwen4_exp_text": {"ple_layer_ids": [1], "eos_token_id": 0},
    "qwen4_moe_text": {"ple_layer_ids": [1], "eos_token_id": 0},
    "recurrent_gemma": {"num_hidden_layers": 3},
    "zamba": {"num_hidden_layers": 4},
}

# Sizes that must fit each other, or that the rules cannot reach.
_SIZES: dict[str, dict[str, Any]] = {
    "deepseek_v4": {
        "compress_rates": {"compressed_sparse_attention": 4, "heavily_compressed_attention": SPAN},
        "head_dim": 2 * HEAD_SIZE,
        "index_topk": 2,
    },
    "dots3_note_text": {
        "head_dim": 2 * HEAD_SIZE,
        "sliding_window": SPAN,
        "swa_head_dim": 2 * HEAD_SIZE,
        **dict.fromkeys(["swa_num_attention_heads", "swa_num_key_value_heads"], HEADS),
        **dict.fromkeys(["swa_q_lora_rank", "swa_kv_lora_rank", "swa_qk_nope_head_dim", "swa_v_head_dim"], 8),
    },
    "gemma4_text": {"global_head_dim": 2 * HEAD_SIZE},
    "gemma4_unified_text": {"global_head_dim": 2 * HEAD_SIZE},
    "hrm_text": {"L_cycles": 1},
    "kolibri1_1": {"head_dim": 16, "mlp_only_layers": [0], "num_attention_heads": 2 * INDEX_HEADS},
    "mamba2": {"head_dim": 2 * HEAD_SIZE},
    "musicgen_decoder": {"num_codebooks": 1},
    "musicgen_melody_decoder": {"num_codebooks": 1},
    "prophetnet": {"max_position_embeddings": 128},
    # Axial positions fix the length in training, and its dropout reseeds itself from the operating system.
    "reformer": {
        "attn_layers": ["local", "lsh"],
        "axial_pos_embds": False,
        "hash_seed": 0,
        "hidden_dropout_prob": 0.0,
        "local_attention_probs_dropout_prob": 0.0,
    },
    "xlstm": {"hidden_size": 128},
}

_DRAFTER = (
    "It drafts from another model's keys and values, and does not run alone. "
    "Pass a function that runs both to causalcheck.assert_causal."
)
NO_TINY_MODEL = {
    "gemma3n": "Its vision tower is a timm model of one size. Its language model is hf-tiny:gemma3n_text.",
    "gemma4_assistant": _DRAFTER,
    "gemma4_unified_assistant": _DRAFTER,
}


def special_values(model_type: str) -> dict[str, Any]:
    return _MISSING.get(model_type, {}) | _LAYERS.get(model_type, {}) | _SIZES.get(model_type, {})
