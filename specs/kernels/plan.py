"""The cases of each profile. They depend on the declaration alone; the seed only draws their values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, cycle, product
from typing import Any
from weakref import WeakKeyDictionary

from causalcheck.specs.clause import Clause
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.kernels.case import DENSE_LIMIT, FEATURES, Case
from causalcheck.specs.kernels.clauses.scope import CHEAP
from causalcheck.specs.kernels.covering import Packer, Wish
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.result import Profile

LONGEST: dict[Profile, int] = {"quick": 257, "standard": DENSE_LIMIT, "long": 131_072}

Setting = tuple[str, Any]
Features = tuple[Setting, ...]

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

# Settings at which a kernel may take a short cut, or a mask may come to nothing.
UNUSUAL: Features = (
    ("scale", 1.0),
    ("scale", 0.03),
    ("window", 1),
    ("window", 2),
    ("window", lambda length: max(1, length - 1)),
    ("window", lambda length: length + 3),
    ("padding", "right"),
    ("padding", "empty"),
    ("segments", 1),
    ("segments", 12),
    ("softcap", 2.0),
    ("bias", "shared"),
)

# Inside one tile, over several with a ragged end, and whole tiles; then one token, a chunk, and too few keys.
SQUARES = ((37, 37), (150, 150), (128, 128))
OBLONGS = ((1, 150), (5, 37), (70, 150), (37, 21))

# (batch, heads, kv_heads), and head sizes. The first few meet every other setting, and the rest come once.
HEADS = ((1, 1, 1), (2, 2, 2), (2, 4, 2))
MORE_HEADS = ((3, 3, 3), (1, 6, 1), (5, 1, 1), (1, 17, 17), (1, 18, 6), (9, 2, 2))
HEAD_DIMS = (64, 128, 32, 40, 7)
MORE_HEAD_DIMS = (256, 16, 80, 96, 8, 33, 1, 3, 48, 160, 192)

# These clauses spend calls of their own. They take every case up to a length, and only key cases past it.
EVERY_CASE_UP_TO = {"mask-fill": CHEAP, "future-independence": 300, "isolation": 40}


@dataclass(frozen=True)
class Plan:
    cases: Sequence[Case]
    key_cases: frozenset[Case]
    """The longer cases that every clause runs."""
    example_cases: Sequence[Case]


class Planner:
    """Writes down what each profile wishes of one kernel."""

    def __init__(self, kernel: Kernel, profile: Profile) -> None:
        declared = kernel.declaration
        self.profile = profile
        self.dtypes = [dtype for dtype in DTYPES if dtype in declared.dtypes]
        self.fields = {FEATURES[keyword] for keyword in declared.features}
        self.usual = self._declared(USUAL)
        self.alone = [(setting,) for setting in self._declared((*USUAL, LEFT_PADDING))]
        self.pairs = list(combinations(self.usual, 2))
        self.oblongs = OBLONGS if declared.align else ()
        self.heads, self.more_heads = (
            [sizes for sizes in group if declared.gqa or sizes[1] == sizes[2]]
            for group in (HEADS, MORE_HEADS)
        )
        sizes = [size for size in (*HEAD_DIMS, *MORE_HEAD_DIMS) if size in (declared.head_dims or [size])]
        sizes += [size for size in declared.head_dims or () if size not in sizes]
        self.head_dims, self.more_head_dims = sizes[: len(HEAD_DIMS)], sizes[len(HEAD_DIMS) :]
        self.backward: list[Wish] = [{"grad": True, "backward": True}] * declared.grad
        choices = {
            "shape": [*SQUARES, *self.oblongs],
            "features": [(), *self.alone, self.usual],
            "dtype": self.dtypes,
            "heads": [*self.heads, *self.more_heads[:2]],
            "head_dim": sizes,
            "strides": ["contiguous"],
            "grad": [False, True][: 1 + declared.grad],
        }
        self.packer = Packer(kernel, choices, LONGEST[profile])

    def plan(self) -> Plan:
        key_cases = self._each(self._key_wishes())
        cases = [*self.packer.pack(self._short_wishes()), *key_cases]
        if self.profile != "quick":
            cases += self._each(self._long_wishes())
        if self.profile == "long":
            cases += self._each(self._longest_wishes())
        examples = self._each(_plain(4, dtype=dtype) for dtype in self.dtypes)
        return Plan(sorted(dict.fromkeys(cases), key=_size), frozenset(key_cases), examples)

    def _short_wishes(self) -> Iterator[Wish]:
        """`quick` tries each setting once. The other profiles try each with every other."""
        contexts: list[list[Wish]] = [
            [{"shape": shape} for shape in (*SQUARES, *self.oblongs)],
            [{"head_dim": size} for size in self.head_dims],
            [{"dtype": dtype} for dtype in self.dtypes],
            [{"heads": sizes} for sizes in self.heads],
            [{"strides": strides} for strides in ("contiguous", "transposed", "sliced")],
            [{"grad": False}, *self.backward],
        ]
        plain: Wish = {"features": ()}
        several: Wish = {"heads": self.heads[1]}
        if self.profile == "quick":
            yield from (_plain(length) for length in (1, 2, 17, 64, 65))
            yield from ({"features": features, **several} for features in (*self.alone, self.usual))
            yield from ({"features": self.usual} | wish for wish in (*contexts[0], *self.backward))
            yield from (plain | wish for context in contexts for wish in context)
            return
        for context, features in product(contexts, [(), *self.alone]):
            yield from ({"features": features} | wish for wish in context)
        # Pairs of settings are tried without features, as a feature often leaves the fast path.
        for one, other in combinations(contexts, 2):
            yield from (plain | first | second for first, second in product(one, other))
        yield from (_plain(length) for length in _around_powers(1, 6))
        yield from ({"features": (setting,), **several} for setting in self._declared(UNUSUAL))
        yield from ({"features": pair, **several} for pair in self.pairs)
        yield from self._crowded_wishes()
        for features in dict.fromkeys([(), tuple(setting for setting in self.usual)]):
            yield from ({"features": features, "head_dim": size} for size in self.more_head_dims[:3])
            yield from (
                {"features": features, "heads": sizes, "shape": SQUARES[0]} for sizes in self.more_heads
            )
        yield from (plain | {"head_dim": size} for size in self.more_head_dims)

    def _crowded_wishes(self) -> Iterator[Wish]:
        """Three or more settings that meet in practice."""
        unpacked = tuple(setting for setting in self.usual if setting[0] not in ("segments", "padding"))
        left = self._declared((LEFT_PADDING,))
        yield from ({"features": (*unpacked, *left), "shape": shape} for shape in self.oblongs)
        yield from ({"features": self.usual, "shape": SQUARES[1]} | wish for wish in (self.backward or [{}]))
        yield from ({"features": pair} | wish for pair in self.pairs for wish in self.backward)
        yield {"features": left, "grad": bool(self.backward)}
        yield from ({"features": (), "shape": shape, "grad": bool(self.backward)} for shape in self.oblongs)
        for window in self._declared((("window", 64), ("window", 128))):
            yield {"features": (window,), "shape": (257, 257)}
        if self.oblongs:
            yield from (
                {"features": (), "shape": shape} for shape in ((2, 3), (2, 65), (64, 256), (128, 129), (3, 1))
            )

    def _key_wishes(self) -> Iterator[Wish]:
        longest = min(LONGEST[self.profile], DENSE_LIMIT)
        yield from (_plain(longest, dtype=dtype) for dtype in self.dtypes)
        yield _plain(longest // 4 * 2 - 1, heads=self.heads[1], strides="transposed", head_dim=self._near(32))
        if self.usual:
            yield _plain(longest // 4 + 1, features=self.usual, heads=self.heads[-1], dtype=self.dtypes[-1])
        if self.profile == "quick":
            yield from (_plain(longest) | wish for wish in self.backward)

    def _long_wishes(self) -> Iterator[Wish]:
        """Both sides of each power of two, and each setting and each pair of features at a long length."""
        dtypes, top = cycle(self.dtypes), DENSE_LIMIT
        contexts: dict[int, Wish] = {
            top - 1: {"heads": self.heads[-1], "head_dim": self._near(32)},
            top - 2: {"head_dim": self._near(128), "strides": "sliced"},
            top // 2 + 1: {"head_dim": self._near(40)},
            top // 4 + 1: {"heads": self.more_heads[0], "head_dim": self._near(7)},
        }
        for length in _around_powers(7, 12):
            yield (
                _plain(length, dtype=next(dtypes))
                if length not in contexts
                else _plain(length, dtype=next(dtypes), **contexts[length])
            )
        yield from (_plain(top, features=features, dtype=next(dtypes)) for features in self.alone)
        yield from (_plain(top // 4 + 1, features=pair, dtype=next(dtypes)) for pair in self.pairs)
        if self.pairs:
            yield _plain(top, features=self.usual, dtype=next(dtypes))
        if self.oblongs:
            yield from (
                _plain(top, shape=(1, top), dtype=dtype, heads=self.heads[-1]) for dtype in self.dtypes
            )
            yield from (
                _plain(top, shape=shape, dtype=next(dtypes)) for shape in ((top // 4, top), (top, 300))
            )
            for features, q_len in zip(self.alone, cycle((130, 1, 3))):
                yield _plain(top, shape=(q_len, top), features=features, dtype=next(dtypes))
        for wish in self.backward:
            yield from (_plain(top, dtype=dtype) | wish for dtype in self.dtypes)
            yield _plain(512, dtype=next(dtypes), heads=self.heads[-1], strides="transposed") | wish
            yield _plain(top // 4, dtype=next(dtypes)) | wish
            yield from (_plain(513, features=features, dtype=next(dtypes)) | wish for features in self.alone)
            yield from [_plain(top // 2 + 1, features=self.usual, dtype=next(dtypes)) | wish] * bool(
                self.usual
            )
            yield from [_plain(top, shape=(130, top // 2 + 1), dtype=next(dtypes)) | wish] * bool(
                self.oblongs
            )

    def _longest_wishes(self) -> Iterator[Wish]:
        """Past 2¹⁵ and 2¹⁶, where an index overflows. A bias would need an n×n array."""
        unbiased = tuple(setting for setting in self.usual if setting[0] != "bias")
        dtypes, top = cycle(self.dtypes), LONGEST["long"]
        yield from (_plain(length, dtype=next(dtypes)) for length in (8193, 16_385, 32_769, 65_537))
        yield from (_plain(top, dtype=dtype) for dtype in self.dtypes)
        yield from (_plain(8193, features=(setting,), dtype=next(dtypes)) for setting in unbiased)
        yield from [_plain(65_537, features=unbiased, dtype=next(dtypes))] * bool(unbiased)
        yield from [_plain(top, shape=(q_len, top), dtype=next(dtypes)) for q_len in (1, 130)] * bool(
            self.oblongs
        )
        yield from (_plain(32_769, dtype=next(dtypes)) | wish for wish in self.backward)

    def _each(self, wishes: Iterator[Wish]) -> list[Case]:
        """A case for each wish. If the kernel refuses one, its length and features still get a case."""
        cases = []
        for wish in wishes:
            essential = {
                name: wish[name] for name in ("shape", "features", "grad", "backward") if name in wish
            }
            if case := self.packer.grant(wish) or self.packer.grant(essential):
                cases.append(case)
        return list(dict.fromkeys(cases))

    def _declared(self, settings: Features) -> Features:
        return tuple(setting for setting in settings if setting[0] in self.fields)

    def _near(self, head_dim: int) -> int:
        return min((*self.head_dims, *self.more_head_dims), key=lambda size: abs(size - head_dim))


_plans: WeakKeyDictionary[Kernel, dict[Profile, Plan]] = WeakKeyDictionary()


def plan(kernel: Kernel, clause: Clause[Kernel, Case], profile: Profile, seed: int) -> list[Case]:
    """The cases on which a clause is run, short before long."""
    plans = _plans.setdefault(kernel, {})
    if profile not in plans:
        plans[profile] = Planner(kernel, profile).plan()
    whole = plans[profile]
    cases = whole.example_cases if clause.name == "golden" else whole.cases
    limit = EVERY_CASE_UP_TO.get(clause.name)
    if clause.name == "future-weight-zero" and not kernel.declaration.softmax:
        limit = CHEAP
    if limit:
        limit = max(limit, 2 * kernel.declaration.len_multiple)
        cases = [case for case in cases if case.length <= limit or case in whole.key_cases]
    cases = [case for case in (replace(case, seed=seed) for case in cases) if clause.applies(kernel, case)]
    return _for_decoding(cases) if clause.name == "cache-consistent" else cases


def _for_decoding(cases: Sequence[Case]) -> list[Case]:
    """Each step of decoding has a shape of its own, so take only the cases that add a setting."""
    tried: set[object] = set()
    chosen = []
    for case in cases:
        scale = sum(case.length > length for length in (4, 16, 64, 1024))
        settings = {(case.features, case.padding), case.dtype, ("group", case.group > 1), ("scale", scale)}
        if case.length <= CHEAP and not settings <= tried:
            tried |= settings
            chosen.append(case)
    return chosen


def _plain(length: int, **settings: Any) -> Wish:
    return {"shape": (length, length), "features": (), **settings}


def _around_powers(first: int, last: int) -> list[int]:
    return sorted({2**power + step for power in range(first, last + 1) for step in (-1, 0, 1)})


def _size(case: Case) -> tuple[int, int, int]:
    return case.length, len(case.features), case.batch * case.heads
