"""The settings that each profile tries. Most faults live on one code path, so settings meet in pairs."""

from collections.abc import Iterator, Sequence
from itertools import combinations, cycle, product
from typing import Any

from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels import settings
from causalcheck.specs.kernels.case import FEATURES
from causalcheck.specs.kernels.covering import Wish
from causalcheck.specs.kernels.declaration import Declaration
from causalcheck.specs.kernels.settings import Features, Heads


class Wishes:
    """What to try on a kernel with this declaration. Each profile adds to the one before."""

    def __init__(
        self,
        declared: Declaration,
        heads: Sequence[Heads] = settings.HEADS,
        usual: Features = settings.USUAL,
        spare_heads: Sequence[Heads] = (),
    ) -> None:
        """`spare_heads` are those that some other setting needs beside it."""
        self.fields = {FEATURES[keyword] for keyword in declared.features}
        self.usual = self._declared(usual)
        self.alone = [(setting,) for setting in self._declared((*usual, settings.LEFT_PADDING))]
        self.pairs = list(combinations(self.usual, 2))
        self.dtypes = [dtype for dtype in DTYPES if dtype in declared.dtypes]
        # Float64 is slow on all hardware, so few long cases take it.
        self.fast_dtypes = [dtype for dtype in self.dtypes if dtype != "float64"] or self.dtypes
        # JAX has no views, and compiles anew for each case.
        views = ("contiguous",) * 3 if declared.framework == "jax" else ("transposed", "sliced", "mixed")
        self.transposed, self.sliced, _ = views
        self.oblongs = settings.OBLONGS if declared.align else ()
        self.heads, self.more_heads = (
            [sizes for sizes in group if declared.gqa or sizes[1] == sizes[2]]
            for group in (heads, settings.MORE_HEADS)
        )
        self.spare_heads = spare_heads
        self.two = (2, 1 if declared.gqa else 2)
        sizes = [
            size
            for size in (*settings.HEAD_DIMS, *settings.MORE_HEAD_DIMS)
            if size in (declared.head_dims or [size])
        ]
        self.head_dims = sizes + [size for size in declared.head_dims or () if size not in sizes]
        self.backward: list[Wish] = [{"grad": True, "backward": True}] if declared.grad else []
        self.contexts: list[list[Wish]] = [
            [{"shape": shape} for shape in (*settings.SQUARES, *self.oblongs)],
            [{"head_dim": size} for size in self.head_dims[: len(settings.HEAD_DIMS)]],
            [{"dtype": dtype} for dtype in self.dtypes],
            [{"heads": sizes} for sizes in self.heads],
            [{"strides": strides} for strides in dict.fromkeys(("contiguous", *views))],
            [{"grad": False}, *self.backward],
        ]

    @property
    def choices(self) -> dict[str, Sequence[Any]]:
        """What a setting may be where no wish fixes it, the default first."""
        return {
            "heads": list(dict.fromkeys([*self.heads, *self.more_heads[:2], *self.spare_heads])),
            "shape": [*settings.SQUARES, *self.oblongs],
            "head_dim": self.head_dims,
            "dtype": self.dtypes,
            "features": [(), *self.alone, self.usual],
            "strides": ["contiguous"],
            "grad": [False, True] if self.backward else [False],
        }

    def example(self) -> Iterator[Wish]:
        yield from (_square(4, dtype=dtype) for dtype in self.dtypes)

    def quick(self) -> Iterator[Wish]:
        """Each setting once, and all features together."""
        yield from (_square(length) for length in (1, 2, 17, 64, 65))
        yield from ({"features": features, "heads": self.heads[1]} for features in (*self.alone, self.usual))
        yield from ({"features": self.usual} | wish for wish in self.backward)
        yield from (_square(129, dtype=dtype) | wish for dtype in self.dtypes for wish in self.backward)
        yield from ({"features": self._unpacked(), "shape": shape} for shape in self.oblongs)
        yield from ({"features": ()} | wish for context in self.contexts for wish in context)

    def key(self, longest: int) -> Iterator[Wish]:
        """The longer cases on which even the costly clauses run."""
        yield from (_square(longest, dtype=dtype) for dtype in self.dtypes)
        yield _square(longest // 4 - 1, heads=self.heads[1], strides=self.transposed, head_dim=self._near(32))
        if self.usual:
            yield _square(
                longest // 4 + 1, features=self.usual, heads=(2, *self.two), dtype=self.fast_dtypes[-1]
            )

    def short(self) -> Iterator[Wish]:
        """Each feature with each other setting, and each pair of settings."""
        for context, features in product(self.contexts, [(), *self.alone]):
            yield from ({"features": features} | wish for wish in context)
        # Without features, as a feature often takes a kernel off its fast path.
        for one, other in combinations(self.contexts, 2):
            yield from ({"features": ()} | first | second for first, second in product(one, other))
        yield from (_square(length) for length in (*_around_powers(1, 6), *settings.SHORT_LENGTHS))
        yield from ({"features": (), "head_dim": size} for size in self.head_dims)
        yield from (
            {"features": (), "heads": sizes, "shape": settings.SQUARES[0]} for sizes in self.more_heads
        )
        yield from ({"features": (), "shape": shape} for shape in settings.MORE_OBLONGS if self.oblongs)

        pairs = (*self.pairs, *self._beside_padding())
        yield from ({"features": pair, "heads": self.heads[1]} for pair in pairs)
        yield from ({"features": pair} | wish for pair in self.pairs for wish in self.backward)
        yield from (
            {"features": (setting,), "heads": self.heads[1]} for setting in self._declared(settings.UNUSUAL)
        )
        yield from (_square(257, features=(window,)) for window in self._windows(settings.SHORT_WINDOWS))
        yield from (
            {"features": (setting,), "dtype": dtype} | wish
            for setting, dtype, wish in product(
                self._declared((settings.LOW_SOFTCAP,)), self.dtypes, self.backward
            )
        )
        yield from (_square(3, features=features, heads=self.heads[1]) for features in self.alone)
        yield from (
            {"features": self.usual, "head_dim": size}
            for size in self.head_dims[: len(settings.HEAD_DIMS) + 3]
        )
        yield from (
            {"features": self.usual, "heads": sizes, "shape": settings.SQUARES[0]}
            for sizes in self.more_heads
        )
        for setting in self._declared(settings.UNUSUAL) if self.oblongs else ():
            if setting[0] in ("window", "padding"):
                yield {"features": (setting,), "shape": (70, 150)}
        if self.backward:
            # Rows with no visible key rule out a backward pass, but not the forward pass in grad mode.
            yield {"features": self._declared((settings.LEFT_PADDING,)), "grad": True}
            yield from ({"features": (), "shape": shape, "grad": True} for shape in self.oblongs)

    def standard(self) -> Iterator[Wish]:
        """Both sides of each power of two, and each setting and each pair of features at a long length."""
        top, dtypes = settings.LONGEST["standard"], cycle(self.fast_dtypes)

        def square(length: int, **others: Any) -> Wish:
            return _square(length, dtype=next(dtypes), **others)

        contexts: dict[int, Wish] = {
            4096: {"heads": (1, *self.two), "head_dim": self._near(32), "strides": self.transposed},
            4095: {"heads": (2, 1, 1), "head_dim": self._near(40), "strides": self.sliced},
            2049: {"head_dim": self._near(128)},
            2048: {"heads": (1, 2, 2), "head_dim": self._near(32)},
            1536: {"heads": (1, *self.heads[-1][1:])},
            1025: {"heads": (3, 2, 2), "head_dim": self._near(33)},
            1000: {"heads": (1, 4, 4)},
            600: {"heads": (5, 1, 1), "head_dim": self._near(256)},
            320: {"heads": (2, 9, 9), "head_dim": self._near(96)},
        }
        lengths = (*_around_powers(7, 12), *settings.LONG_LENGTHS)
        yield from (square(length, **contexts.get(length, {})) for length in lengths)
        yield from (square(top, features=features) for features in self.alone)
        yield from (square(1025, features=pair) for pair in self.pairs)
        yield from (square(1024, features=(window,)) for window in self._windows(settings.LONG_WINDOWS))
        yield from (square(2049, features=(window,)) for window in self._windows([2048]))
        yield from (
            square(640, features=(each,), heads=(2, 1, 1)) for each in self._declared(settings.WHOLE_TILES)
        )
        if self.pairs:
            yield square(top, features=self.usual)
        if self.oblongs:
            yield from (
                _square(top, shape=(1, top), dtype=dtype, heads=self.heads[-1]) for dtype in self.dtypes
            )
            yield from (
                square(top, shape=shape) for shape in (*settings.LONG_OBLONGS, (1024, top), (top, 300))
            )
            for features, q_len in zip([*self.alone, self._unpacked()], cycle((130, 3, 1))):
                yield square(top, shape=(q_len, top), features=features)
        for wish in self.backward:
            yield from (
                _square(top if dtype in self.fast_dtypes else 1025, dtype=dtype) | wish
                for dtype in self.dtypes
            )
            yield square(257, head_dim=self._near(128), strides=self.sliced) | wish
            yield square(512, heads=self.heads[-1], strides=self.transposed) | wish
            yield from (square(length) | wish for length in (384, 600, 1024))
            yield from (square(513, features=features) | wish for features in self.alone)
            if self.usual:
                yield square(2049, features=self.usual) | wish
            if self.oblongs:
                yield from (square(top, shape=shape) | wish for shape in ((3, 799), (130, 2049)))

    def long(self) -> Iterator[Wish]:
        """Past 2¹⁵ and 2¹⁶, where an index overflows. A bias would need an n×n array."""
        top, dtypes = settings.LONGEST["long"], cycle(self.fast_dtypes)
        unbiased = tuple(setting for setting in self.usual if setting[0] != "bias")
        yield from (_square(length, dtype=next(dtypes)) for length in (8193, 16_385, 32_769, 65_537))
        yield from (_square(top, dtype=dtype) for dtype in self.dtypes)
        yield from (_square(8193, features=(setting,), dtype=next(dtypes)) for setting in unbiased)
        if unbiased:
            yield _square(65_537, features=unbiased, dtype=next(dtypes))
        yield from (
            _square(top, shape=(q_len, top), dtype=next(dtypes)) for q_len in (1, 130) if self.oblongs
        )
        yield from (_square(32_769, dtype=next(dtypes)) | wish for wish in self.backward)

    def _declared(self, features: Features) -> Features:
        return tuple(setting for setting in features if setting[0] in self.fields)

    def _beside_padding(self) -> Iterator[Features]:
        """Padding at an end, with each feature that hides keys or moves logits by their place."""
        others = [setting for setting in self.usual if setting[0] in ("window", "segments", "bias")]
        return product(others, self._declared((settings.LEFT_PADDING, settings.RIGHT_PADDING)))

    def _windows(self, sizes: Sequence[int]) -> Features:
        return self._declared(tuple(("window", size) for size in sizes))

    def _unpacked(self) -> Features:
        """All the features of batched decoding: left padding, and no segments."""
        kept = (setting for setting in self.usual if setting[0] not in ("segments", "padding"))
        return self._declared((*kept, settings.LEFT_PADDING))

    def _near(self, head_dim: int) -> int:
        return min(self.head_dims, key=lambda size: abs(size - head_dim))


def _square(length: int, **others: Any) -> Wish:
    return {"shape": (length, length), "features": (), **others}


def _around_powers(first: int, last: int) -> list[int]:
    return sorted({2**power + step for power in range(first, last + 1) for step in (-1, 0, 1)})
