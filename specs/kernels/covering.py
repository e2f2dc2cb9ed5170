"""Packs the settings that a plan must try into few cases that a kernel accepts.

A wish fixes some of a case's settings. Wishes that do not contradict each other share a case.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, product
from math import lcm
from typing import Any

from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.clauses.backward import has_gradients
from causalcheck.specs.kernels.clauses.scope import has_rows
from causalcheck.specs.kernels.declaration import Declaration
from causalcheck.specs.kernels.kernel import Kernel

Wish = dict[str, Any]
"""Some of: `shape` (q_len, kv_len), `heads` (batch, heads, kv_heads), `features` (pairs of a field of `Case`
and its value), `backward` (the gradients must be checkable), and other fields of `Case`."""

# Lengths that `supports` refuses are rounded to these, in turn.
TILES = (1, 2, 8, 16, 32, 64, 128, 256, 512, 1024)


class Packer:
    """Makes cases of wishes. `choices` lists what each setting may be, the default first."""

    def __init__(self, kernel: Kernel, choices: Mapping[str, Sequence[Any]], longest: int) -> None:
        self.kernel, self.choices = kernel, choices
        self.declaration: Declaration = kernel.declaration
        self.longest = min(longest, self.declaration.max_len or longest)

    def pack(self, wishes: Iterable[Wish]) -> list[Case]:
        """Cases that grant every wish that the kernel allows, each wish in the first case with room."""
        packed: list[tuple[Wish, Case]] = []
        for wish in wishes:
            if any(wish.items() <= granted.items() for granted, _ in packed):
                continue
            for index, (granted, _) in enumerate(packed):
                merged = granted | wish
                if granted.items() <= merged.items() and (case := self.grant(merged, patient=False)):
                    packed[index] = merged, case
                    break
            else:
                if case := self.grant(wish):
                    packed.append((wish, case))
        return [case for _, case in packed]

    def grant(self, wish: Wish, *, patient: bool = True) -> Case | None:
        """A case for one wish. If the kernel refuses the plainest, its open settings are varied."""
        defaults = {name: values[0] for name, values in self.choices.items()}
        searching = self.declaration.supports is not None and patient
        for change in self._changes(wish, 2 if searching else int(patient or "strides" in wish)):
            for tile in TILES if self.declaration.supports else TILES[:1]:
                if case := self._build(defaults | change | wish, tile):
                    return case
        return None

    def _changes(self, wish: Wish, most: int) -> Iterator[Wish]:
        names = [name for name in self.choices if name not in wish]
        for count in range(most + 1):
            for chosen in combinations(names, count):
                for values in product(*(self.choices[name][1:] for name in chosen)):
                    yield dict(zip(chosen, values, strict=True))

    def _build(self, settings: Wish, tile: int) -> Case | None:
        q_len, kv_len = self._fit(*settings.pop("shape"), lcm(tile, self.declaration.len_multiple))
        batch, heads, kv_heads = settings.pop("heads")
        features = {
            name: value(kv_len) if callable(value) else value for name, value in settings.pop("features")
        }
        backward = settings.pop("backward", False)
        # With one head, swapping heads and tokens leaves the memory as it was.
        pointless = settings["strides"] == "transposed" and heads == 1
        if pointless or min(q_len, kv_len) < 1 or ("segments" in features and q_len != kv_len):
            return None
        case = Case(
            q_len=q_len, kv_len=kv_len, batch=batch, heads=heads, kv_heads=kv_heads, **settings, **features
        )
        if not self.declaration.admits(case):
            return None
        return case if (has_gradients if backward else has_rows)(self.kernel, case) else None

    def _fit(self, q_len: int, kv_len: int, unit: int) -> tuple[int, int]:
        """The nearest lengths that the kernel takes. Unequal ones stay unequal."""
        limit = max(self.longest, self.declaration.len_multiple) // unit * unit
        shorter, longer = (min(-(-length // unit) * unit, limit) for length in sorted((q_len, kv_len)))
        if q_len != kv_len and shorter == longer:
            longer = min(longer + unit, limit)
            shorter = longer // unit // 2 * unit
        return (shorter, longer) if q_len <= kv_len else (longer, shorter)
