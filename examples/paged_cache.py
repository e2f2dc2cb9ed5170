"""Attention over a paged KV cache, as inference servers keep it.

    causalcheck run --backend examples/paged_cache.py:paged

The declared function plays the server. It scatters k and v over pages that are out of order and hold
stale values, so a wrong page or an unused slot shows. `bottom_right` says that the queries are the newest
tokens, which turns on the `cache-consistent` clause.
"""

import numpy as np

import causalcheck

PAGE = 16
STALE = 100.0


def paged_attention(q, k_pages, v_pages, page_table, length):
    """One request. q is `[heads, new tokens, head_dim]`; pages are `[pages, kv_heads, PAGE, head_dim]`."""
    heads, new, size = q.shape
    k, v = (np.concatenate(pages[page_table], axis=1) for pages in (k_pages, v_pages))
    k, v = (x.repeat(heads // len(x), axis=0) for x in (k, v))
    positions = np.arange(length - new, length)[:, None]
    # No query stands past `length`, so this hides the unused slots of the last page too.
    logits = np.where(np.arange(k.shape[1]) <= positions, q @ k.swapaxes(1, 2) * size**-0.5, -np.inf)
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights @ v / weights.sum(-1, keepdims=True)


@causalcheck.attention(
    framework="numpy",
    align="bottom_right",
    gqa=True,
    max_len=1025,
    supports=lambda case: case.q_len <= case.kv_len,
)
def paged(q, k, v):
    batch, kv_heads, length, size = k.shape
    per_request = -(-length // PAGE)
    page_tables = np.random.default_rng(0).permutation(batch * per_request).reshape(batch, per_request)
    k_pages, v_pages = np.full((2, page_tables.size, kv_heads, PAGE, size), STALE, k.dtype)
    page, slot = np.divmod(np.arange(length), PAGE)
    k_pages[page_tables[:, page], :, slot] = k.swapaxes(1, 2)
    v_pages[page_tables[:, page], :, slot] = v.swapaxes(1, 2)
    return np.stack([paged_attention(q[n], k_pages, v_pages, page_tables[n], length) for n in range(batch)])
