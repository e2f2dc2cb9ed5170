"""A project folder, and the ways to run causalcheck in it."""

import json
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from causalcheck.cli import main

PATIENCE = 120
"""In seconds: how long a test waits for what takes a moment, on a machine that may be busy."""


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


@dataclass
class Project:
    path: Path
    capture: pytest.CaptureFixture

    def write(self, name, text=""):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text), encoding="utf-8")
        return file

    def kernels(self, text, name="mine.py"):
        """Writes a module that has the usual imports, and `attend` and `declared`."""
        imports = "import os, signal, sys, time\nimport numpy as np\nfrom small import *\n"
        return self.write(name, imports + textwrap.dedent(text))

    def cli(self, *arguments):
        """The CLI in this process. Its workers are real."""
        self.capture.readouterr()
        return Finished(main(arguments), *self.capture.readouterr())

    def run(self, backend, *arguments):
        return self.cli("run", "--backend", backend, "--profile", "quick", *arguments)

    def start(self, *arguments):
        """Python in a process of its own."""
        pipe = subprocess.PIPE
        return subprocess.Popen([sys.executable, *arguments], stdout=pipe, stderr=pipe, encoding="utf-8")

    def finish(self, process):
        out, err = process.communicate(timeout=PATIENCE)
        return Finished(process.returncode, out, err)

    def python(self, *arguments):
        return self.finish(self.start(*arguments))

    def pytest(self, *arguments):
        # -P keeps the folder off `sys.path`, as the console script does.
        return self.python("-P", "-m", "pytest", "-p", "no:hypothesispytest", *arguments)

    def saved(self, out="causalcheck-report"):
        return json.loads((self.path / out / "results.json").read_text(encoding="utf-8"))

    def results(self, subject, out="causalcheck-report"):
        return {each["clause"]: each for each in self.saved(out)["results"] if each["subject"] == subject}

    def outcomes(self, subject, out="causalcheck-report"):
        """The outcomes of a subject, other than `unsupported`."""
        return {each["outcome"] for each in self.results(subject, out).values()} - {"unsupported"}

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, "it did not happen"
            time.sleep(0.05)

    def ended(self, pid_file):
        """Waits until the process whose id is in this file has gone."""

        pid = (self.path / pid_file).read_text()

        def gone():
            try:
                return Path("/proc", pid, "stat").read_text().rpartition(") ")[2].startswith("Z")
            except OSError:
                return True

        self.until(gone)
        return True


@pytest.fixture
def project(tmp_path, monkeypatch, capfd):
    """The current folder, which holds `small.py`."""
    (tmp_path / ".git").mkdir()  # Settings are not sought above it.
    shutil.copy(Path(__file__).with_name("small.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("PYTEST_ADDOPTS", "FORCE_COLOR", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    before = set(sys.modules)
    yield Project(tmp_path, capfd)
    for name in set(sys.modules) - before:
        spec = getattr(sys.modules[name], "__spec__", None)
        if spec and str(tmp_path) in f"{spec.origin} {spec.submodule_search_locations}":
            del sys.modules[name]
