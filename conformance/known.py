"""Known failures: which failures a baseline entry excuses, and when it has gone stale."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from causalcheck.specs.result import Result

ARROW = "->"
"""Stands between a case's label and its failure's signature."""

RANDOM = "random case"
"""Marks the label of a case that `--fuzz` drew, and that no plan has."""

FEW_LINES = 3
"""How many lines a message quotes. `--update-baseline` and a diff show the rest."""


def line_for(label: str, signature: str) -> str:
    """The baseline line that excuses exactly this failure."""
    return f"{label} {ARROW} {signature}"


class Lines:
    """Lines of the form `label -> signature`. `*` stands for any text, and so does a missing signature."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._parts = {line: _parts(line) for line in lines}
        self._exact = {parts for parts in self._parts.values() if "*" not in "".join(parts)}
        self._wild = set(self._parts.values()) - self._exact

    def cover(self, label: str, signature: str) -> bool:
        """Whether some line excuses this failure."""
        failure = _plain(label), _plain(signature)
        return failure in self._exact or any(all(map(_fits, failure, parts)) for parts in self._wild)

    def new(self, result: Result) -> list[str]:
        """A line for each failure that none excuses."""
        return [line_for(*failure) for failure in result.failures.items() if not self.cover(*failure)]

    def stale(self, result: Result) -> list[str]:
        """The lines that speak of some case that ran, and excuse no failure."""
        ran = {_plain(label) for label in result.cases}
        failures = {_plain(label): _plain(signature) for label, signature in result.failures.items()}
        stale = []
        for line, (label, signature) in self._parts.items():
            meant = [each for each in ran if _fits(each, label)] if "*" in label else ran & {label}
            if meant and not any(each in failures and _fits(failures[each], signature) for each in meant):
                stale.append(line)
        return stale

    def gone(self, planned: Iterable[str]) -> tuple[str, ...]:
        """The lines whose cases are not among these, as after a narrower declaration.

        A wildcard may be meant for random cases, so it is gone only if there is no case at all.
        """
        lines = {line: label for line, (label, _) in self._parts.items()}
        missing = set(lines.values())
        exact = {label for label in missing if "*" not in label and RANDOM not in label}
        for label in planned if lines else ():
            exact.discard(_plain(label))
            if not (missing := exact):
                break
        return tuple(line for line, label in lines.items() if label in missing)


@dataclass(frozen=True)
class Known:
    """One baseline entry: the failures of one subject under one clause that a team has accepted."""

    subject: str
    clause: str
    cases: tuple[str, ...]
    reason: str = ""

    def judge(self, result: Result, gone: Sequence[str] = ()) -> Result:
        """The result as the gate sees it. A result's own message tells of an error, which is never known.

        `gone` has the lines whose cases the subject no longer gets. They are stale too.
        """
        lines = Lines(self.cases)
        new, stale = lines.new(result), [*lines.stale(result), *(line for line in gone if line in self.cases)]
        complaints = []
        if new and self.cases:
            complaints.append(_quoted("the baseline does not list", new))
        if stale:
            complaints.append(_quoted("the baseline is stale, as this no longer fails", stale))
        if complaints:
            complaints.append("To accept the change, run again with --update-baseline")
        if new or stale:
            return replace(result, outcome="fail", message="\n".join([*complaints, result.message]).strip())
        if not result.failures:
            return result
        if result.message:
            return replace(result, outcome="error", findings=())
        return replace(result, outcome="known", message=self.reason or "listed in the baseline")

    def updated(self, result: Result, gone: Sequence[str] = ()) -> "Known":
        """The entry without its stale lines, and with a line for each new failure."""
        lines = Lines(self.cases)
        stale = {*lines.stale(result), *gone}
        return replace(self, cases=(*(line for line in self.cases if line not in stale), *lines.new(result)))


def _parts(line: str) -> tuple[str, str]:
    label, _, signature = line.partition(ARROW)
    return _plain(label), _plain(signature) or "*"


def _plain(text: str) -> str:
    """As a person would type it."""
    return " ".join(text.replace("×", "x").replace("−", "-").split())


def _fits(text: str, pattern: str) -> bool:
    if "*" not in pattern:
        return text == pattern
    return fnmatchcase(text, pattern.replace("[", "[[]").replace("?", "[?]"))


def _quoted(complaint: str, lines: list[str]) -> str:
    more = [f"and {len(lines) - FEW_LINES:,} more"] * (len(lines) > FEW_LINES)
    return "\n  ".join([f"{complaint}:", *lines[:FEW_LINES], *more])
