"""Packs the settings that a plan must try into few cases that a kernel accepts.

A wish fixes some of a case's settings. Wishes that do not contradict each other share a case.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, product
from math import lcm
from typing import Any, NamedTuple

from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.clauses.scope import has_gradients, has_rows
from causalcheck.specs.kernels.kernel import Kernel

Wish = dict[str, Any]
"""Some of: `shape` (q_len, kv_len), `heads` (batch, heads, kv_heads), `features` (pairs of a field of `Case`
and its value), `backward` (the gradients must be checkable), and other fields of `Case`."""

# Lengths that `supports` refuses are rounded to these, in turn.
TILES = (1, 2, 8, 16, 32, 64, 128, 256, 512, 1024)


class Grant(NamedTuple):
    case: Case
    fixed: Wish
    """The settings that a later wish may not change."""
    settings: Wish


class Packer:
    """Makes cases of wishes. `choices` lists what each setting may be, the default first."""

    def __init__(self, kernel: Kernel, choices: Mapping[str, Sequence[Any]], longest: int) -> None:
        self.kernel, self.choices = kernel, choices
        self.longest = min(longest, kernel.declaration.max_len or longest)

    def pack(self, wishes: Iterable[Wish], earlier: Sequence[Grant] = ()) -> list[Grant]:
        """Grants every wish that the kernel allows, in the first case with room. `earlier` cases stay."""
        packed = [grant._replace(fixed=grant.settings) for grant in earlier]
        for wish in wishes:
            if any(wish.items() <= grant.fixed.items() for grant in packed):
                continue
            for index, (_, fixed, _) in enumerate(packed):
                if fixed.items() <= (fixed | wish).items() and (merged := self.grant(fixed | wish, 0)):
                    packed[index] = merged
                    break
            else:
                packed += self.each([wish])
        return packed

    def each(self, wishes: Iterable[Wish]) -> list[Grant]:
        """A case of its own for each wish. If the kernel refuses the plainest, open settings are varied."""
        changes = 2 if self.kernel.declaration.supports else 1
        return [grant for wish in wishes if (grant := self.grant(wish, changes))]

    def grant(self, wish: Wish, most_changes: int) -> Grant | None:
        """The plainest case for a wish, in which at most this many open settings leave their default."""
        defaults = {name: values[0] for name, values in self.choices.items()}
        for change in self._changes(wish, most_changes):
            settings = defaults | change | wish
            for tile in TILES if self.kernel.declaration.supports else TILES[:1]:
                if case := self._build(dict(settings), tile):
                    return Grant(case, wish, settings)
        return None

    def _changes(self, wish: Wish, most: int) -> Iterator[Wish]:
        names = [name for name in self.choices if name not in wish]
        for count in range(most + 1):
            for chosen in combinations(names, count):
                for values in product(*(self.choices[name][1:] for name in chosen)):
                    yield dict(zip(chosen, values, strict=True))

    def _build(self, settings: Wish, tile: int) -> Case | None:
        q_len, kv_len = self._fit(settings.pop("shape"), tile)
        batch, heads, kv_heads = settings.pop("heads")
        features = {
            name: value(kv_len) if callable(value) else value for name, value in settings.pop("features")
        }
        usable = has_gradients if settings.pop("backward", False) else has_rows
        # With one head, swapping heads and tokens leaves the memory as it was.
        pointless = settings["strides"] == "transposed" and heads == 1
        if pointless or min(q_len, kv_len) < 1 or ("segments" in features and q_len != kv_len):
            return None
        case = Case(
            q_len=q_len, kv_len=kv_len, batch=batch, heads=heads, kv_heads=kv_heads, **settings, **features
        )
        return case if usable(self.kernel, case) else None

    def _fit(self, shape: tuple[int, int], tile: int) -> tuple[int, int]:
        """The nearest lengths that are whole tiles and that the kernel takes. Unequal ones stay unequal."""
        q_len, kv_len = shape
        multiple = self.kernel.declaration.len_multiple
        unit = lcm(tile, multiple)
        limit = max(self.longest, multiple) // unit * unit
        shorter, longer = (min(-(-length // unit) * unit, limit) for length in sorted((q_len, kv_len)))
        if q_len != kv_len and shorter == longer:
            longer = min(longer + unit, limit)
            shorter = longer // unit // 2 * unit
        return (shorter, longer) if q_len <= kv_len else (longer, shorter)
