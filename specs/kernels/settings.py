"""The values that plans give to each setting of a case."""

from typing import Any

from causalcheck.specs.kernels.case import DENSE_LIMIT
from causalcheck.specs.result import Profile

LONGEST: dict[Profile, int] = {"quick": 257, "standard": DENSE_LIMIT, "long": 131_072}

Features = tuple[tuple[str, Any], ...]
"""Pairs of a field of `Case` and its value, or a function from kv_len to its value."""

Heads = tuple[int, int, int]
"""(batch, heads, kv_heads)."""

# The usual setting of each feature. A window is a share of the length, and lies on no tile's edge.
USUAL: Features = (
    ("scale", 0.2),
    ("window", lambda length: max(2, length * 2 // 7)),
    ("padding", "holes"),
    ("segments", 3),
    ("softcap", 20.0),
    ("bias", "per_batch"),
)
LEFT_PADDING = ("padding", "left")
RIGHT_PADDING = ("padding", "right")
# Random logits saturate this cap, so that its slope matters.
LOW_SOFTCAP = ("softcap", 2.0)

# Settings at which a kernel may take a short cut, or a mask may come to nothing.
UNUSUAL: Features = (
    ("scale", 1.0),
    ("scale", 0.03),
    ("window", 1),
    ("window", 2),
    ("window", lambda length: max(1, length - 1)),
    ("window", lambda length: length + 3),
    RIGHT_PADDING,
    ("padding", "empty"),
    ("segments", 1),
    ("segments", 12),
    ("segments", lambda length: length),
    LOW_SOFTCAP,
    ("bias", "shared"),
)

# Settings that let a kernel skip whole tiles, or that need more than 8 bits for a segment's id.
WHOLE_TILES: Features = (
    LEFT_PADDING,
    RIGHT_PADDING,
    ("segments", 5),
    ("segments", lambda length: length // 2),
)

# Windows and lengths that end on a tile's edge, beside it or halfway to it, and are no power of two ± 1.
SHORT_WINDOWS = (3, 16, 17, 63, 64, 65, 128, 129)
LONG_WINDOWS = (256, 257, 512)
SHORT_LENGTHS = (24, 48, 96, 100, 192, 200)
LONG_LENGTHS = (320, 384, 600, 768, 1000, 1536, 2500)

# (q_len, kv_len): inside one tile, over several with a ragged end, and whole tiles.
SQUARES = ((37, 37), (150, 150), (128, 128))
# One token, a short and a long chunk, and more queries than keys; then the edges of each.
OBLONGS = ((1, 150), (5, 37), (70, 150), (37, 21))
MORE_OBLONGS = ((1, 2), (2, 3), (3, 1), (2, 65), (64, 256), (128, 129), (257, 128), (113, 203))
LONG_OBLONGS = ((1, 512), (3, 799), (8, 1024), (16, 2049), (127, 513), (256, 512), (1023, 1024), (2, 4097))

# Heads, and head sizes. The first few meet every other setting, and the rest come once.
HEADS = ((1, 1, 1), (2, 2, 2), (2, 4, 2))
MORE_HEADS = ((3, 3, 3), (1, 6, 1), (9, 1, 1), (1, 33, 33), (1, 18, 6), (1, 32, 4))
HEAD_DIMS = (64, 128, 32, 40, 7)
MORE_HEAD_DIMS = (256, 16, 80, 96, 8, 33, 1, 3, 48, 160, 192)
