import pytest

import causalcheck

QUICK = ("--causal-profile", "quick")
OWN_TEST = "def test_own(): pass"


def test_each_outcome_is_one_of_pytests(project):
    project.write("test_own.py", "raise SystemExit('collected')")
    project.write(
        "known.toml", '[[known]]\nsubject="small.py:peeks"\nclause="golden"\nreason="why"\ncases="*"'
    )
    backends = ("--backend", "small.py:sound,small.py:peeks", "--backend=small.py:raises")
    done = project.pytest(*backends, *QUICK, "-v", "--causal-baseline", "known.toml", "--junitxml", "own.xml")
    assert done.status == 1 and "Traceback" not in done.text and "test_own" not in done.text
    for line in [
        "sound::golden PASSED",
        "sound::gradients SKIPPED (needs grad=True)",
        "peeks::golden XFAIL (why)",
        "peeks::visible-set FAILED",
        "raises::golden FAILED",
    ]:
        assert f"causalcheck::small.py:{line}" in done.out, done.out
    assert "causalcheck replay causalcheck-report/failures/peeks-visible-set.json" in done.out
    assert (project.path / "causalcheck-report/failures/peeks-visible-set.json").exists()
    assert "<property" not in (project.path / "own.xml").read_text()


def test_the_api_the_cli_pytest_and_xdist_agree(project):
    names = "small.py:sound,small.py:peeks_at_nine,small.py:raises"
    options = {"profile": "quick", "seed": 3, "require": "fill"}
    flags = [f"--causal-{key}={value}" for key, value in options.items()]
    project.write("test_own.py", OWN_TEST)
    causalcheck.check(names, **options).write("api")
    project.run(names, "--seed", "3", "--require", "fill", "--out", "cli")
    assert project.pytest("--backend", names, *flags, "--causal-out", "serial").status == 1
    assert project.pytest("--backend", names, *flags, "--causal-out", "xdist", "-n2").status == 1
    assert project.pytest("--backend", names, *flags, "--causal-out", "mixed", "-n2", ".").status == 1

    def essence(out):
        saved = project.saved(out)
        for result in saved["results"]:
            del result["seconds"]
            for finding in result["findings"]:
                finding.pop("replay", None)
        return saved | {"started": ""}

    assert {result["outcome"] for result in essence("api")["results"]} >= {"pass", "fail", "error"}
    for out in ("cli", "serial", "xdist", "mixed"):
        assert essence(out) == essence("api"), out


def test_k_lf_and_x_select_as_for_any_test(project):
    backends = ("--backend", "small.py:peeks,small.py:sound", *QUICK)
    done = project.pytest(*backends, "-k", "golden or isolation")
    assert "1 failed, 3 passed" in done.out
    assert len(project.saved()["results"]) == 4 and not project.saved()["partial"]
    assert "1 failed, 19 deselected" in project.pytest(*backends, "--lf").out
    assert "1 failed in" in project.pytest(*backends, "-x").out
    assert len(project.saved()["results"]) == 1 and project.saved()["partial"]


def test_a_node_id_runs_its_item_alone(project):
    project.write("test_own.py", OWN_TEST)
    done = project.pytest("causalcheck::small.py:peeks::golden", "causalcheck::small.py:sound", *QUICK)
    assert "1 failed, 8 passed, 2 skipped" in done.out
    done = project.pytest("--backend", "numpy", "causalcheck::small.py:sound::golden", "test_own.py", *QUICK)
    assert done.status == 0 and "2 passed" in done.out


def test_collect_only_lists_the_items_and_touches_no_report(project):
    earlier = project.write("causalcheck-report/report.html", "earlier")
    project.write(
        "net.py", "import causalcheck\n@causalcheck.model(time_axis=1)\ndef tiny(): raise SystemExit('built')"
    )
    done = project.pytest("--backend", "numpy,net.py:tiny", "--collect-only", "-q")
    assert done.status == 0
    assert {"causalcheck::numpy::golden", "causalcheck::net.py:tiny::uses-past"} <= set(done.out.splitlines())
    assert earlier.read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--backend", "trch"], "Did you mean torch"),
        (["--backend", "small.py:sond"], "Did you mean sound"),
        (["--backend", "small.py:sond", "-n2"], "Did you mean sound"),
        (["--causal-profile", "quick"], "no backend"),
        (["--backend", "small.py:takes_nothing,small.py:sound", *QUICK], "Nothing was checked"),
        (["--backend", "small.py:sound", "-k", "gradients", *QUICK], "Nothing was checked"),
        (["--backend", "small.py:sound", "-k", "test_own", "."], "Nothing was checked"),
    ],
)
def test_a_run_that_checked_nothing_is_never_green(project, arguments, words):
    project.write("test_own.py", OWN_TEST)
    done = project.pytest(*arguments)
    assert done.status in (1, 4) and words in done.text and "Traceback" not in done.text


def test_backends_in_pyproject_join_a_run_of_the_whole_project(project):
    project.write("pyproject.toml", "[tool.causalcheck]\nbackend = ['small.py:peeks']\nprofile = 'quick'")
    project.write("test_own.py", OWN_TEST)
    done = project.pytest("-v")
    assert done.status == 1 and "test_own PASSED" in done.out and "peeks::golden FAILED" in done.out
    saved = project.saved()
    assert project.pytest("test_own.py").status == project.pytest("-k", "test_own").status == 0
    assert project.saved() == saved


def test_a_wrong_key_in_pyproject_is_refused(project):
    project.write("pyproject.toml", "[tool.causalcheck]\nbacknd = ['numpy']")
    done = project.pytest()
    assert done.status == 4 and "Did you mean backend" in done.err


def test_a_module_is_found_through_pytests_own_pythonpath(project):
    project.write("pytest.ini", "[pytest]\npythonpath = src\naddopts = --strict-markers -W error")
    project.write("src/lib.py", "from small import sound")
    (project.path / "numpy").mkdir()  # A folder that is named like the backend.
    done = project.pytest("--backend", "lib:sound", "--backend", "numpy", "-k", "golden", *QUICK)
    assert done.status == 0 and "2 passed" in done.out


def test_a_project_with_its_own_option_and_packages_runs_as_before(project):
    project.write("pyproject.toml", "[tool.pytest.ini_options]\npythonpath = ['.']")
    project.write("tests/conftest.py", "def pytest_addoption(parser): parser.addoption('--backend')")
    for package in ("backends", "reports", "specs", "conformance"):
        project.write(f"{package}/__init__.py", "OWN = True")
    project.write(
        "tests/test_own.py",
        """
        import sys
        import backends, conformance, reports, specs

        def test_own(request):
            assert request.config.getoption("backend") == "postgres"
            assert backends.OWN and conformance.OWN and reports.OWN and specs.OWN
            assert not {"numpy", "pandas", "torch", "jax", "msgspec", "rich"} & set(sys.modules)
            ours = {name for name in sys.modules if name.startswith("causalcheck")}
            assert ours == {"causalcheck", "causalcheck.options", "causalcheck.plugin"}
        """,
    )
    done = project.pytest("--backend", "postgres")
    assert done.status == 0 and "1 passed" in done.out, done.text
    assert not (project.path / "causalcheck-report").exists()
    done = project.pytest(
        "--backend", "postgres", "--causal-backend", "small.py:sound", *QUICK, "-k", "golden"
    )
    assert done.status == 0 and project.outcomes("small.py:sound") == {"pass"}


def test_a_required_observation_that_every_subject_skips_fails_the_run(project):
    done = project.pytest("--backend", "small.py:sound", *QUICK, "--causal-require", "empty-rows")
    assert done.status == 1 and "measured on no subject" in done.text
