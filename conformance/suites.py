"""The suite for each kind of subject, imported when it is first needed."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, get_args

from causalcheck.specs.clause import Suite
from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.result import Kind, Statement


def suite_for(kind: Kind) -> Suite[Any, Any]:
    """Imports NumPy."""
    return import_module(f"causalcheck.specs.{kind}s.suite").SUITE


def all_statements() -> list[Statement]:
    """The clauses of kernels, then those of models."""
    return [statement for kind in get_args(Kind) for statement in suite_for(kind).statements]


def check_clause_names(names: Iterable[str], where: str) -> None:
    """Raises `UsageError`, with the nearest names, if no suite has a clause of one of these names."""
    unknown = list(names)
    for kind in get_args(Kind):
        if unknown:
            known = {statement.name for statement in suite_for(kind).statements}
            unknown = [name for name in unknown if name not in known]
    if unknown:
        choices = dict.fromkeys(statement.name for statement in all_statements())
        raise UsageError(f"Unknown clause {unknown[0]!r} in {where}. {suggest(unknown[0], choices)}")
