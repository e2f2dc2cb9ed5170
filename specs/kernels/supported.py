"""Finds values that a kernel's `supports` takes, to stand in for the usual ones that it refuses.

Without them, a kernel that needs eight heads, or a window of whole tiles, would skip most of its plan.
"""

from dataclasses import dataclass
from itertools import product

from causalcheck.specs.kernels import settings
from causalcheck.specs.kernels.case import DENSE_LIMIT, FEATURES
from causalcheck.specs.kernels.covering import Packer, Wish
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.settings import Features, Heads
from causalcheck.specs.kernels.wishes import Wishes

OTHER_HEADS = [
    (batch, heads, kv_heads)
    for heads, batch in product((1, 2, 3, 4, 6, 8, 12, 16, 32, 64), (1, 2, 4, 8))
    for kv_heads in dict.fromkeys((heads, 2, 4, 8, 1))
    if heads % kv_heads == 0
]
OTHER_VALUES = {
    "scale": (0.125, 0.25, 0.5, 1.0),
    "window": (16, 8, 4, 32, 64, 100, 128, 256, 512, 1000, 1024, 2048, 4096),
    "padding": ("left", "right", "empty"),
    "segments": (2, 4, 1),
    "softcap": (30.0, 50.0, 10.0, 15.0, 5.0, 1.0),
    "bias": ("shared",),
}

# A kernel may take a setting only in long cases.
LONG_SHAPE = (DENSE_LIMIT, DENSE_LIMIT)


@dataclass(frozen=True)
class Supported:
    wishes: Wishes | None
    """None if the kernel takes no case at all."""
    refused: tuple[str, ...] = ()
    """What it declares, and takes in no case that was tried."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What a verdict on the kernel leaves out."""
        if self.wishes is None:
            return ("`supports` refused every case that was tried. Widen it.",)
        listed = ", ".join(self.refused)
        return (f"Not exercised, as `supports` refused every case with it: {listed}.",) if listed else ()


def supported(kernel: Kernel) -> Supported:
    """The kernel's wishes, with a stand-in for each usual value that it refuses."""
    declared, plain = kernel.declaration, Wishes(kernel.declaration)
    if declared.supports is None:
        return Supported(plain)
    choices = {
        **plain.choices,
        "heads": [*plain.choices["heads"], *OTHER_HEADS],
        "shape": [*plain.choices["shape"], LONG_SHAPE],
    }
    if not (first := Packer(kernel, choices, DENSE_LIMIT).grant({}, 2)):
        return Supported(None)
    near = Packer(
        kernel, {name: [first.settings[name], *rest] for name, rest in choices.items()}, DENSE_LIMIT
    )
    needed: list[Heads] = []

    def takes(wish: Wish) -> bool:
        if grant := near.grant(wish, 1):
            needed.append(grant.settings["heads"])
        return bool(grant)

    heads = [
        next((like for like in _like(sizes) if takes({"heads": like})), first.settings["heads"])
        for sizes in plain.heads
    ]
    usual: Features = ()
    for name, value in plain.usual:
        others = ((name, each) for each in (value, *OTHER_VALUES[name]))
        usual += next(((setting,) for setting in others if takes({"features": (setting,)})), ())
    taken = {
        **{keyword: FEATURES[keyword] in dict(usual) for keyword in FEATURES if keyword in declared.features},
        **{dtype: takes({"dtype": dtype}) for dtype in plain.dtypes},
        "gqa": not declared.gqa or any(sizes[1] > sizes[2] for sizes in heads),
        "align": not declared.align
        or any(takes({"shape": shape}) for shape in (*settings.OBLONGS, *settings.LONG_OBLONGS)),
        "grad": all(map(takes, plain.backward)),
    }
    refused = tuple(name for name, tried in taken.items() if not tried)
    return Supported(Wishes(declared, heads, usual, needed), refused)


def _like(sizes: Heads) -> list[Heads]:
    """These sizes, then others that are grouped alike, those with as plural a batch and heads first."""

    def unlike(other: Heads) -> int:
        return sum((mine > 1) != (theirs > 1) for mine, theirs in zip(sizes, other, strict=True))

    grouped = sizes[1] > sizes[2]
    return [sizes, *sorted((other for other in OTHER_HEADS if (other[1] > other[2]) == grouped), key=unlike)]
