"""The lengths at which a config's windows, chunks and sparse blocks come into play."""

import re
from dataclasses import dataclass
from typing import Any

MARGIN = 8
"""Tokens past an edge: enough for several outputs and cuts to lie beyond it."""
MAX_LOGITS = 150_000_000
"""Length × vocabulary. One pass then returns 600 MB, and a comparison holds several."""
DELTA_RULE_CHUNK = 64
"""Gated delta-rule layers scan in chunks of this size, which is in their code and not in the config."""

_SPANS = re.compile(
    r"(.*_)?window(_size|_len)?|(attention_|mamba_)?chunk_size|.*_chunk_length|block_size|local_attention"
    r"|index_topk|index_pool_size|indexer_budget"
)
_LIMITS = ("max_position_embeddings", "max_target_positions", "max_seq_len", "context_length")


@dataclass(frozen=True)
class Reach:
    """The lengths to check besides the shortest, and what even they leave out."""

    lengths: tuple[int, ...]
    notes: tuple[str, ...]


def position_limit(config: Any) -> int | None:
    """The most tokens that the model is meant to take, if it says."""
    limits = (getattr(config.get_text_config(decoder=True), key, None) for key in _LIMITS)
    return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)


def reach(config: Any, shortest: int) -> Reach:
    """One length past each edge that `shortest` tokens do not cross, where the model and memory allow it."""
    text = config.get_text_config(decoder=True)
    limit = position_limit(config)
    lengths, notes = set(), []
    for name, edge in edges(config).items():
        length = edge + MARGIN
        if length <= shortest or (limit and length > limit):
            continue
        if length * text.vocab_size <= MAX_LOGITS:
            lengths.add(length)
        else:
            notes.append(f"No length crosses {name} ({edge:,} tokens): add +length={length} to the name.")
    return Reach(tuple(sorted(lengths)), tuple(notes))


def edges(config: Any) -> dict[str, int]:
    """For each mechanism, the last length at which it is still idle."""
    values = vars(config.get_text_config(decoder=True))
    found = {
        key: value
        for key, value in values.items()
        if type(value) is int and value > 1 and _SPANS.fullmatch(key)
    }
    if "linear_conv_kernel_dim" in values or "linear_head_dim" in values:
        found["the delta rule's chunk"] = DELTA_RULE_CHUNK
    if "num_random_blocks" in values and "block_size" in found:
        found["block_size"] *= 5 + 2 * values["num_random_blocks"]
    if "index_topk_blocks" in values:
        found["index_topk_blocks"] = values["index_topk_blocks"] * values["index_block_size"]
    if rates := values.get("compress_rates"):
        found["compress_rates"] = max(rates.values())
        found["index_topk"] = values["index_topk"] * min(rates.values())
    return found
