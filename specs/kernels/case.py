"""One setting in which a kernel is called."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.plurals import counted

Padding = Literal["left", "right", "holes", "empty"]
Bias = Literal["shared", "per_batch"]
Strides = Literal["contiguous", "transposed", "sliced", "mixed"]

FEATURES = {
    "scale": "scale",
    "window": "window",
    "key_mask": "padding",
    "segment_ids": "segments",
    "softcap": "softcap",
    "bias": "bias",
}
"""Each keyword that a kernel may take, and the field of `Case` that turns it on."""

PADDING_WORDS = {
    "left": "left padding",
    "right": "right padding",
    "holes": "padding with holes",
    "empty": "a key mask that hides nothing",
}

DENSE_LIMIT = 4097
"""The longest length at which the harness builds an array with a cell for each query and key."""

CHEAP = 1100
"""Up to this length, one more call costs little beside the longest cases of a plan."""


@dataclass(frozen=True, kw_only=True)
class Case:
    """Lengths, sizes, features and a seed. It alone rebuilds every input."""

    q_len: int
    kv_len: int
    batch: int = 1
    heads: int = 1
    kv_heads: int = 1
    head_dim: int = 64
    dtype: str = "float32"
    scale: float | None = None
    window: int | None = None
    padding: Padding | None = None
    """Which keys the `key_mask` hides. With `empty` there is a mask, and it hides none."""
    segments: int | None = None
    """How many documents are packed into each batch row."""
    softcap: float | None = None
    bias: Bias | None = None
    strides: Strides = "contiguous"
    """`transposed` swaps heads and tokens in memory. `sliced` cuts q, k and v out of wider buffers.
    With `mixed`, q is transposed, k contiguous and v sliced."""
    grad: bool = False
    """Whether the call is recorded for a backward pass."""
    seed: int = 0
    """Draws the values. Which keys are padded, and where segments end, follow from the other fields."""

    def __post_init__(self) -> None:
        sizes = ("q_len", "kv_len", "batch", "heads", "kv_heads", "head_dim")
        for name in (*sizes, "scale", "window", "segments", "softcap"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise UsageError(f"A case's {name} must be positive, not {value}.")
        if self.seed < 0:
            raise UsageError(f"The seed must be 0 or more, not {self.seed}.")
        if self.dtype not in DTYPES:
            raise UsageError(f"Unknown dtype {self.dtype!r}. {suggest(self.dtype, DTYPES)}")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise UsageError(f"A case's {name} must be one of {choices}, not {getattr(self, name)!r}.")
        if self.heads % self.kv_heads:
            raise UsageError(f"{self.heads} heads cannot share {self.kv_heads} key/value heads evenly.")
        if self.segments and not self.square:
            raise UsageError("A case with segments must have q_len equal to kv_len.")

    @property
    def square(self) -> bool:
        return self.q_len == self.kv_len

    @property
    def length(self) -> int:
        return max(self.q_len, self.kv_len)

    @property
    def group(self) -> int:
        """How many query heads read each key/value head."""
        return self.heads // self.kv_heads

    @property
    def logit_scale(self) -> float:
        """What q·k is multiplied by."""
        return self.scale or self.head_dim**-0.5

    @property
    def features(self) -> tuple[str, ...]:
        """The keywords that the kernel is given."""
        return tuple(keyword for keyword, name in FEATURES.items() if getattr(self, name) is not None)

    def strides_of(self, name: str) -> Strides:
        """How q, k or v lies in memory: never `mixed`."""
        mixed: dict[str, Strides] = {"q": "transposed", "k": "contiguous", "v": "sliced"}
        return mixed[name] if self.strides == "mixed" else self.strides

    @property
    def label(self) -> str:
        """The case in words, without its seed."""
        heads = counted(self.heads, "head")
        words = [
            self.dtype,
            f"{self.q_len}×{self.kv_len}",
            self.batch > 1 and f"batch {self.batch}",
            heads if self.group == 1 else f"{heads} over {self.kv_heads}",
            f"head size {self.head_dim}",
            self.scale and f"scale {self.scale:g}",
            self.window and f"window {self.window}",
            self.padding and PADDING_WORDS[self.padding],
            self.segments and counted(self.segments, "segment"),
            self.softcap and f"softcap {self.softcap:g}",
            self.bias and f"{self.bias.replace('_', '-')} bias",
            self.strides != "contiguous" and f"{self.strides} strides",
            self.grad and "with grad",
        ]
        return ", ".join(word for word in words if isinstance(word, str))


_CHOICES = {
    "padding": (None, *get_args(Padding)),
    "bias": (None, *get_args(Bias)),
    "strides": get_args(Strides),
}
