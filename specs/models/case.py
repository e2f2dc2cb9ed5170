"""One setting in which a model is checked."""

from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from causalcheck.specs.errors import UsageError
from causalcheck.specs.models.declaration import Mode
from causalcheck.specs.models.model import Setting

Padding = Literal["left", "right", "holes", "all real"]
_PADDINGS = {"holes": "padding with holes", "all real": "a mask that pads nothing"}


@dataclass(frozen=True, kw_only=True)
class Case:
    """A length, a mode, what to try and a seed. With the model's example, it rebuilds every input."""

    length: int
    mode: Mode = "eval"
    lively: bool = False
    """Whether the weights are livelier than the model's own."""
    cuts: tuple[int, ...] = ()
    """Cut c changes the inputs from step c on."""
    thorough: bool = False
    """Whether to use float64 even where the model's own type shows no difference."""
    chunks: tuple[int, ...] = ()
    """How many steps each call takes when decoding with a cache."""
    padding: Padding | None = None
    packed: bool = False
    """Whether each row holds two documents."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.length < 2 or not all(0 < cut < self.length for cut in self.cuts):
            raise UsageError(f"A case needs 2 steps or more, and cuts inside them; it has {self.length}.")
        if self.chunks and (min(self.chunks) < 1 or sum(self.chunks) != self.length):
            raise UsageError(f"A case's chunks must be positive and add up to its {self.length} steps.")

    @property
    def setting(self) -> Setting:
        return Setting(self.mode, self.lively)

    @property
    def label(self) -> str:
        """The case in words, without its seed."""
        runs = [(size, len(list(run))) for size, run in groupby(self.chunks)]
        calls = " + ".join(f"{count}×{size}" if count > 1 else str(size) for size, count in runs)
        words = [
            f"{self.mode} mode",
            f"{self.length} steps",
            self.lively and "livelier weights",
            self.padding and _PADDINGS.get(self.padding, f"{self.padding} padding"),
            self.packed and "packed documents",
            calls and f"decoded as {calls}",
        ]
        return ", ".join(word for word in words if word)
