"""The summary at the end of a run. The verdict comes last, where it stays in sight."""

from collections.abc import Iterator
from dataclasses import replace

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from causalcheck.reports.matrix import Matrix, Record, behaviours, matrices
from causalcheck.reports.text import counts, describe, distinct_problems, headline, listed, note, one_line
from causalcheck.specs.result import Result, Run

MOST_FINDINGS = 16
"""About two screens. Past that, a subject's first finding speaks for it, and the report has the rest."""

_STYLES = {
    "pass": "green",
    "fail": "bold red",
    "error": "bold yellow",
    "known": "cyan",
    "unsupported": "dim",
    "conforms": "bold green",
    "violated": "bold red",
    "no verdict": "bold yellow",
}


def show(run: Run, console: Console, *, findings: bool = True) -> None:
    """Prints the findings, the subjects' notes, the matrix and the verdict. No line is wrapped or cut.

    `findings=False` is for a caller that has printed them already, as pytest has.
    """
    grids = matrices(run)
    subjects = [record for matrix in grids for record in matrix.records]
    blocks = [*(_findings(subjects) if findings else ()), *_notes(subjects)]
    loaded = [matrix for matrix in grids if matrix.kind]
    blocks += [block for matrix in loaded for block in _layout(matrix, console.width) if block]
    verdict = Text(headline(run))
    verdict.stylize(_STYLES[run.verdict], 0, len(run.verdict))
    for block in [*blocks, [verdict]]:
        console.print()
        console.print(Text("\n").join(_encodable(line, console.encoding) for line in block), soft_wrap=True)


def _findings(subjects: list[Record]) -> Iterator[list[Text]]:
    problems = {record.name: distinct_problems(record) for record in subjects if record.problems}
    shown = problems
    if _length(shown) > MOST_FINDINGS:
        shown = {
            name: [replace(result, findings=result.findings[:1]) for result in results]
            for name, results in shown.items()
        }
    if _length(shown) > MOST_FINDINGS:
        each = max(1, MOST_FINDINGS // len(shown))
        # An error is kept beside the failures, since it says why something went unchecked.
        shown = {
            name: results[:each] + [result for result in results[each:] if result.outcome == "error"][:1]
            for name, results in shown.items()
        }
    for name, results in shown.items():
        block = [Text(one_line(name), "bold underline")]
        for result in results:
            text = Text(describe(result))
            text.highlight_regex(r"(?m)^[A-Z]+", _STYLES[result.outcome])
            text.highlight_regex(r"(?m)^  (module|likely|case|replay|note|fails) ", "dim")
            block.append(text)
        yield block
    if omitted := _length(problems) - _length(shown):
        yield [Text(f"The report has {omitted:,} more.", "dim")]


def _length(problems: dict[str, list[Result]]) -> int:
    return sum(len(result.findings) or 1 for results in problems.values() for result in results)


def _notes(subjects: list[Record]) -> Iterator[list[Text]]:
    """Each note once, under the names of the subjects that share it."""
    owners: dict[str, list[str]] = {}
    for record in subjects:
        for text in record.column.about.notes:
            owners.setdefault(text, []).append(record.name)
    notes: dict[str, list[Text]] = {}
    for text, names in owners.items():
        notes.setdefault(listed(names), []).append(Text(note(text)))
    for heading, lines in notes.items():
        yield [Text(heading, "bold underline"), *lines]


def _layout(matrix: Matrix, width: int) -> list[list[Text]]:
    """As much of the matrix as fits stands in a table. The rest is listed."""
    whole, outcomes = _table(matrix), _table(replace(matrix, observed=[]))
    if max(line.cell_len for line in whole) <= width:
        return [whole]
    fits = max(line.cell_len for line in outcomes) <= width
    return [_behaviours(matrix), outcomes if fits else _list(matrix)]


def _table(matrix: Matrix) -> list[Text]:
    """A row for each clause and a column for each subject."""
    rows = [[("", ""), *((one_line(record.name), "bold") for record in matrix.records)]]
    for statement in matrix.required:
        results = [record.results.get(statement.name) for record in matrix.records]
        rows.append([(one_line(statement.name), ""), *map(_outcome, results)])
    for statement in matrix.observed:
        readings = [record.readings.get(statement.name) for record in matrix.records]
        values = [(one_line(reading.value) if reading else "-", "") for reading in readings]
        rows.append([(f"{one_line(statement.name)} (observed)", "dim"), *values])
    return _aligned(rows)


def _outcome(result: Result | None) -> tuple[str, str]:
    if result is None:
        return "-", "dim"
    word = result.outcome.upper() if result.outcome in ("fail", "error") else result.outcome
    if result.failures:
        word += f" {len(result.failures)}/{len(result.cases)}"
    elif result.outcome == "pass" and result.cases:
        word += f" {len(result.cases)}"
    return word, _STYLES[result.outcome]


def _behaviours(matrix: Matrix) -> list[Text]:
    """A line for each value of an observed clause, with the subjects that share it."""
    rows = []
    for statement in matrix.observed:
        label = f"{one_line(statement.name)} (observed)"
        for value, alike in behaviours(matrix.records, statement.name).items():
            rows.append([(label, "dim"), (one_line(value), ""), (listed([each.name for each in alike]), "")])
            label = ""
    return _aligned(rows)


def _list(matrix: Matrix) -> list[Text]:
    """A line for each subject, those with problems nearest to the verdict."""
    rows = []
    for record in sorted(matrix.records, key=lambda record: bool(record.problems)):
        summary = counts(record.results.values()) or "nothing was checked"
        if record.problems:
            summary += f": {listed([result.clause for result in record.problems], most=3)}"
        status = (record.outcome.upper(), _STYLES[record.outcome])
        rows.append([status, (one_line(record.name), "bold"), (summary, "")])
    return _aligned(rows)


def _aligned(rows: list[list[tuple[str, str]]]) -> list[Text]:
    """Rows of (text, style) as lines. Rich's own tables would fold or cut what does not fit."""
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        line = Text()
        for (text, style), width in zip(row, widths, strict=True):
            line.append(text, style).append(" " * (width - cell_len(text) + 2))
        line.rstrip()
        lines.append(line)
    return lines


def _encodable(line: Text, encoding: str) -> Text:
    """A pipe on Windows, for one, cannot take "∞". The line is then printed with an escape for it."""
    plain = line.plain.encode(encoding, "backslashreplace").decode(encoding)
    return line if plain == line.plain else Text(plain)
