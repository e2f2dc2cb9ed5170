import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import causalcheck
from causalcheck.backends import registry
from causalcheck.backends.declare import ATTRIBUTE
from causalcheck.backends.function import FunctionKernel
from causalcheck.backends.kernels import flex, jax, sdpa, sdpa_lower_right
from causalcheck.reports.files import read_results
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.result import About

ENTRIES = {entry.name: entry for entry in registry.BUILT_IN}
OWN_PROCESS = ["keras", "keras-torch"]
# These compile for seconds a case, so they get a clause with few cases.
FEW_CLAUSES = {"flex-compiled": ["golden"], "flex-cuda": ["golden"]}
# A boolean mask becomes a finite fill there: see docs/backends.md.
MAY_FAIL = {"torch-cudnn": {"mask-fill"}}


@pytest.mark.parametrize("name", [name for name in ENTRIES if name not in OWN_PROCESS])
def test_a_stock_backend_conforms_within_what_it_declares(name):
    if reason := ENTRIES[name].why_not():
        pytest.skip(reason)
    report = causalcheck.check(name, profile="quick", clauses=FEW_CLAUSES.get(name))
    outcomes = {result.outcome for result in report.results if result.clause not in MAY_FAIL.get(name, ())}
    assert outcomes - {"unsupported"} == {"pass"}, report
    assert set(ENTRIES[name].libraries) <= set(report.run.subjects[0].about.versions)


def test_the_adapter_for_cuda_flash_conforms_on_the_cpu_flash_path():
    declared = replace(getattr(sdpa_lower_right.cuda_flash, ATTRIBUTE), device="cpu")
    kernel = FunctionKernel(sdpa_lower_right.cuda_flash, replace(declared, features={"scale"}), About())
    report = causalcheck.check(kernel, profile="quick")
    assert {result.outcome for result in report.results} == {"pass"}, report


def test_keras_conforms_on_two_of_its_backends_in_one_run(tmp_path):
    options = ["--backend", ",".join(OWN_PROCESS), "--profile", "quick", "--jobs", "1", "--out", tmp_path]
    subprocess.run([sys.executable, "-m", "causalcheck", "run", *options], check=True)
    versions = [set(column.about.versions) for column in read_results(tmp_path / "results.json").subjects]
    assert versions == [{"keras", "jax"}, {"keras", "torch"}]


def test_plain_sdpa_and_numpy_reach_the_longest_length():
    longest = Case(q_len=131_072, kv_len=131_072, dtype="bfloat16")
    assert [registry.load(name).declaration.admits(longest) for name in ("numpy", "torch", "jax")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("function", "operator"),
    [
        (sdpa.math, "aten::_scaled_dot_product_attention_math"),
        (sdpa.flash, "aten::_scaled_dot_product_flash_attention_for_cpu"),
        (sdpa_lower_right.cuda_flash, "aten::_scaled_dot_product_flash_attention_for_cpu"),
    ],
)
def test_a_named_path_is_the_one_that_runs(function, operator):
    with torch.profiler.profile() as profile:
        function(*torch.ones(3, 1, 1, 4, 8))
    assert operator in {event.name for event in profile.events()}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "function", [sdpa.flash, sdpa_lower_right.cuda_flash, sdpa.cuda_efficient, sdpa.cuda_cudnn]
)
def test_a_named_path_raises_where_torch_would_fall_back(function):
    channels_apart = torch.ones(3, 1, 1, 8, 4).mT
    with pytest.raises(RuntimeError, match=r"No (available kernel|viable backend)"):
        function(*channels_apart)


def test_cudnn_through_jax_raises_where_it_cannot_serve():
    with pytest.raises((RuntimeError, NotImplementedError)):
        jax.cudnn(*np.ones((3, 1, 4, 1, 7), np.float16))


def test_compiled_flex_raises_where_it_would_run_eagerly():
    with torch.compiler.set_stance("force_eager"), pytest.raises(RuntimeError, match="would not be tested"):
        flex.compiled(*torch.ones(3, 1, 1, 4, 64))
