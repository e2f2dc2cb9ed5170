"""Misbehaving subjects, each beside a healthy one."""

import signal
import sys

import pytest

CLAUSES = ("golden", "visible-set", "isolation")

# A worker is restarted after each crash, so these tests keep three clauses of the spec.
FEWER_CLAUSES = f"""
from dataclasses import replace
from causalcheck.specs.kernels import suite
kept = [clause for clause in suite.SUITE.clauses if clause.name in {CLAUSES}]
suite.SUITE = replace(suite.SUITE, clauses=kept, observers=[])
"""

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def write(project, body, before=""):
    """A kernel `bad` that runs `body` from 9 tokens on."""
    kernel = "@declared\ndef bad(q, k, v):\n    if q.shape[2] == 9:\n"
    kernel += f"        {body}\n    return attend(q, k, v)\n"
    project.kernels(f"{FEWER_CLAUSES}{before}\n{kernel}")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("import ctypes; ctypes.string_at(0)", "crashed with SIGSEGV"),
        ("print('assertion failed in tile 3'); os.abort()", "assertion failed in tile 3"),
        ("os._exit(0)", "exit status 0"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "memory"),
        ("sys.exit(0)", "raised SystemExit"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("import pytest; pytest.skip('no GPU')", "raised Skipped: no GPU"),
        ("np.empty(2**60, np.uint8)", "MemoryError"),
        ("return None", "returned None"),
        ("return q[:, :, 1:]", "returned shape"),
        ("return attend(q, k, v).astype(np.float64)", "returned dtype float64"),
    ],
)
def test_a_misbehaving_subject_is_an_error_that_names_the_case(project, body, words):
    write(project, body)
    done = project.run("mine.py:bad,mine.py:sound")
    results = project.results("mine.py:bad")
    assert done.status == 2 and "Traceback (most" not in done.text
    assert results["visible-set"]["outcome"] == "error"
    assert words in results["visible-set"]["message"] and "9×9" in results["visible-set"]["message"]
    assert results["golden"]["outcome"] == "pass"
    assert project.outcomes("mine.py:sound") == {"pass"}


@pytest.mark.parametrize("workers", ["0", "2"])
def test_under_pytest_a_crash_fails_its_items_and_costs_no_other(project, workers):
    write(project, "os._exit(0)")
    selected = ("--backend", "mine.py:bad,mine.py:sound", "-k", "golden or visible-set")
    done = project.pytest(*selected, "--causal-profile", "quick", "-n", workers)
    assert done.status == 1 and "1 failed, 3 passed" in done.out and "exit status 0" in done.out
    assert project.results("mine.py:bad")["visible-set"]["outcome"] == "error"


def test_nan_is_never_green(project):
    write(project, "return q * np.nan")
    done = project.run("mine.py:bad,mine.py:sound")
    assert done.status != 0 and "NaN" in done.out
    assert project.outcomes("mine.py:bad") & {"fail", "error"}
    assert project.outcomes("mine.py:sound") == {"pass"}


def test_a_crash_on_import_costs_only_that_subject(project):
    project.kernels("os.abort()")
    assert project.run("mine.py:bad,small.py:sound").status == 2
    assert "SIGABRT" in project.results("mine.py:bad")["load"]["message"]
    assert project.outcomes("small.py:sound") == {"pass"}


def test_after_two_timeouts_the_remaining_clauses_are_errors(project):
    # This hang holds the interpreter's lock, as one in native code does.
    project.kernels("@declared\ndef bad(q, k, v):\n    import ctypes; ctypes.PyDLL(None).sleep(600)")
    assert project.run("mine.py:bad,small.py:sound", "--timeout", "2").status == 2
    messages = [result["message"] for result in project.results("mine.py:bad").values()]
    assert all("within 2 s" in message and "in case" in message for message in messages[:2])
    assert all(message.startswith("not run") for message in messages[2:])
    assert project.outcomes("small.py:sound") == {"pass"}


def test_loading_is_not_counted_against_the_timeout(project):
    project.kernels(f"{FEWER_CLAUSES}time.sleep(3)")
    assert project.run("mine.py:sound", "--timeout", "2").status == 0


def test_a_poisoned_process_does_not_spoil_later_clauses(project):
    # As after a device-side assert: one call faults, and every later one in that process raises.
    project.kernels(
        FEWER_CLAUSES
        + """
suite.SUITE = replace(suite.SUITE, clauses=kept[::-1])
poisoned = False

@declared
def bad(q, k, v):
    global poisoned
    if poisoned or q.shape[2] == 9:
        first, poisoned = not poisoned, True
        raise RuntimeError("CUDA error: " + ("device-side assert" if first else "an earlier fault"))
    return attend(q, k, v)
"""
    )
    assert project.run("mine.py:bad,mine.py:sound").status == 2
    assert project.outcomes("mine.py:sound") == {"pass"}
    results = project.results("mine.py:bad")
    assert results["golden"]["outcome"] == "pass"
    assert all("device-side assert" in results[name]["message"] for name in CLAUSES[1:])


def test_a_subject_that_always_raises_is_not_restarted_for_each_clause(project):
    project.kernels("open('loads', 'a').write('x')")
    assert project.run("mine.py:raises").status == 2
    assert (project.path / "loads").read_text() == "xx"


def test_findings_survive_a_later_crash(project):
    write(project, "os.abort()", before="attend = lambda q, k, v: peeks(q, k, v)")
    assert project.run("mine.py:bad").status == 1
    result = project.results("mine.py:bad")["visible-set"]
    assert result["outcome"] == "fail" and result["findings"] and "SIGABRT" in result["message"]


@pytest.mark.parametrize("mishap", ["os.abort()", "time.sleep(600)"])
def test_a_crash_or_hang_outside_the_verdict_changes_no_outcome(project, mishap):
    project.kernels(
        FEWER_CLAUSES
        + f"""
from causalcheck.specs.watch import subject_call

def mishap(*_):
    with subject_call():
        {mishap}

suite.SUITE = replace(suite.SUITE, explain=mishap, exhibit=mishap)
"""
    )
    assert project.run("mine.py:peeks", "--timeout", "2").status == 1
    results = project.results("mine.py:peeks")
    assert [results[name]["outcome"] for name in CLAUSES] == ["fail", "fail", "pass"]
    assert results["visible-set"]["findings"] and not results["visible-set"]["message"]


def test_a_subject_may_print_and_read_freely(project):
    noise = "print('NOISE' * 9999); os.write(1, b'causalcheck end\\n\\xff'); "
    noise += "os.write(2, b'NOISE'); sys.stdin.read()"
    write(project, noise, before="print('NOISE')")
    done = project.run("mine.py:bad")
    assert done.status == 0 and "NOISE" not in done.text


def test_control_characters_in_an_exception_stay_text(project):
    write(project, r"raise ValueError('\x1b[2J[bold]<b>é\udc80')")
    done = project.run("mine.py:bad")
    assert r"\x1b[2J[bold]<b>é\udc80" in done.out and "\x1b" not in done.text


def test_workers_share_the_cores_and_leave_the_gpu_and_the_users_settings_alone(project, monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "JAX_COMPILATION_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.path / "cache"))
    from causalcheck.workers.machine import Share

    crowded = Share(project.path, 1, workers=10_000).environment()
    assert (crowded["OMP_NUM_THREADS"], crowded["XLA_PYTHON_CLIENT_PREALLOCATE"]) == ("1", "false")
    assert crowded["JAX_COMPILATION_CACHE_DIR"] == str(project.path / "cache/causalcheck/jax")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "mine")
    chosen = Share(project.path, 1, workers=10_000).environment()
    assert (chosen["OMP_NUM_THREADS"], chosen["JAX_COMPILATION_CACHE_DIR"]) == ("3", "mine")
    assert "MKL_NUM_THREADS" not in chosen


def test_subjects_run_side_by_side(project):
    # Neither import ends until the other has begun.
    for own, other in ("ab", "ba"):
        meet = f"open('{own}', 'w').close()\nwhile not os.path.exists('{other}'): time.sleep(0.05)"
        project.kernels(f"{FEWER_CLAUSES}{meet}", f"{own}.py")
    command = ["-m", "causalcheck", "run", "--backend", "a.py:sound,b.py:sound", "--jobs", "2"]
    assert project.python(*command, "--profile", "quick").status == 0


HANGS_WITH_A_CHILD = """
import subprocess

@declared
def bad(q, k, v):
    child = subprocess.Popen(["sleep", "600"])
    for name, pid in (("child", child.pid), ("worker", os.getpid())):
        with open(name, "w") as file:
            file.write(str(pid))
    open("hanging", "w").close()
    import ctypes; ctypes.PyDLL(None).sleep(600)
"""

FRONT_ENDS = {
    "cli": ["-m", "causalcheck", "run", "--profile", "quick", "--jobs", "1"],
    "pytest": ["-m", "pytest", "--causal-profile", "quick", "--causal-jobs", "1"],
}


def stopped(project, front_end, stop, *options):
    project.kernels(HANGS_WITH_A_CHILD)
    project.write("causalcheck-report/report.html", "an earlier run")
    process = project.start(*FRONT_ENDS[front_end], *options, "--backend", "small.py:sound,mine.py:bad")
    project.until((project.path / "hanging").exists)
    process.send_signal(stop)
    return project.finish(process)


@linux
@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_a_partial_report_and_no_worker(project, front_end, stop):
    done = stopped(project, front_end, stop)
    assert done.status == 2 and "Traceback" not in done.text
    assert project.saved()["partial"] and project.outcomes("small.py:sound") == {"pass"}
    assert project.outcomes("mine.py:bad") == set()
    assert project.ended("worker") and project.ended("child")


@linux
def test_a_stopped_run_under_xdist_is_partial_and_leaves_no_worker(project):
    done = stopped(project, "pytest", signal.SIGTERM, "-n2")
    assert done.status == 2 and project.saved()["partial"]
    assert project.ended("worker") and project.ended("child")


@linux
def test_a_killed_run_leaves_no_worker_and_no_report_that_looks_current(project):
    stopped(project, "cli", signal.SIGKILL)
    assert project.ended("worker") and project.ended("child")
    assert [file.name for file in (project.path / "causalcheck-report").iterdir()] == ["report.html.earlier"]
