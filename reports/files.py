"""Reading and writing a run's files."""

import os
from contextlib import suppress
from pathlib import Path

from causalcheck.reports.json import from_json, to_json
from causalcheck.specs.errors import UsageError
from causalcheck.specs.result import Run

FILES = ("results.json", "junit.xml", "report.html")

RESULTS_LIMIT = 256 * 2**20
"""In bytes. Room for several hundred failing subjects, and little enough to load on a small CI runner."""


def write_reports(run: Run, out: Path) -> None:
    """Writes `FILES` into the folder `out`. If that fails midway, none is left from an earlier run."""
    # Imported here, so that reading a baseline does not wait for Jinja2 and NumPy.
    from causalcheck.reports.html import to_html
    from causalcheck.reports.junit import to_junit

    results, junit, page = (out / name for name in FILES)
    for stale in (junit, page):
        with suppress(OSError):  # Writing it will fail too, and say why.
            stale.unlink()
    write_atomically(results, to_json(run))
    write_atomically(junit, to_junit(run))
    write_atomically(page, to_html(run))


def write_atomically(path: Path, text: str) -> None:
    """Writes UTF-8, so that a reader finds the old file or the whole new one. Makes missing folders.

    A lone surrogate, which UTF-8 cannot hold, is written as `\\udc80`: in JSON, that is the same character.
    """
    draft = path.parent / f".causalcheck-{os.urandom(6).hex()}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))
        draft.replace(path)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def read_limited(path: Path, limit: int, what: str) -> str:
    """The text of a UTF-8 file of at most `limit` bytes. `what` names it in errors: "results file"."""
    try:
        with path.open("rb") as file:
            # A pipe has no size to ask for, so the read is bounded too.
            if path.stat().st_size > limit or len(data := file.read(limit + 1)) > limit:
                size = f"{limit / 2**20:g} MiB" if limit >= 2**20 else f"{limit / 2**10:g} KiB"
                raise UsageError(f"The {what} {path} is too large: the limit is {size}.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(
            f"The {what} {path} is not UTF-8 text. Check the path, or save the file as UTF-8."
        ) from None


def read_results(path: Path) -> Run:
    """The run in a `results.json`. Raises `UsageError` if it is damaged, foreign, too new or too large."""
    return from_json(read_limited(path, RESULTS_LIMIT, "results file"), source=str(path))
