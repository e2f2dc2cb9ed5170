"""Lays other releases of a few packages over this environment, for one process, and changes nothing in it."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from causalcheck.reports.files import read_results
from causalcheck.specs.result import Run

ROOT = Path(__file__).parents[2]
CACHE = Path.home() / ".cache" / "causalcheck" / "releases"


def environment(pins: Sequence[str]) -> dict[str, str]:
    """The variables under which Python imports these pins, such as `onnx==1.19.0`, and this checkout."""
    folders = [*map(_installed, pins), ROOT]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders))}


def run_under(pins: Sequence[str], backend: str, *options: str) -> Run:
    """What `causalcheck run --backend BACKEND OPTIONS` finds under these pins."""
    with TemporaryDirectory() as out:
        command = [sys.executable, "-m", "causalcheck", "run", "--backend", backend, "--out", out, *options]
        done = subprocess.run(command, env=environment(pins), cwd=ROOT, capture_output=True, text=True)
        results = Path(out, "results.json")
        if not results.exists():
            sys.exit(f"{backend} left no results under {' '.join(pins)}:\n{done.stdout}{done.stderr}")
        return read_results(results)


def _installed(pin: str) -> Path:
    folder = CACHE / sys.implementation.cache_tag / pin.replace("==", "-")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Renaming last means that an interrupted install is never taken for a whole one.
        with TemporaryDirectory(dir=folder.parent) as scratch:
            target = Path(scratch, "packages")
            install = ["pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", str(target), pin]
            subprocess.run([sys.executable, "-m", *install], check=True)
            target.rename(folder)
    return folder
