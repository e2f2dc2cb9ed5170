"""Results in plain words. Every front end takes its wording from here."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from causalcheck.reports.matrix import Record, records, tally
from causalcheck.specs.plurals import counted
from causalcheck.specs.result import Finding, Result, Run

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
"""What moves a cursor, reverses the text after it, or has no place in UTF-8 or XML."""

_LABEL_WIDTH = 9

FEW_NAMES = 5
"""A sentence that lists more names than this is no longer read."""


def printable(text: str) -> str:
    """The text with control characters spelled out, as in `\\x1b`. Newlines and tabs stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """Like `printable`, with newlines and tabs spelled out too: for names."""
    return printable(text).replace("\n", r"\n").replace("\t", r"\t")


def listed(names: Sequence[str], most: int = FEW_NAMES) -> str:
    """As in "a, b and c", or the first few names and how many more there are."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return one_line(" and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])))


def counts(results: Iterable[Result]) -> str:
    """As in "2 fail, 7 pass, 1 unsupported"."""
    return ", ".join(f"{count:,} {outcome}" for outcome, count in tally(results).items())


def facts(finding: Finding) -> list[tuple[str, str]]:
    """What follows a finding's first line, as labels and texts: where, why, the case and how to replay it."""
    case = "; ".join(filter(None, [finding.setting, finding.passes and f"passes {finding.passes}"]))
    lines = {"module": finding.module, "likely": finding.likely, "case": case, "replay": finding.replay}
    return [(label, text) for label, text in lines.items() if text]


def gist(result: Result) -> str:
    """The one line that says most about a result."""
    text = result.findings[0].seen if result.findings else result.message or result.coverage
    return text.strip().partition("\n")[0]


def describe(result: Result) -> str:
    """A result and its findings, safe for any terminal. No line is wrapped, so commands can be pasted."""
    title = f"{result.outcome.upper()} {one_line(result.clause)}"
    lines = []
    for finding in result.findings:
        lines.append(f"{title}: {_hanging(finding.seen, 2)}")
        lines += [_fact(label, text) for label, text in facts(finding)]
    if not lines:
        text = result.message or result.coverage
        lines.append(f"{title}: {_hanging(text, 2)}" if text else title)
    elif result.message:
        lines.append(_fact("note", result.message))
    if result.failures and len(result.cases) > 1:
        lines.append(_fact("fails", f"{len(result.failures):,} of {counted(len(result.cases), 'case')}"))
    return "\n".join(lines)


def gaps(run: Run) -> list[str]:
    """A sentence for each way in which the run is less than whole, beside its errors."""
    sentences = []
    if run.partial:
        sentences.append("The run was stopped before its end, so these results are partial.")
    if not run.subjects:
        sentences.append("Nothing was checked.")
    elif unchecked := run.unchecked:
        sentences.append(f"Nothing was checked on {listed(unchecked)}.")
    return sentences


def grounds(run: Run) -> str:
    """The sentences that give the reason for the verdict."""
    subjects = records(run)

    def who(outcome: str) -> list[str]:
        return [record.name for record in subjects if outcome in tally(record.results.values())]

    sentences = []
    if len(failed := who("fail")) == 1:
        sentences.append(f"{listed(failed)} fails a required clause.")
    elif failed:
        share = f"{len(failed):,} of {len(subjects):,} subjects"
        sentences.append(f"{share} fail a required clause: {listed(failed)}.")
    if broken := who("error"):
        sentences.append(f"An error left checks unfinished on {listed(broken)}.")
    sentences += gaps(run)
    if not sentences:
        names = listed([record.name for record in subjects])
        proviso = ", apart from the known failures in the baseline" if who("known") else ""
        sentences.append(f"Every clause that was checked holds on {names}{proviso}.")
    return " ".join(sentences)


def headline(run: Run) -> str:
    """The verdict, its reason and the counts, on one line."""
    totals = f" ({counts(run.results)})" if run.results else ""
    return f"{run.verdict.upper()}: {grounds(run)}{totals}"


def distinct_problems(record: Record) -> list[Result]:
    """A subject's failures and errors. An error that ended several clauses is given once."""
    alike: dict[tuple[str, str], list[Result]] = {}
    for result in record.problems:
        shared = result.outcome == "error" and not result.findings
        alike.setdefault(("", gist(result)) if shared else (result.clause, ""), []).append(result)
    return [
        replace(
            max(group, key=lambda result: len(result.cases)), clause=listed([each.clause for each in group])
        )
        if group[1:]
        else group[0]
        for group in alike.values()
    ]


def note(text: str) -> str:
    """One of a subject's notes, as it is printed."""
    return f"NOTE {_hanging(text, 2)}"


def summarise(run: Run) -> str:
    """The headline, then each subject's failures, errors and notes in full."""
    blocks = [headline(run)]
    for record in records(run):
        lines = [*map(describe, distinct_problems(record)), *map(note, record.column.about.notes)]
        if lines:
            blocks.append("\n".join([one_line(record.name), *lines]))
    return "\n\n".join(blocks)


def _fact(label: str, text: str) -> str:
    return f"  {label:<{_LABEL_WIDTH}}{_hanging(text, 2 + _LABEL_WIDTH)}"


def _hanging(text: str, indent: int) -> str:
    """Indents all lines but the first, so that none of a subject's words can pass for a line of ours."""
    return printable(text.strip()).replace("\n", "\n" + " " * indent)
