from pathlib import Path

import pytest

from causalcheck.gate.out import OutFolder
from causalcheck.specs.result import Finding, Result

REPORTS = {"report.html", "results.json", "junit.xml"}


def files(folder):
    return {str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()}


def test_only_our_own_files_are_touched(project):
    theirs = {"notes.txt", "failures/theirs.json"}
    for name in theirs:
        project.write(f"out/{name}", "{}")
    project.run("small.py:peeks", "--out", "out")
    assert "failures/peeks-golden.json" in files(project.path / "out")
    project.run("small.py:sound", "--out", "out")
    assert files(project.path / "out") == REPORTS | theirs


@pytest.mark.parametrize("arguments", [("numpi",), ("numpy", "--seed", "x"), ("numpy", "--baseline", "none")])
def test_a_refused_run_sets_the_earlier_report_aside(project, arguments):
    for name in REPORTS:
        project.write(f"causalcheck-report/{name}", "earlier")
    assert project.run(*arguments).status == 2
    assert files(project.path / "causalcheck-report") == {f"{name}.earlier" for name in REPORTS}


@pytest.mark.parametrize("out", ["small.py", "small.py/out"])
def test_a_folder_that_cannot_be_made_is_refused_before_the_run(project, out):
    project.kernels("open('loaded', 'w')")
    done = project.run("mine.py:sound", "--out", out)
    assert done.status == 2 and "Cannot write into the folder" in done.err
    assert not (project.path / "loaded").exists()


def test_each_subject_gets_replay_files_of_its_own_inside_the_folder():
    names = ["a.py:flash", "b.py:flash", "b.py:Flash", "x:../../up", "x:注意", "x:注目", "x:" + "long" * 99]
    folder, findings = OutFolder(Path("out"), names), (Finding(seen="", kind=""),) * 2
    linked = [folder.link(Result(subject=n, clause="c", outcome="fail", findings=findings)) for n in names]
    paths = [Path(finding.replay.split()[2].lower()) for result in linked for finding in result.findings]
    assert len(set(paths)) == 2 * len(names)
    assert all(path.parent == Path("out/failures") and len(path.name) < 128 for path in paths)
