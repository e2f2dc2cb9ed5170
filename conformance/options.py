"""The options that the CLI and pytest share, and where a project keeps them.

Every pytest run imports this, so it imports next to nothing.
"""

from pathlib import Path
from typing import Any

OPTIONS: dict[str, dict[str, Any]] = {
    "backend": {
        "action": "append",
        "metavar": "NAME",
        "help": "what to check: a built-in name, all, FILE.py:NAME or MODULE:NAME; repeat it or use commas",
    },
    "profile": {"metavar": "NAME", "help": "quick, standard (the default) or long"},
    "out": {"metavar": "DIR", "help": "where the reports go (default: causalcheck-report)"},
    "seed": {"metavar": "N", "help": "draws the inputs (default: 0)"},
    "fuzz": {"metavar": "N", "help": "add N random cases to the plan"},
    "timeout": {"metavar": "S", "help": "seconds allowed for one call of a subject (default: 600)"},
    "jobs": {"metavar": "N", "help": "subjects to run side by side (default: as cores and memory allow)"},
    "require": {"action": "append", "metavar": "NAME", "help": "make an observed clause part of the gate"},
    "baseline": {"metavar": "FILE", "help": "the failures that are known and accepted"},
    "update-baseline": {"action": "store_true", "help": "make the baseline agree with this run"},
}
"""The keywords of `add_argument` for each. `causalcheck.gate.settings` checks the values."""


def project_table(start: Path) -> tuple[Path, Any] | None:
    """The nearest `pyproject.toml` in this repository with a `[tool.causalcheck]` table, and the table.

    Raises `ValueError` if a file that has one cannot be read as TOML.
    """
    for folder in (start, *start.parents):
        file = folder / "pyproject.toml"
        try:
            data = file.read_bytes()
        except OSError:
            data = b""
        if b"causalcheck" in data:
            import tomllib

            try:
                tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
            except ValueError as error:
                if b"tool.causalcheck" in data:
                    raise ValueError(f"{file} is not valid TOML: {error}.") from None
            else:
                if isinstance(tools, dict) and "causalcheck" in tools:
                    return file, tools["causalcheck"]
        if (folder / ".git").exists():
            break
    return None
