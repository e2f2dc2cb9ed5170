"""Runs the manual. Each page gets an empty folder, and its blocks are taken in order.

A block that starts `# file: NAME` is saved. The `python` blocks of a page run in one process. In a `console`
block, each `$ ` line must exit 0, or as its `# exits N` says. `sh` blocks install, or need a GPU or minutes.
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from causalcheck.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def run(command, folder, status=0):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=variables | {"PATH": path}, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("^```(python|console)", text_of(page), re.MULTILINE)],
    ids=lambda page: page.name,
)
def test_the_examples_of_a_page_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    program = []
    for language, text in BLOCK.findall(text_of(page)):
        if saved := re.match(r"# file: (\S+)", text):
            (tmp_path / saved[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / saved[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            program.append(text)
        elif language == "console":
            for command, status in re.findall(r"^\$ (.*?)(?: +# exits (\d+))?$", text, re.MULTILINE):
                run(command, tmp_path, int(status or 0))
    if program:
        (tmp_path / "page.py").write_text("\n".join(program), encoding="utf-8")
        run("python page.py", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text_of(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/(\w+\.md)\)", text_of(ROOT / "README.md")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_spec_page_is_what_the_clauses_say(capsys):
    assert main(["spec"]) == 0
    assert capsys.readouterr().out in text_of(ROOT / "docs/spec.md")


def test_ci_runs_the_test_command_of_the_readme():
    (command,) = re.findall(r"^python3 .*bin/pytest.*$", text_of(ROOT / "README.md"), re.MULTILINE)
    assert command in text_of(ROOT / ".ci/run")


def test_the_changelog_starts_with_this_version():
    version = tomllib.loads(text_of(ROOT / "pyproject.toml"))["project"]["version"]
    assert re.findall(r"^## (\S+)", text_of(ROOT / "CHANGELOG.md"), re.MULTILINE)[0] == version
