"""What each kind of config value shrinks to."""

import re

VOCAB = 97
WIDTH = 32
HEADS = 4
HEAD_SIZE = WIDTH // HEADS
SPAN = 8
"""Windows, chunks and top-k budgets: short enough that a few dozen tokens cross them several times."""
INDEX_HEADS = 16
"""A sparse-attention indexer sums one ReLU per head. With few heads, many scores tie at 0 in its top-k."""

# The first pattern that matches a whole key gives its ceiling. None keeps the value.
_CEILINGS: tuple[tuple[str, int | None], ...] = (
    (r".*(token_id|token_index|_per_image)", None),
    (r"make_ngram_vocab_size_divisible_by|split_ngram_parts|heads_per_ngram", 2),
    (r".*vocab(_size.*)?", VOCAB),
    (r"first_k_dense_replace|num_dense_(layers|blocks)|max_window_layers", 1),
    (r"num_nextn_predict_layers", 0),
    (r"num_kv_shared_layers", 2),
    (r"index(er)?_n(um)?_heads", INDEX_HEADS),
    (r".*_per_tok(en)?|moe_(k|top_?k)|top_k_experts|.*shared_experts|zero_expert_num", 2),
    (r".*(num|n)_(\w+_)?experts", 4),
    (r"n_group|num_expert_group|topk_group", 1),
    (r"(mamba_)?n_?groups|o_groups|index_topk_blocks|index_num_(sink|local)_tokens", 2),
    (r"index_(block_size|compression)|indexer_compress_ratio|hc_sinkhorn_iters", 4),
    (r"(.*_)?window(_size|_len)?|.*chunk_(size|length)|block_size|local_attention", SPAN),
    (r"index_topk|indexer_budget", SPAN),
    (r"mamba_(d_head|head_?dim)", 2 * HEAD_SIZE),
    (r".*head_(dim|size)|d(im)?_head|kv_channels|query_pre_attn_scalar", HEAD_SIZE),
    (r"rotary_dim", HEAD_SIZE // 2),
    (r".*(_rank|lowrank|state_size|d_state)|hidden_size_per_layer_input", 8),
    (r"mamba_d_ssm", 2 * WIDTH),
    (r"index_pool_size|rel_extent|log_scaling_n_floor|floor_scale", 2 * SPAN),
    (r".*(intermediate|ffn|feed_forward).*(size|dim)(_mlp)?|dff|dim_ff|d_inner", WIDTH),
    (r".*(hidden_size|emb(ed|edding)?_(proj_)?(dim|size)).*|d_model|n_embd|lru_width", WIDTH),
    (r"block_multiple_of|(output|nemo_conv)_channels", WIDTH),
)

_HEADS = re.compile(r"(.*_)?heads|n_head|num_query_groups")
LAYERS = re.compile(r"(num_hidden|n|num|(num_)?(en|de)coder)_layers?|num_blocks|depth")


def shrunk(key: str, value: int, query_heads: int) -> int:
    """The tiny value of one whole-number setting. Grouped heads stay grouped, and nothing grows."""
    for pattern, ceiling in _CEILINGS:
        if re.fullmatch(pattern, key):
            return value if ceiling is None else min(value, ceiling)
    if _HEADS.fullmatch(key):
        return min(value, HEADS if value >= query_heads else HEADS // 2)
    return value
