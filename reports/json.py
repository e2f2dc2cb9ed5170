"""The format of `results.json`: the fields of a `Run`, under a schema number."""

import json
import math
from dataclasses import is_dataclass
from typing import Any

import msgspec

from causalcheck.reports.schema import check_schema
from causalcheck.specs.errors import UsageError
from causalcheck.specs.result import Run

SCHEMA = 1
"""Raised only when an older release would misread a file. A new field with a default does not raise it."""


def to_json(run: Run) -> str:
    """Strict JSON, with each subject, clause, result and observation on a line of its own."""
    members = []
    for name, value in {"schema": SCHEMA, "verdict": run.verdict, **vars(run)}.items():
        if value and isinstance(value, tuple):
            items = ",\n    ".join(map(_dumps, value))
            members.append(f'  "{name}": [\n    {items}\n  ]')
        else:
            members.append(f'  "{name}": {_dumps(value)}')
    return "{\n" + ",\n".join(members) + "\n}\n"


def from_json(text: str, source: str) -> Run:
    """The run in that text, with every type checked. `source` names the file in errors."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{source} is cut short or is not JSON ({error}). Give the results.json of a causalcheck run."
        ) from None
    schema = document.get("schema") if isinstance(document, dict) else None
    if numbered := type(schema) in (int, float):
        check_schema(schema, SCHEMA, source)
    if not numbered or not isinstance(document.get("results"), list):
        raise UsageError(
            f'{source} is not a causalcheck results file: those have a "schema" number and a "results" list.'
        )
    try:
        return msgspec.convert(document, Run, strict=False)  # Not strict, so that "nan" is a float.
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(
            f"{source} is damaged or is not a causalcheck results file: {error}. Run the check again."
        ) from None


def _dumps(value: object) -> str:
    try:
        return json.dumps(value, default=_plain, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return json.dumps(_spell_non_finite(value), default=_plain, ensure_ascii=False)


def _plain(value: Any) -> Any:
    """A dataclass as its fields, or a NumPy scalar as Python's."""
    return vars(value) if is_dataclass(value) else value.item()


def _spell_non_finite(value: Any) -> Any:
    """JSON has no NaN or infinity, and faulty kernels return both: they become "nan", "inf" and "-inf"."""
    match value:
        case float():
            return value if math.isfinite(value) else str(float(value))
        case str() | int() | None:
            return value
        case dict():
            return {key: _spell_non_finite(item) for key, item in value.items()}
        case tuple() | list():
            return [_spell_non_finite(item) for item in value]
    return _spell_non_finite(_plain(value))
