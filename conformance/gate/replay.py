"""Replay files: one failing case each, with the name of the subject and the clause."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import msgspec

from causalcheck.reports.files import read_limited, write_atomically
from causalcheck.reports.schema import check_schema
from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.result import Kind
from causalcheck.suites import suite_for

FORMAT = "causalcheck replay"
SCHEMA = 1

REPLAY_LIMIT = 256 * 2**10
"""In bytes. A replay file holds no arrays, and is under 2 KiB unless it lists a long example's cuts."""


class Replay(msgspec.Struct, frozen=True, kw_only=True):
    subject: str
    kind: Kind
    clause: str
    case: dict[str, Any]
    seen: str = ""
    """What the run saw, for whoever opens the file."""


def write_replay(path: Path, replay: Replay) -> None:
    content = {"format": FORMAT, "schema": SCHEMA, **msgspec.structs.asdict(replay)}
    write_atomically(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def is_replay(path: Path) -> bool:
    """Whether causalcheck wrote this file."""
    try:
        return path.is_file() and bool(_content(path))
    except UsageError:
        return False


def read_replay(path: Path) -> Replay:
    """Raises `UsageError` if the file is damaged, foreign, too new or too large. Imports no subject."""
    content = _content(path)
    check_schema(content.get("schema"), SCHEMA, f"The replay file {path}")
    try:
        replay = msgspec.convert(content, Replay)
        _check_case(replay)
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"The replay file {path} is not valid: {error}") from None
    return replay


def _content(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_limited(path, REPLAY_LIMIT, "replay file"))
    except UsageError:
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"The replay file {path} is cut short, or is not JSON: {error}. Run the check again."
        ) from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise UsageError(f"{path} is not a replay file. Those are in the failures folder of a report.")
    return content


def _check_case(replay: Replay) -> None:
    suite = suite_for(replay.kind)
    levels = {statement.name: statement.level for statement in suite.statements}
    if replay.clause not in levels:
        raise UsageError(f"unknown clause {replay.clause!r}. {suggest(replay.clause, levels)}")
    shape = suite.case_type if levels[replay.clause] == "required" else _Measurement
    fields = [field.name for field in dataclasses.fields(shape)]
    for key in replay.case.keys() - fields:
        raise UsageError(f"a case has no {key!r}. {suggest(key, fields)}")
    msgspec.convert(replay.case, shape)


@dataclasses.dataclass
class _Measurement:
    """The case of an observed clause."""

    seed: int
