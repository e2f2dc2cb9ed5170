import sys
import sysconfig
from pathlib import Path

import pytest

import causalcheck
from causalcheck import UsageError

KERNEL = "from small import sound as flash\n"


def passes(name):
    return causalcheck.check(name, profile="quick", clauses="golden").passed


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("attn.py:flash", {"attn.py": KERNEL}),
        ("./attn.py::flash", {"attn.py": KERNEL}),
        ("attn:flash", {"attn.py": KERNEL}),
        ("pkg.attn:flash", {"pkg/__init__.py": "", "pkg/attn.py": KERNEL}),
        ("attn.py:Layer.flash", {"attn.py": "class Layer:\n    " + KERNEL}),
        ("my ops/attn.v2.py:flash", {"my ops/attn.v2.py": "from .tiles import *", "my ops/tiles.py": KERNEL}),
        ("ops/attn.py:flash", {"ops/attn.py": "from tiles import flash", "ops/tiles.py": KERNEL}),
        ("ops/attn.py:flash", {"ops/attn.py": "from .tiles import flash", "ops/tiles.py": KERNEL}),
        ("pkg/__init__.py:flash", {"pkg/__init__.py": "from .attn import flash", "pkg/attn.py": KERNEL}),
        (
            "src/pkg/ops/attn.py:flash",
            {
                "src/pkg/__init__.py": "",
                "src/pkg/tiles.py": KERNEL,
                "src/pkg/ops/__init__.py": "",
                "src/pkg/ops/attn.py": "import pkg.tiles\nfrom .. import tiles\nassert pkg.tiles is tiles\n"
                "flash = tiles.flash",
            },
        ),
        ("ops/numpy.py:flash", {"ops/numpy.py": "import numpy\nnumpy.zeros\n" + KERNEL}),
        ("json/attn.py:flash", {"json/attn.py": "from .tiles import flash", "json/tiles.py": KERNEL}),
    ],
)
def test_a_function_is_found_by_file_or_module(project, name, files):
    for file, text in files.items():
        project.write(file, text)
    assert passes(name)


def test_a_file_outside_the_current_folder_finds_its_siblings(project, monkeypatch):
    file = project.write("attn.py", "from . import small\nflash = small.sound")
    monkeypatch.chdir(project.write("elsewhere/x").parent)
    assert passes(f"{file}:flash") and passes("../attn.py:flash")


def test_two_files_of_one_name_are_two_subjects(project, monkeypatch):
    verdicts = []
    for function in ("sound", "peeks"):
        file = project.write(f"{function}/attn.py", f"from tests.conformance.small import {function} as f")
        monkeypatch.chdir(file.parent)
        verdicts.append(passes("attn.py:f"))
    assert verdicts == [True, False]


@pytest.mark.parametrize(
    "source",
    [
        "import functools, small\nflash = functools.partial(small.attend, ahead=0)",
        "def flash(q, k, v):\n    from small import attend\n    return attend(q, k, v), 'lse'",
        "import functools, jax\n"
        "flash = jax.jit(functools.partial(jax.nn.dot_product_attention, is_causal=True))",
        """
        import torch

        def plain(q, k, v):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

        flash = torch.compile(plain, backend="eager")
        """,
    ],
    ids=["partial", "tuple", "jax.jit", "torch.compile"],
)
def test_an_undecorated_callable_is_checked(project, source):
    project.write("attn.py", source)
    assert passes("attn.py:flash")


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("numpi", "", "Did you mean numpy"),
        ("smal.py:sound", "", "no Python file smal.py. Did you mean small.py"),
        ("nowhere/attn.py:f", "", "no Python file nowhere/attn.py"),
        ("small.py:sond", "", "has no 'sond'. Did you mean sound"),
        ("small.py:", "", "names no function"),
        ("small.py", "", "small.py:attention"),
        ("nopkg.attn:f", "", "no module nopkg.attn"),
        ("fualty:zero-fill", "", "Did you mean faulty"),
        ("attn.py:f", "f = 3", "of type int"),
        ("attn.py:f", "\nimport no_such_library", r"No module named 'no_such_library' \(attn.py, line 2\)"),
        ("attn.py:f", "import causalcheck\nf = causalcheck.model()(lambda: 1 / 0)", "Building.*line 2"),
        ("attn.py:f", "def f(:", "SyntaxError"),
        ("attn.py:f", "raise SystemExit(0)", "raised SystemExit"),
        ("attn.py:f", "import pytest\npytest.skip('no GPU', allow_module_level=True)", "Skipped: no GPU"),
        ("attn.py:f", "import causalcheck\ncausalcheck.attention(framework='toch')", "'torch'.*line 2"),
    ],
)
def test_what_will_not_load_gets_one_line(project, name, source, words):
    project.write("attn.py", source)
    with pytest.raises(UsageError, match=words) as caught:
        causalcheck.check(name)
    assert "\n" not in str(caught.value)


def test_the_console_script_finds_a_model_factory_and_a_kernel_from_the_current_folder(project):
    project.write(
        "nets/tiny.py",
        """
        import causalcheck, numpy as np

        @causalcheck.model(time_axis=1)
        def build():
            return (lambda x: np.cumsum(x, axis=1)), np.ones((1, 8, 2), np.float32)
        """,
    )
    script = Path(sysconfig.get_path("scripts"), "causalcheck")
    done = project.python(script, "run", "--backend", "nets.tiny:build,small:sound", "--profile", "quick")
    assert done.status == 0, done.text
    assert [column["kind"] for column in project.saved()["subjects"]] == ["model", "kernel"]
    assert "nets" not in sys.modules
