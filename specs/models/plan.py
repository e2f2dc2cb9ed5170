"""Which lengths, modes and cuts are tried, and how to say so."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import get_args

import numpy as np

from causalcheck.specs.clause import Clause
from causalcheck.specs.models.case import Case, Padding
from causalcheck.specs.models.draws import batch_axis
from causalcheck.specs.models.memory import remarks
from causalcheck.specs.models.model import Model
from causalcheck.specs.models.survey import survey
from causalcheck.specs.result import Profile

# Up to this many cuts, all are tried: nothing less finds a leak at one position.
EVERY_CUT = 256
# Up to this many, a cheap model gets all of them in the other modes and with livelier weights too.
EVERY_CUT_IN_EVERY_MODE = 64
# Weights × input steps, about the multiplications in one pass: up to here it takes a few milliseconds.
CHEAP = 2e8
# What each input value is taken to cost besides, as a function may have no weights that we can see.
PER_VALUE = 256
# How many of the first cuts, and of random ones, a sample holds.
FIRST, RANDOM = {"cheap": 4, "costly": 2}, {"cheap": 8, "costly": 2}
# Chunk sizes that people choose, besides powers of two.
ROUND_SIZES = (
    *range(3, 17),
    20,
    24,
    25,
    30,
    40,
    48,
    50,
    60,
    80,
    96,
    100,
    160,
    192,
    200,
    250,
    320,
    384,
    500,
    1000,
)
# A decoding case makes at most about this many calls.
CALLS = {"cheap": 32, "costly": 6}


def example_length(model: Model) -> int:
    return int(model.example.arrays[0].shape[model.declaration.axis])


def is_cheap(model: Model, length: int) -> bool:
    """Decided by size and not by the clock, so that a seed gives the same verdict on every machine."""
    array, axis = model.example.arrays[0], model.declaration.axis
    rows = batch_axis(array, axis)
    steps = length * (1 if rows is None else array.shape[rows]) / max(1.0, model.declaration.stride)
    values = array.size * length / example_length(model)
    return bool(model.traits.weights * steps + PER_VALUE * values <= CHEAP)


def plan(model: Model, clause: Clause[Model, Case], profile: Profile, seed: int) -> list[Case]:
    own = example_length(model)
    cases = [Case(length=own, mode=mode, seed=seed) for mode in model.traits.modes]
    for length in sorted({own, *model.declaration.lengths}):
        thorough = is_cheap(model, length) and profile != "quick"
        plain = Case(length=length, mode=model.traits.modes[0], thorough=thorough, seed=seed)
        cases += chain(_sweeps(model, plain, profile), _decodings(model, plain), _paddings(model, plain))
        cases += _packings(model, plain) if length == own else ()
    return [case for case in dict.fromkeys(cases) if clause.applies(model, case)]


def _sweeps(model: Model, plain: Case, profile: Profile) -> Iterator[Case]:
    every = tuple(model.declaration.cuts(plain.length))
    own = plain.length == example_length(model)
    few = own and plain.thorough and len(every) <= EVERY_CUT_IN_EVERY_MODE
    whole = profile == "long" or (own and len(every) <= EVERY_CUT)
    yield replace(plain, cuts=every if whole else _sample(model, plain, 0, wide=True))
    variants = [(mode, lively) for lively in {False, model.traits.livens} for mode in model.traits.modes]
    for number, (mode, lively) in enumerate(sorted(variants, key=lambda variant: variant[1])[1:], 1):
        # The first mode has shown what livelier weights do. Training alone may add a gated path to it.
        extra = lively and mode != plain.mode
        if not extra or (mode == "train" and plain.thorough and own):
            cuts = every if few and not extra else _sample(model, plain, number, wide=False)
            yield replace(plain, mode=mode, lively=lively, cuts=cuts, thorough=False)


def _sample(model: Model, case: Case, number: int, *, wide: bool) -> tuple[int, ...]:
    """The first and last cuts, both sides of likely chunk edges, and a seeded few."""
    every = np.array(model.declaration.cuts(case.length))
    cost = "cheap" if wide or case.thorough else "costly"
    sizes = {1 << power for power in range(3 if cost == "cheap" else 6, case.length.bit_length())}
    edges = sizes | {size * times for size in model.declaration.edges for times in (1, 2)}
    # A chunk's edge may be counted in input steps, or in outputs.
    edges |= {model.declaration.horizon(edge - 1) + 1 for edge in edges}
    sides = (-1, 0, 1) if cost == "cheap" else (-1, 0)
    near = [
        int(np.searchsorted(every, edge)) + side for edge in edges if edge < case.length for side in sides
    ]
    near += [int(np.searchsorted(every, edge)) for edge in _common_multiples(case.length) if cost == "cheap"]
    rng = np.random.default_rng([case.seed % 2**64, case.length, number])
    picks = {*range(FIRST[cost]), len(every) - 1, *near, *rng.integers(len(every), size=RANDOM[cost])}
    return tuple(int(every[pick]) for pick in sorted(picks) if 0 <= pick < len(every))


def _common_multiples(length: int) -> Iterator[int]:
    """A few positions, such that one or another is an edge for chunks of most round sizes."""
    sizes = np.array([size for size in ROUND_SIZES if size < length])
    positions = np.arange(1, min(length, 1 << 14))
    while len(sizes):
        best = int(positions[(positions[:, None] % sizes == 0).sum(axis=1).argmax()])
        sizes = sizes[best % sizes != 0]
        yield best


def _decodings(model: Model, plain: Case) -> Iterator[Case]:
    """Prefills of several sizes, each followed by steps of one size and then by whatever is left."""
    unit = model.declaration.rate.numerator
    total, calls = plain.length // unit, CALLS["cheap" if plain.thorough else "costly"]
    if total < 2:
        return
    # The first schedule has no chunk on a filled cache, so that a fault in those is told apart.
    starts = [(max(1, total - calls), 1), (min(4, total // 2), 2)]
    if plain.thorough:
        starts += [(total // 2 - 1, 5), (total // 2, total)]
        starts += [(edge // unit - 2, 1) for edge in model.declaration.edges if calls < plain.length - edge]
    for prefill, size in starts:
        if 0 < prefill < total:
            steps = [size] * min(calls if size == 1 else calls // 2, (total - prefill) // size)
            chunks = [unit * chunk for chunk in (prefill, *steps, total - prefill - sum(steps)) if chunk]
            case = replace(plain, length=total * unit, chunks=tuple(chunks))
            yield case
            if plain.thorough and model.traits.livens and size == 2:
                yield replace(case, lively=True)


def _paddings(model: Model, plain: Case) -> Iterator[Case]:
    every = model.declaration.cuts(plain.length)
    picks = [len(every) // 2, *((len(every) // 4, len(every) - 1) if plain.thorough else ())]
    case = replace(plain, cuts=tuple(sorted({every[pick] for pick in picks})))
    yield from (replace(case, padding=padding) for padding in get_args(Padding))
    if plain.thorough and plain.length == example_length(model):
        left = replace(case, padding="left", thorough=False)
        yield from (replace(left, mode=mode) for mode in model.traits.modes[1:])
        if model.traits.livens:
            yield replace(left, lively=True)


def _packings(model: Model, plain: Case) -> Iterator[Case]:
    """A mask that is built from documents may lose its triangle, which a cut inside one shows."""
    every = model.declaration.cuts(plain.length)
    inside = replace(plain, packed=True, cuts=(every[len(every) * 3 // 4],), thorough=False)
    if not plain.thorough:
        yield inside
        return
    yield replace(inside, cuts=tuple(sorted({*inside.cuts, *_sample(model, plain, 0, wide=False)})))
    yield from (replace(inside, mode=mode) for mode in model.traits.modes[1:])


def fuzz(model: Model, count: int, seed: int) -> list[Case]:
    """Random cuts, modes, paddings and decoding schedules at the example's length."""
    rng, length = np.random.default_rng(seed % 2**64), example_length(model)
    every, unit = model.declaration.cuts(length), model.declaration.rate.numerator
    cases = []
    for _ in range(count):
        cuts = tuple(sorted({int(cut) for cut in rng.choice(every, RANDOM["cheap"])}))
        lively = model.traits.livens and bool(rng.integers(2))
        case = Case(length=length, mode=model.traits.modes[0], lively=lively, seed=int(rng.integers(2**31)))
        options = [replace(case, cuts=cuts, mode=mode) for mode in model.traits.modes]
        if model.traits.pads:
            options += [replace(case, cuts=cuts[:2], padding=padding) for padding in get_args(Padding)]
        if model.traits.packs:
            options.append(replace(case, cuts=cuts, packed=True))
        if model.traits.decodes:
            ends = sorted({0, length, *(cut - cut % unit for cut in cuts)})
            options.append(replace(case, chunks=tuple(int(size) for size in np.diff(ends))))
        cases.append(options[rng.integers(len(options))])
    return cases


def coverage(model: Model, cases: Sequence[Case]) -> str:
    """Names the axis, its length, and each case's cuts."""
    if not cases:
        return ""
    axis = f"Time axis {model.declaration.axis}, length {example_length(model):,}"
    if not any(case.cuts or case.chunks for case in cases):
        reach = survey(model).reach if not isinstance(model.memory.get("survey"), Exception) else None
        return f"{axis}{': position-wise, as no output depends on an earlier step' * (reach == 'own step')}."
    parts = []
    for words, group in groupby(cases, key=lambda case: _cut_words(model, case)):
        labels = "; ".join(case.label for case in group)
        parts.append(f"{words} ({labels})" if words else f"Compared with the full run ({labels})")
    if any(case.cuts for case in cases):
        parts += [remark[0].upper() + remark[1:] for remark in remarks(model)]
        if not any(case.thorough for case in cases):
            parts.append("Float64 was used only where outputs differed")
    return f"{axis}. {'. '.join(parts)}."


def _cut_words(model: Model, case: Case) -> str:
    if not case.cuts:
        return ""
    total = len(model.declaration.cuts(case.length))
    if len(case.cuts) == total:
        return f"Every cut, {case.cuts[0]} to {case.cuts[-1]}"
    return f"{len(case.cuts)} of {total:,} cuts: {spans(case.cuts)}"


def spans(positions: Sequence[int]) -> str:
    """`1-3, 7` for 1, 2, 3 and 7."""
    runs = [
        [p for _, p in run] for _, run in groupby(enumerate(positions), key=lambda pair: pair[1] - pair[0])
    ]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
