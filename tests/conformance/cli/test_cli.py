import json
import os
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import pytest

from causalcheck.cli import screen


@pytest.mark.parametrize(
    ("backends", "status"),
    [
        ("small.py:sound", 0),
        ("small.py:peeks", 1),
        ("small.py:raises,small.py:peeks", 1),
        ("small.py:takes_nothing", 2),
        ("small.py:sond,small.py:sound", 2),
    ],
)
def test_the_exit_status_is_the_verdict(project, backends, status):
    done = project.run(backends)
    assert done.status == status and "Traceback" not in done.text
    assert [column["name"] for column in project.saved()["subjects"]] == backends.split(",")
    assert {"report.html", "results.json", "junit.xml"} <= {file.name for file in project.path.glob("*/*")}


def test_zero_fill_teaches_the_lesson_in_numbers(project):
    done = project.run("faulty:zero-fill")
    assert done.status == 1
    golden = done.out.partition("FAIL golden")[2].partition("FAIL")[0]
    assert "love" in golden and "0.096" in golden and "likely" in golden


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run"], "No backend was named"),
        (["run", "--backend", ","], "No backend was named"),
        (["run", "--backend", "numpy,trch"], "Did you mean torch"),
        (["run", "--backend", "faulty:zerofill"], "zero-fill"),
        (["run", "--backend", "gone.py:f"], "no Python file gone.py"),
        (["run", "--backend", "numpy", "--fuzz", "many"], "--fuzz must be a whole number"),
        (["run", "--backend", "\x1b[2J"], r"\x1b[2J"),
        (["report", "small.py"], "small.py"),
        (["replay", "gone.json"], "gone.json"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(project, arguments, words):
    done = project.cli(*arguments)
    assert (done.status, done.out) == (2, "")
    assert words in done.err and len(done.err.splitlines()) == 1


def test_list_and_spec_say_what_there_is(project):
    listed, spec = project.cli("list"), project.cli("spec")
    assert listed.status == spec.status == 0
    assert all(name in listed.out for name in ("numpy", "torch", "faulty:zero-fill", "hf-tiny:"))
    assert all(name in spec.out for name in ("visible-set", "padding-isolated", "teaching"))


def test_python_m_gives_the_version(project):
    assert project.python("-m", "causalcheck", "--version").out == f"causalcheck {version('causalcheck')}\n"


def test_report_merges_shards_and_parts_machines(project):
    project.run("small.py:sound", "--out", "a")
    project.run("small.py:peeks", "--out", "b")
    elsewhere = project.saved("a")
    elsewhere["subjects"][0]["machine"] = "Darwin arm64"
    project.write("c.json", json.dumps(elsewhere))
    assert project.cli("report", "a/results.json", "c.json").status == 0
    assert len(project.saved()["subjects"]) == 2
    assert project.cli("report", "a", "b/results.json", "--out", "a").status == 1
    assert (project.outcomes("small.py:sound", "a"), "fail" in project.outcomes("small.py:peeks", "a")) == (
        {"pass"},
        True,
    )


def test_a_terminal_gets_a_progress_bar(project):
    reader, terminal = os.openpty()
    command = [
        sys.executable,
        "-m",
        "causalcheck",
        "run",
        "--backend",
        "small.py:sound",
        "--profile",
        "quick",
    ]
    process = subprocess.Popen(command, stdout=terminal, stderr=terminal, env={**os.environ, "TERM": "xterm"})
    os.close(terminal)
    screen = b""
    with suppress(OSError), os.fdopen(reader, "rb", buffering=0) as pipe:
        while chunk := pipe.read(4096):
            screen += chunk
    assert process.wait() == 0
    assert b"%" in screen and b"CONFORMS" in screen


def test_a_log_gets_a_line_now_and_then(project, monkeypatch):
    monkeypatch.setattr(screen, "LONGEST_SILENCE", 0)
    project.kernels("time.sleep(1)")
    assert "0% done, checking mine.py:sound\n" in project.run("mine.py:sound").err


def test_a_closed_or_ascii_output_does_not_change_the_status(project):
    command = f"{sys.executable} -m causalcheck run --backend small.py:sound --profile quick"
    for shell in (f"set -o pipefail; {command} | true", f"PYTHONIOENCODING=ascii {command}"):
        done = subprocess.run(["bash", "-c", shell], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
