"""The settings of a run: the command line, over `[tool.causalcheck]`, over the defaults."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from os.path import relpath
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from causalcheck.messages import Scope
from causalcheck.options import project_table
from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.result import Profile
from causalcheck.suites import check_clause_names

MOST_FUZZ = 100_000
"""Drawing more cases than this takes longer than anyone would wait before the first one runs."""

_Path = Annotated[str, Meta(min_length=1, pattern="^[^\0]*$")]

_RULES: dict[str, tuple[Any, str]] = {
    "backend": (str | list[str], "a name or a list of names"),
    "profile": (Profile, "quick, standard or long"),
    "out": (_Path, "the path of a folder"),
    "seed": (Annotated[int, Meta(ge=0, lt=2**32)], "a whole number from 0 to 4294967295"),
    "fuzz": (Annotated[int, Meta(ge=0, le=MOST_FUZZ)], f"a whole number from 0 to {MOST_FUZZ}"),
    "timeout": (Annotated[float, Meta(gt=0)], "a positive number of seconds"),
    "jobs": (Annotated[int, Meta(ge=1)], "a positive whole number"),
    "require": (str | list[str], "a clause's name or a list of them"),
    "baseline": (_Path, "the path of a file"),
}
"""Each key's type, and that type in words."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    backend: tuple[str, ...] = ()
    folder: Path = field(default_factory=Path.cwd)
    """Where the backends' files and modules are found: beside `pyproject.toml`, if that names them."""
    scope: Scope = field(default_factory=Scope)
    out: Path = Path("causalcheck-report")
    timeout: float = 600.0
    jobs: int | None = None
    baseline: Path | None = None
    update_baseline: bool = False


def read_settings(options: Mapping[str, Any], prefix: str = "--") -> Settings:
    """`options` holds the command line by key, with None for what was not given. Raises `UsageError`."""
    values = _project_values()
    given = {key: options[key] for key in _RULES if options.get(key) is not None}
    if "backend" in given:
        values.pop("folder", None)
    values |= {key: _checked(key, value, prefix + key) for key, value in given.items()}
    if options.get("update_baseline") and "baseline" not in values:
        raise UsageError(f"{prefix}update-baseline needs a file. Add {prefix}baseline FILE.")
    scope = Scope(**{key: values.pop(key) for key in Scope.__struct_fields__ if key in values})
    return Settings(**values, scope=scope, update_baseline=bool(options.get("update_baseline")))


def intended_out(options: Mapping[str, Any]) -> Path:
    """The output folder, as far as it can be told when some setting is wrong."""
    with suppress(ValueError, TypeError, KeyError):
        if options.get("out"):
            return _checked("out", options["out"], "out")
        if project := project_table(Path.cwd()):
            return project[0].parent / _checked("out", project[1]["out"], "out")
    return Settings.out


def scope_from(**keywords: Any) -> Scope:
    """The scope that the API's keywords give. Raises `UsageError`."""
    # A seed often comes from NumPy.
    plain = {key: value.item() if hasattr(value, "item") else value for key, value in keywords.items()}
    return Scope(**{key: _checked(key, value, key) for key, value in plain.items()})


def listed(given: str | Iterable[str]) -> tuple[str, ...]:
    """The names in one text or several, each of which may hold commas."""
    texts = [given] if isinstance(given, str) else given
    return tuple(filter(None, (name.strip() for text in texts for name in text.split(","))))


def _project_values() -> dict[str, Any]:
    try:
        project = project_table(Path.cwd())
    except ValueError as error:
        raise UsageError(str(error)) from None
    if project is None:
        return {}
    file, table = project
    where = f"[tool.causalcheck] of {relpath(file)}"
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table.")
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key.replace("_", "-") == "update-baseline":
            raise UsageError(
                f"With {key} in {where}, the gate could never fail. Give it on the command line."
            )
        if key not in _RULES:
            raise UsageError(f"Unknown key {key!r} in {where}. {suggest(key.lower(), _RULES)}")
        values[key] = _checked(key, value, f"{key} in {where}")
        if isinstance(values[key], Path) and not values[key].is_absolute():
            values[key] = Path(relpath(file.parent / values[key]))
    return values | ({"folder": file.parent} if "backend" in values else {})


def _checked(key: str, given: object, where: str) -> Any:
    kind, words = _RULES[key]
    try:
        value = msgspec.convert(given, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        raise UsageError(f"{where} must be {words}, not {given!r}.") from None
    if key in ("out", "baseline"):
        return Path(value).expanduser()
    if key in ("backend", "require"):
        value = listed(value)
    if key == "require":
        check_clause_names(value, where)
    return value
