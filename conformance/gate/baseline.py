"""The baseline file: read it, and judge results by it."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from causalcheck.examination import Record
from causalcheck.known import Known
from causalcheck.reports.files import read_limited, write_atomically
from causalcheck.reports.schema import check_schema
from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.result import Result
from causalcheck.suites import check_clause_names

SCHEMA = 1

BASELINE_LIMIT = 16 * 2**20
"""In bytes. Room for 100,000 failing cases, which is past what anyone reviews."""

_KEYS = ("subject", "clause", "reason", "cases")

Key = tuple[str, str]


class Baseline:
    """The failures that a team has accepted. If it is being updated, it accepts every failure."""

    def __init__(self, path: Path, *, updating: bool = False) -> None:
        self._path = path.absolute()
        self._given = path
        self._updating = updating
        self._entries = self._read()[1]

    def lines(self, subject: str, clause: str) -> tuple[str, ...]:
        """What is known of this subject under this clause."""
        return self._entry(self._entries, subject, clause).cases

    def judge(self, result: Result, gone: Sequence[str]) -> Result:
        """The result as the gate sees it."""
        entry = self._entry(self._entries, result.subject, result.clause)
        return (entry.updated(result, gone) if self._updating else entry).judge(result, gone)

    def update(self, records: Iterable[Record]) -> str:
        """Makes the file agree with the cases that ran, and says what changed. All else in it stays."""
        from causalcheck.gate.baseline_text import rewrite

        # Read again: someone may have edited it during a long run.
        text, before = self._read()
        after = dict(before)
        added = removed = 0
        for result, gone in ((record.result, record.gone) for record in records if record.result):
            old = self._entry(before, result.subject, result.clause)
            new = after[key_of(old)] = old.updated(result, gone)
            added += len(set(new.cases) - set(old.cases))
            removed += len(set(old.cases) - set(new.cases))
        if not (added or removed) and text.strip():
            return f"The baseline {self._given} is up to date."
        entries = {key: entry for key, entry in after.items() if entry.cases}
        # Through a link, so that the link stays one.
        write_atomically(self._path.resolve(), rewrite(text, entries, SCHEMA))
        return f"Updated the baseline {self._given}: {added:,} failing cases added, {removed:,} removed."

    @staticmethod
    def _entry(entries: dict[Key, Known], subject: str, clause: str) -> Known:
        blank = Known(subject, clause, ())
        return entries.get(key_of(blank), blank)

    def _read(self) -> tuple[str, dict[Key, Known]]:
        create = "Run with --update-baseline to create it."
        if not self._path.exists():
            if self._updating:
                return "", {}
            raise UsageError(f"There is no baseline {self._given}. {create}")
        text = read_limited(self._path, BASELINE_LIMIT, "baseline")
        try:
            content = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise UsageError(
                f"The baseline {self._given} is cut short, or is not TOML: {error}. Mend it, or restore it."
            ) from None
        if not content and not self._updating:
            raise UsageError(f"The baseline {self._given} is empty. {create}")
        check_schema(content.get("schema", SCHEMA), SCHEMA, f"The baseline {self._given}")
        return text, _entries(content, f"the baseline {self._given}")


def key_of(entry: Known) -> Key:
    """What tells entries apart, and sorts them."""
    return entry.subject.strip().removeprefix("./"), entry.clause


def _entries(content: dict[str, Any], where: str) -> dict[Key, Known]:
    tables = content.get("known", [])
    for key in content.keys() - {"schema", "known"}:
        raise UsageError(
            f"Unknown key {key!r} in {where}. A baseline holds only `schema` and [[known]] entries."
        )
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError(f"Each entry of {where} must start with the line [[known]].")
    entries: dict[Key, Known] = {}
    for number, table in enumerate(tables, 1):
        entry = parse_entry(table, f"entry {number} of {where}")
        # Entries for one clause can have different reasons.
        if twin := entries.get(key_of(entry)):
            reason = "; ".join(filter(None, dict.fromkeys([twin.reason, entry.reason])))
            entry = replace(twin, cases=twin.cases + entry.cases, reason=reason)
        entries[key_of(entry)] = entry
    check_clause_names([clause for _, clause in entries], where)
    return entries


def parse_entry(table: dict[str, Any], where: str) -> Known:
    """Raises `UsageError` if a key is unknown, missing or of the wrong type."""
    for key in table.keys() - _KEYS:
        raise UsageError(f"Unknown key {key!r} in {where}. {suggest(key.lower(), _KEYS)}")
    if "cases" not in table:
        raise UsageError(f'There are no cases in {where}. To accept every failure, write cases = ["*"].')
    cases = table["cases"]
    try:
        return msgspec.convert(table | {"cases": [cases] if isinstance(cases, str) else cases}, Known)
    except msgspec.ValidationError as error:
        raise UsageError(f"Cannot read {where}: {error}.") from None
