import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import causalcheck
from causalcheck.backends import registry
from causalcheck.specs.errors import UsageError

PLUGIN = Path(__file__).parents[2] / "examples" / "plugin"


def publish(folder, monkeypatch, line):
    """Lays out what pip would for a package `other` with this entry point."""
    info = folder / "other-2.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: other\nVersion: 2.0\n")
    (info / "entry_points.txt").write_text(f"[causalcheck.backends]\n{line}\n")
    monkeypatch.syspath_prepend(folder)


def test_all_is_at_least_twelve_backends_that_can_run_here():
    names = registry.expand("all")
    assert len(names) >= 12
    assert all(entry.why_not() for entry in registry.BUILT_IN if entry.name not in names)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("troch", "Did you mean torch"),
        ("JAX", "Did you mean jax"),
        ("attn.py", "attn.py:attention"),
        ("mypkg.attn.flash", "mypkg.attn:flash"),
        ("faulty", "faulty:NAME"),
        ("faulty:zero-fil", "zero-fill"),
    ],
)
def test_a_mistyped_name_gets_the_way_out(name, advice):
    with pytest.raises(UsageError, match=advice):
        registry.validate(name)


def test_a_missing_library_gets_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "flax", None)
    with pytest.raises(UsageError, match=r'flax is not installed: run `pip install ".\[flax\]"`'):
        registry.validate("flax")
    assert "flax" not in registry.runnable()


def test_a_new_backend_needs_only_its_line():
    entry = registry.Entry("new", ".new:attend", "A new kernel", ("no_such_library",))
    assert entry.why_not() == "no_such_library is not installed: run `pip install no_such_library`"


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(UsageError, match=r"needs a C\+\+ compiler"):
        registry.validate("flex-compiled")


def test_names_say_who_loads_them_and_their_kind():
    assert all(map(registry.owns, ["torch", "mistyped", "faulty:no-mask", "hf:a/b", "hf-tiny:llama"]))
    assert not any(map(registry.owns, ["attn.py:flash", "mypkg.attn:flash", "torch:matmul"]))
    kinds = map(registry.kind_of, ["jax", "faulty:no-mask", "hf:a/b", "hf-tiny:llama"])
    assert list(kinds) == ["kernel", "kernel", "model", "model"]


def test_listing_and_validating_import_no_array_library(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = (
        "import sys; from causalcheck.backends import registry as r; r.validate('flax'); "
        "print('torch-cudnn' in r.runnable(), {'numpy', 'torch', 'jax'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False set()\n"


def test_an_installed_package_adds_its_backend(tmp_path, monkeypatch):
    source, site = shutil.copytree(PLUGIN, tmp_path / "source"), tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, source], check=True)
    monkeypatch.syspath_prepend(site)
    assert "textbook" in [entry.name for entry in registry.builtins()]
    report = causalcheck.check("textbook", profile="quick")
    assert report.passed, report
    assert "textbook-attention 1.0" in report.run.subjects[0].about.summary


def test_a_package_cannot_take_the_name_of_a_built_in(tmp_path, monkeypatch):
    publish(tmp_path, monkeypatch, "numpy = causalcheck.backends.kernels.numpy:blockwise")
    assert "other" not in registry.load("numpy").about.summary
    assert "from other 2.0" in registry.load("numpy@other").about.summary


def test_a_broken_entry_point_costs_only_itself(tmp_path, monkeypatch):
    publish(tmp_path, monkeypatch, "broken = no_such_module:attend")
    assert "broken" not in registry.expand("all")
    with pytest.raises(UsageError, match="broken cannot be loaded from no_such_module:attend"):
        registry.load("broken")
