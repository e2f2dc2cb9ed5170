"""Counts the planted faults that each rule catches, and the correct kernels that it fails."""

import argparse
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from benchmarks import peers
from benchmarks.table import print_table
from causalcheck.backends.declare import as_kernel
from causalcheck.backends.function import FunctionKernel
from tests.detection.verdicts import CLAUSES, first_failure
from tests.subjects.correct import CORRECT
from tests.subjects.faulty import FAULTS, KINDS

Judge = Callable[[str, FunctionKernel], bool | None]
"""Whether a rule fails the named kernel. None if it cannot judge it."""


@dataclass
class Tally:
    failed: dict[str, bool] = field(default_factory=dict)
    seconds: float = 0.0

    def count(self, among: Mapping[str, object] | None = None) -> str:
        verdicts = [failed for name, failed in self.failed.items() if among is None or name in among]
        return f"{sum(verdicts)} of {len(verdicts)}"

    def names(self, *, failed: bool) -> list[str]:
        return [name for name, verdict in self.failed.items() if verdict == failed]


def main() -> int:
    """Returns 0 if causalcheck misses no fault and fails no correct kernel."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, help="run causalcheck alone, on this many seeds")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run just these subjects")
    options = parser.parse_args()
    if unknown := set(options.only or ()) - {*FAULTS, *CORRECT}:
        parser.error(f"no such subject: {', '.join(sorted(unknown))}")

    ours = {
        f"causalcheck `standard`, seed {seed}": partial(_ours, seed) for seed in range(options.seeds or 1)
    }
    others = {} if options.seeds else {name: partial(_peer, rule) for name, rule in peers.RULES.items()}
    subjects = [{name: fault.function for name, fault in FAULTS.items()}, CORRECT]
    chosen = [{name: each[name] for name in each if name in (options.only or each)} for each in subjects]
    tallies = {rule: [_tally(judge, each) for each in chosen] for rule, judge in (ours | others).items()}

    print_table(
        ["Rule", "Faults caught", "False alarms", "CPU s, correct kernels", "CPU s, faulty kernels"],
        [
            [rule, faulty.count(), correct.count(), f"{correct.seconds:.1f}", f"{faulty.seconds:.1f}"]
            for rule, (faulty, correct) in tallies.items()
        ],
    )
    if others:
        print()
        print_table(
            ["Kind of fault", *tallies],
            [
                [kind, *(faulty.count(faults) for faulty, _ in tallies.values())]
                for kind, faults in KINDS.items()
            ],
        )
    print()
    for rule, (faulty, correct) in tallies.items():
        if alarms := correct.names(failed=True):
            print(f"{rule} fails these correct kernels: {', '.join(alarms)}.")
        if rule in ours and (misses := faulty.names(failed=False)):
            print(f"{rule} misses: {', '.join(misses)}.")
    return int(
        any(tallies[rule][0].names(failed=False) or tallies[rule][1].names(failed=True) for rule in ours)
    )


def _ours(seed: int, name: str, kernel: FunctionKernel) -> bool:
    # Any clause may catch a fault. Starting with the one that should saves time, and changes no count.
    clauses = sorted(CLAUSES, key=lambda clause: name in FAULTS and clause != FAULTS[name].clause)
    return any(first_failure(kernel, clause, seed=seed) for clause in clauses)


def _peer(rule: peers.Rule, name: str, kernel: FunctionKernel) -> bool | None:
    if not peers.judges(rule, kernel):
        return None
    passes = rule(kernel)
    # A correct kernel is timed on all of a rule's cases, even after a false alarm.
    return not all(passes if name in FAULTS else list(passes))


def _tally(judge: Judge, functions: Mapping[str, Callable[..., object]]) -> Tally:
    tally, start = Tally(), time.process_time()
    for name, function in functions.items():
        if (failed := judge(name, as_kernel(function))) is not None:
            tally.failed[name] = failed
    tally.seconds = time.process_time() - start
    return tally


if __name__ == "__main__":
    sys.exit(main())
