"""The package as users get it: installed outside the checkout, into a Python that has its dependencies."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ("conformance", "backends", "specs", "reports")
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.fixture
def source(tmp_path):
    """A copy of the checkout, since a build leaves files in it."""
    folder = tmp_path / "source"
    folder.mkdir()
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def packaged(source):
    """Where each file of the four code folders belongs in a wheel."""
    return {
        f"causalcheck/{file.relative_to(source).as_posix().removeprefix('conformance/')}"
        for folder in FOLDERS
        for file in (source / folder).rglob("*")
        if file.is_file()
    }


def install(requirement, folder, without=()):
    """The Python of a new environment that has `requirement`, and links to all else that ours has."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    done = run(*PIP, "install", *OFFLINE, "--no-compile", "--target", packages, requirement, cwd=folder)
    assert done.returncode == 0, done.stderr
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if (
            not any(word in each.name for word in ("causalcheck", *without))
            and not (packages / each.name).exists()
        ):
            (packages / each.name).symlink_to(each)
    return folder / "bin/python"


def test_a_wheel_checks_three_libraries_in_an_empty_folder(source, tmp_path):
    assert run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source, cwd=tmp_path).returncode == 0
    (wheel,) = tmp_path.glob("*.whl")
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == packaged(source)
    python = install(wheel, tmp_path / "environment")
    (empty := tmp_path / "empty").mkdir()
    assert str(tmp_path) in run(python, "-c", "import causalcheck; print(causalcheck)", cwd=empty).stdout
    done = run(python, "-m", "pytest", "--backend", "numpy,torch,jax", "--causal-profile", "quick", cwd=empty)
    assert done.returncode == 0, done.stdout + done.stderr
    written = {file.name for file in (empty / "causalcheck-report").iterdir()}
    assert written == {"report.html", "results.json", "junit.xml"}


def test_a_git_url_gives_a_working_package_that_says_how_to_get_a_missing_library(source, tmp_path):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "-m", "All of it"]):
        assert run("git", *identity, *command, cwd=source).returncode == 0
    python = install(f"git+{source.as_uri()}", tmp_path / "environment", without=["torch", "jax"])
    (empty := tmp_path / "empty").mkdir()
    done = run(python, "-m", "pytest", "--backend", "numpy", "--causal-profile", "quick", cwd=empty)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (empty / "causalcheck-report/report.html").exists()
    for front_end, status in ((["pytest"], 4), (["causalcheck", "run"], 2)):
        done = run(python, "-m", *front_end, "--backend", "jax", cwd=empty)
        assert done.returncode == status and "pip install" in done.stderr and "[jax]" in done.stderr
        assert "Traceback" not in done.stderr
