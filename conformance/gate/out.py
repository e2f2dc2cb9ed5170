"""The output folder. Only files that causalcheck writes are ever moved or removed."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile

from causalcheck.gate.replay import Replay, is_replay, write_replay
from causalcheck.reports.files import FILES, write_reports
from causalcheck.specs.errors import UsageError
from causalcheck.specs.result import Result, Run

EARLIER = ".earlier"
"""Added to the name of an earlier run's file until this run has written its own."""

LONGEST_STEM = 80
"""With a clause's name after it, this stays far within any file system's limit."""


class OutFolder:
    """Holds the three reports, and in `failures/` a replay file for each finding on the named subjects."""

    def __init__(self, path: Path, names: Sequence[str] = ()) -> None:
        self._given = path
        self.path = path.absolute()
        self._stems = _stems(names)

    def retire(self) -> None:
        """Sets an earlier run's reports aside, so that they neither pass for this run's nor are lost."""
        for name in FILES:
            if (self.path / name).is_file():
                with suppress(OSError):  # `prepare` says why.
                    (self.path / name).replace(self.path / f"{name}{EARLIER}")

    def prepare(self) -> None:
        """Raises `UsageError` now, and not after the run, if nothing can be written here."""
        check_writable(self.path)

    def link(self, result: Result) -> Result:
        """The result with the command that replays each finding."""
        findings = []
        for index, finding in enumerate(result.findings):
            file = str(self._given / self._replay_file(result, index))
            command = shlex.join(["causalcheck", "replay", f"./{file}" if file.startswith("-") else file])
            findings.append(replace(finding, replay=command))
        return replace(result, findings=tuple(findings))

    def write(self, run: Run) -> None:
        """Writes the reports, and removes those that were set aside."""
        write_reports(run, self.path)
        for name in FILES:
            with suppress(OSError):
                (self.path / f"{name}{EARLIER}").unlink()

    def write_replays(self, run: Run) -> None:
        """Writes this run's replay files in place of the last run's."""
        folder = self.path / "failures"
        earlier = set(filter(is_replay, folder.glob("*.json")))
        kinds = {column.name: column.kind for column in run.subjects if column.kind}
        for result in run.results:
            for index, finding in enumerate(result.findings):
                file = self.path / self._replay_file(result, index)
                subject, clause = result.subject, result.clause
                kind, case, seen = kinds[subject], finding.case, finding.seen
                write_replay(file, Replay(subject=subject, kind=kind, clause=clause, case=case, seen=seen))
                earlier.discard(file)
        with suppress(OSError):
            for file in earlier:
                file.unlink()
            if earlier:
                folder.rmdir()

    def _replay_file(self, result: Result, index: int) -> Path:
        number = f"-{index + 1}" if index else ""
        return Path("failures", f"{self._stems[result.subject]}-{result.clause}{number}.json")


def check_writable(folder: Path) -> None:
    """Makes the folder if need be. Raises `UsageError` if a file cannot be made in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        why = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"Cannot write into the folder {folder}: {why}. Choose another path.") from None


def _stems(names: Sequence[str]) -> dict[str, str]:
    """For each subject, a word that is safe in a file name and that no other subject gets."""
    words = {name: re.sub(r"\W+", "-", name.rpartition(":")[2], flags=re.ASCII).strip("-") for name in names}
    words = {name: word[:LONGEST_STEM] or "subject" for name, word in words.items()}
    uses = Counter(word.lower() for word in words.values())
    return {
        name: word if uses[word.lower()] == 1 else f"{word}-{sha256(ascii(name).encode()).hexdigest()[:8]}"
        for name, word in words.items()
    }
