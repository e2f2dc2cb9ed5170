"""The cases of each profile. They depend on the declaration alone; the seed only draws their values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from causalcheck.specs.clause import Clause
from causalcheck.specs.kernels.case import CHEAP, DENSE_LIMIT, PADDING_WORDS, Case
from causalcheck.specs.kernels.covering import Packer, Wish
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.memo import shared
from causalcheck.specs.kernels.settings import LONGEST
from causalcheck.specs.kernels.supported import supported
from causalcheck.specs.plurals import counted
from causalcheck.specs.result import Profile

# These clauses spend calls of their own. They take every case up to one length, and key cases up to another.
LENGTHS = {
    "mask-fill": (CHEAP, DENSE_LIMIT),
    "future-independence": (300, DENSE_LIMIT),
    "isolation": (40, CHEAP),
}

# If a kernel refuses a long case, these of its settings are still tried.
ESSENTIAL = ("shape", "features", "grad", "backward")


@dataclass(frozen=True)
class Plan:
    cases: Sequence[Case]
    key_cases: frozenset[Case]
    example_cases: Sequence[Case]


def plan(kernel: Kernel, clause: Clause[Kernel, Case], profile: Profile, seed: int) -> list[Case]:
    """The cases on which a clause is run, short before long."""
    whole = whole_plan(kernel, profile)
    cases = whole.example_cases if clause.name == "golden" else whole.cases
    cases = _affordable(kernel, clause.name, cases, whole.key_cases)
    if seed:
        cases = [replace(case, seed=seed) for case in cases]
    cases = [case for case in cases if clause.applies(kernel, case)]
    if clause.name != "cache-consistent":
        return cases
    return _for_decoding(cases, [] if profile == "quick" else plan(kernel, clause, "quick", seed))


@shared
def whole_plan(kernel: Kernel, profile: Profile) -> Plan:
    """Every case of a profile, which includes those of each smaller one."""
    if (wishes := supported(kernel).wishes) is None:
        return Plan([], frozenset(), [])
    quick, full = (Packer(kernel, wishes.choices, LONGEST[name]) for name in ("quick", profile))
    packed = quick.pack(wishes.quick())
    key_cases = _each(quick, wishes.key(LONGEST["quick"]))
    longer = []
    if profile != "quick":
        standard = Packer(kernel, wishes.choices, LONGEST["standard"])
        packed = standard.pack(wishes.short(), packed)
        key_cases += _each(standard, wishes.key(LONGEST["standard"]))
        longer = _each(standard, wishes.standard())
    if profile == "long":
        longer += _each(full, wishes.long())
    cases = dict.fromkeys([*(grant.case for grant in packed), *key_cases, *longer])
    return Plan(sorted(cases, key=_size), frozenset(key_cases), _each(quick, wishes.example()))


def coverage(kernel: Kernel, cases: Sequence[Case]) -> str:
    """The range of each setting in these cases."""
    if not cases:
        return "no cases"

    def span(name: str) -> str:
        values = [getattr(case, name) for case in cases]
        return f"{min(values):,}" + f" to {max(values):,}" * (max(values) > min(values))

    extras = {
        "q_len ≠ kv_len": not all(case.square for case in cases),
        "GQA": any(case.group > 1 for case in cases),
        **{keyword: True for case in cases for keyword in case.features if keyword != "key_mask"},
        **{PADDING_WORDS[case.padding]: True for case in cases if case.padding and case.padding != "empty"},
        "strided inputs": any(case.strides != "contiguous" for case in cases),
        "grad mode": any(case.grad for case in cases),
    }
    parts = [
        f"{counted(len(cases), 'case')}: {span('length')} tokens",
        ", ".join(dict.fromkeys(case.dtype for case in cases)),
        f"batch {span('batch')}, heads {span('heads')}, head size {span('head_dim')}",
        ", ".join(name for name, tried in extras.items() if tried),
    ]
    return "; ".join(filter(None, parts))


def _each(packer: Packer, wishes: Iterable[Wish]) -> list[Case]:
    grants = (
        packer.each([wish]) or packer.each([{name: wish[name] for name in ESSENTIAL if name in wish}])
        for wish in wishes
    )
    return list(dict.fromkeys(grant.case for found in grants for grant in found))


def _affordable(kernel: Kernel, clause: str, cases: Sequence[Case], key: frozenset[Case]) -> Sequence[Case]:
    if clause not in LENGTHS or not cases:
        return cases
    every, longest = LENGTHS[clause]
    every = max(every, 2 * cases[0].length)
    if clause == "future-independence" and not kernel.declaration.softmax:
        # No ramp looks into such a kernel's denominator, so this clause must.
        every = max(every, CHEAP)
    return [case for case in cases if case.length <= (max(every, longest) if case in key else every)]


def _for_decoding(cases: Sequence[Case], earlier: Sequence[Case]) -> list[Case]:
    """Each step of decoding has a shape of its own, so take only the cases that add a setting."""
    tried: set[object] = set()
    chosen = []
    for case in (*earlier, *cases):
        size = sum(case.length > length for length in (4, 16, 64, 256, 1024))
        settings: set[object] = {("size", size)}
        if size > 1:
            heads = ("heads", case.batch > 1, case.group > 1, case.kv_heads > 1)
            settings |= {(case.features, case.padding), heads, case.dtype, case.strides, ("grad", case.grad)}
        if case.length <= CHEAP and not settings <= tried:
            tried |= settings
            chosen.append(case)
    return sorted(chosen, key=_size)


def _size(case: Case) -> tuple[int, int, int]:
    return case.length, len(case.features), case.batch * case.heads
