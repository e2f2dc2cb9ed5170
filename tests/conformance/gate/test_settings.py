from pathlib import Path

import pytest

from causalcheck import UsageError
from causalcheck.gate.settings import Settings, read_settings


def test_without_a_table_the_defaults_hold(project):
    project.write("pyproject.toml", "[project]\ndependencies = ['causalcheck']")
    assert read_settings({}) == Settings()


def test_the_command_line_wins_over_the_table(project):
    project.write("pyproject.toml", "[tool.causalcheck]\nbackend = 'a, b'\nseed = 3\nprofile = 'long'")
    settings = read_settings({"seed": "0", "timeout": "1.5"})
    assert (settings.backend, settings.timeout) == (("a", "b"), 1.5)
    assert (settings.scope.seed, settings.scope.profile) == (0, "long")
    assert read_settings({"backend": ["c,d", "e"]}).backend == ("c", "d", "e")


def test_the_tables_paths_start_from_its_own_folder(project, monkeypatch):
    table = "[tool.causalcheck]\nbackend = ['small.py:sound']\nout = 'build'\nprofile = 'quick'"
    project.write("pyproject.toml", table)
    monkeypatch.chdir(project.write("deep/pyproject.toml", "[project]").parent)
    assert read_settings({}).out == Path("../build")
    assert read_settings({"backend": ["x.py:f"]}).folder == Path.cwd()
    assert project.cli("run").status == 0
    assert project.outcomes("small.py:sound", "build") == {"pass"}


def test_a_table_saved_on_windows_is_read(project):
    (project.path / "pyproject.toml").write_bytes(b"\xef\xbb\xbf[tool.causalcheck]\r\nseed = 4\r\n")
    assert read_settings({}).scope.seed == 4


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("profil = 'quick'", "Unknown key 'profil' in .* of pyproject.toml. Did you mean profile"),
        ("backends = ['numpy']", "Did you mean backend"),
        ("profile = 'fast'", "must be quick, standard or long"),
        ("seed = true", "seed in .* must be a whole number"),
        ("timeout = 0", "positive number of seconds"),
        ("timeout = nan", "positive number of seconds"),
        ("fuzz = 1_000_000_000", "from 0 to 100000"),
        ("backend = [1]", "a name or a list of names"),
        ("out = ''", "the path of a folder"),
        ("require = ['hidden-nans']", "Did you mean hidden-nan"),
        ("update-baseline = true", "could never fail"),
        ("seed = ", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_refused(project, line, words):
    project.write("pyproject.toml", f"[tool.causalcheck]\n{line}\n")
    with pytest.raises(UsageError, match=words):
        read_settings({})


def test_updating_needs_a_baseline(project):
    with pytest.raises(UsageError, match="Add --baseline FILE"):
        read_settings({"update_baseline": True})
