"""The ways in which a check ends without a verdict. None of them is an `AssertionError`."""

from collections.abc import Iterable
from difflib import get_close_matches


class CausalcheckError(Exception):
    """No verdict was reached. The message names the cause and the way out, and needs no traceback."""


class UsageError(CausalcheckError, ValueError):
    """A name, option, declaration or file that we were given is wrong."""


class SubjectError(CausalcheckError):
    """The subject raised, or returned something that cannot be judged."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choices nearest to a mistyped word, or all of them if none is near."""
    names = list(choices)
    if near := get_close_matches(word, names, n=3):
        return f"Did you mean {' or '.join(near)}?"
    return f"Choose from {', '.join(names)}."
