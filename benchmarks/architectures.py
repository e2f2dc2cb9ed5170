"""Sweeps every causal language model in transformers, and prints the tables of docs/transformers.md.

Given a `results.json`, it prints that sweep's tables and runs nothing.
"""

import resource
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from benchmarks.table import print_table
from causalcheck.reports.files import read_results
from causalcheck.specs.result import Run

FUTURE, CACHE, PADDING = CLAUSES = ("future-independence", "cache-consistent", "padding-isolated")
OUT = Path("causalcheck-report")


def _fault(words: str, anchor: str) -> str:
    return f"[{words}](faults.md#{anchor})"


_BY_DESIGN = _fault("Not causal by design", "not-causal-by-design")
_FORGETS = _fault(
    "A cached call of several tokens forgets the state", "mamba-and-its-relatives-forget-their-state"
)

EXPLAINED: dict[str, tuple[set[str], str]] = {
    "bamba": ({CACHE}, _fault("Positions restart", "bamba-restarts-its-positions-in-each-cached-call")),
    "big_bird": (
        {FUTURE, CACHE, PADDING},
        _fault("Sparse attention has no causal mask", "bigbird-sees-the-future-from-705-tokens-on"),
    ),
    "blt": (
        {CACHE, PADDING},
        _fault(
            "Hashes and patches ignore both", "blts-cache-and-padding-mask-miss-its-byte-hashes-and-patches"
        ),
    ),
    "cpmant": ({FUTURE, PADDING}, _BY_DESIGN),
    "falcon_mamba": ({CACHE}, _FORGETS),
    "jamba": ({CACHE}, _FORGETS),
    "kolibri1_1": ({PADDING}, _fault("Right padding is taken for left", "kolibri-11-sees-right-padding")),
    "mamba": ({CACHE}, _FORGETS),
    "moshi": ({CACHE}, _fault("Only the cache has a window", "moshis-window-applies-only-to-its-cache")),
    "prophetnet": ({FUTURE, CACHE, PADDING}, _fault("A faint leak", "prophetnet-leaks-faintly")),
    "recurrent_gemma": (
        {CACHE, PADDING},
        _fault(
            "Positions restart; the convolution reads padding", "recurrentgemma-positions-chunks-and-padding"
        ),
    ),
    "reformer": ({FUTURE, CACHE, PADDING}, _BY_DESIGN),
    "rwkv": (
        {CACHE, PADDING},
        _fault("A step mixes batch rows; the mask is ignored", "rwkv-mixes-batch-rows-in-a-cached-step"),
    ),
    "xlm": ({FUTURE, PADDING}, _BY_DESIGN),
    "xlnet": ({FUTURE, PADDING}, _BY_DESIGN),
    "zamba": ({CACHE}, _FORGETS),
    "zamba2": (
        {CACHE},
        _fault("A step skips a clamp", "zamba2s-single-step-skips-the-lower-limit-on-the-time-step"),
    ),
}
"""The clauses that an architecture fails in transformers 5.27.1, and why."""


def main() -> int:
    """Returns 0 if the failures are exactly those that are explained."""
    run = read_results(Path(sys.argv[1]) if sys.argv[1:] else _sweep())
    outcomes: dict[str, dict[str, str]] = defaultdict(dict)
    for result in run.results:
        outcomes[_architecture(result.subject)][result.clause] = result.outcome
    failing = {name: clauses for name, row in outcomes.items() if (clauses := _with(row, "fail"))}
    undecided = {name for name, row in outcomes.items() if _with(row, "error")} - failing.keys()
    passing = {name: row for name, row in outcomes.items() if name not in {*failing, *undecided}}
    print(
        f"{len(outcomes)} architectures: {len(passing)} conform, {len(failing)} fail a clause "
        f"and {len(undecided)} get no verdict ({_names(sorted(undecided))}).\n"
    )
    why = {name: words for name, (clauses, words) in EXPLAINED.items() if failing.get(name) == clauses}
    print_table(
        ["Architecture", *_headers(), "Why"],
        [[f"`{name}`", *_cells(outcomes[name]), why.get(name, "**unexplained**")] for name in failing],
    )
    groups = defaultdict(list)
    for name, row in passing.items():
        groups[_cells(row)].append(name)
    print()
    print_table(
        ["Count", *_headers(), "Architectures"],
        [[len(names), *cells, _names(names)] for cells, names in sorted(groups.items(), reverse=True)],
    )
    print()
    print_table(["Observed", "Reading", "Count", "Architectures"], _readings(run))
    return 0 if failing.keys() == why.keys() == EXPLAINED.keys() else 1


def _sweep() -> Path:
    """Runs the command as a user would, and prints what it cost."""
    started, peak = time.monotonic(), 0
    command = [sys.executable, "-m", "causalcheck", "run", "--backend", "hf-tiny:all", "--out", str(OUT)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as sweep:
        while sweep.poll() is None:
            peak = max(peak, _resident(sweep.pid))
            time.sleep(0.5)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    wall, cpu = time.monotonic() - started, used.ru_utime + used.ru_stime
    print(f"{wall / 60:.1f} minutes, {cpu / 60:.1f} CPU minutes, {peak / 1e9:.2f} GB over all processes.")
    return OUT / "results.json"


def _resident(process: int) -> int:
    """The bytes that a process and its descendants hold, on Linux. Shared pages count once for each."""
    with suppress(OSError):  # It has just ended.
        folder = Path("/proc", str(process))
        children = [
            int(child) for file in folder.glob("task/*/children") for child in file.read_text().split()
        ]
        return int((folder / "statm").read_text().split()[1]) * resource.getpagesize() + sum(
            map(_resident, children)
        )
    return 0


def _readings(run: Run) -> list[list[object]]:
    """Each reading with its count. Those that break their clause's sentence list their architectures."""
    counts = Counter((each.clause, each.reading.value) for each in run.observations)
    breaking = defaultdict(list)
    for each in run.observations:
        if each.reading.holds is False:
            breaking[each.clause, each.reading.value].append(_architecture(each.subject))
    return [[f"`{key[0]}`", key[1], count, _names(breaking[key])] for key, count in sorted(counts.items())]


def _architecture(subject: str) -> str:
    return subject.removeprefix("hf-tiny:")


def _with(row: dict[str, str], outcome: str) -> set[str]:
    return {clause for clause in row if row[clause] == outcome}


def _headers() -> list[str]:
    return [f"`{clause}`" for clause in CLAUSES]


def _cells(row: dict[str, str]) -> tuple[str, ...]:
    return tuple(
        {"fail": "**fail**", "unsupported": "n/a"}.get(row[clause], row[clause]) for clause in CLAUSES
    )


def _names(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    sys.exit(main())
