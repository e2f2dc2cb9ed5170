import functools
import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from causalcheck.backends.declare import as_kernel, attention
from causalcheck.specs.errors import SubjectError, UsageError
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.kernel import Arrays

declare = attention(framework="torch", dtypes=["bfloat16", "float32"])


def plain(q, k, v, *, scale=None, dropout=0.0):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale, dropout_p=dropout)


@declare
def declared(q, k, v, *, scale=None, dropout=0.0):
    """Its docstring."""
    return plain(q, k, v, scale=scale, dropout=dropout)


class Layer(torch.nn.Module):
    def forward(self, q, k, v, scale=None):
        return plain(q, k, v, scale=scale)


class DeclaredLayer(torch.nn.Module):
    @declare
    def forward(self, q, k, v, scale=None):
        return plain(q, k, v, scale=scale)


class Methods:
    __slots__ = ()

    def __call__(self, q, k, v, scale=None):
        return plain(q, k, v, scale=scale)

    @declare
    def method(self, q, k, v, scale=None):
        return self(q, k, v, scale)

    @declare
    @staticmethod
    def static(q, k, v, scale=None):
        return plain(q, k, v, scale=scale)

    @declare
    @classmethod
    def of_class(cls, q, k, v, scale=None):
        return cls.static(q, k, v, scale)


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


def configured(settings, q, k, v, *, scale=None, tile):
    return plain(q, k, v, scale=scale)


def running_means(kernel, **features):
    """With q = 0, the output is the mean of the values so far."""
    zeros = np.zeros((1, 1, 3, 2), np.float32)
    values = zeros + np.float32([[2], [4], [6]])
    output = kernel.forward(Case(q_len=3, kv_len=3, head_dim=2, **features), Arrays(zeros, zeros, values))
    return output[0, 0, :, 0].round(4).tolist()


CALLABLES = {
    "function": lambda: declared,
    "partial": lambda: declare(functools.partial(configured, {}, tile=64)),
    "module": lambda: declare(Layer()),
    "read-only object": lambda: declare(Methods()),
    "bound method": lambda: declare(Layer().forward),
    "compiled function": lambda: declare(torch.compile(plain, backend="eager")),
    "compiled module": lambda: declare(torch.compile(Layer(), backend="eager")),
    "declared method": lambda: Methods().method,
    "declared static method": lambda: Methods().static,
    "declared class method": lambda: Methods.of_class,
    "declared forward": DeclaredLayer,
    "partial around": lambda: functools.partial(declared, dropout=0.0),
    "wrapper around": lambda: logged(declared),
    "no_grad around": lambda: torch.no_grad()(declared),
    "compile around": lambda: torch.compile(declared, backend="eager"),
    "compile around a module": lambda: torch.compile(DeclaredLayer(), backend="eager"),
}


@pytest.mark.parametrize("kind", CALLABLES)
def test_any_callable_keeps_its_declaration_and_its_features(kind):
    kernel = as_kernel(CALLABLES[kind]())
    assert kernel.declaration.dtypes == ("bfloat16", "float32")
    assert kernel.declaration.features == {"scale"}
    assert running_means(kernel, scale=0.5) == [2, 3, 4]


@pytest.mark.parametrize("jit_outside", [True, False])
def test_a_jitted_function_can_be_declared_on_either_side_of_jit(jit_outside):
    def function(q, k, v, scale=None):
        return jax.nn.dot_product_attention(q, k, v, scale=scale, is_causal=True)

    on_jax = attention(framework="jax", layout="bshd", gqa=True)
    jitted = jax.jit(on_jax(function)) if jit_outside else on_jax(jax.jit(function))
    kernel = as_kernel(jitted)
    assert (kernel.declaration.gqa, kernel.declaration.features) == (True, {"scale"})
    assert running_means(kernel) == [2, 3, 4]
    assert hasattr(jitted, "lower")


def test_a_function_written_in_c_declares_no_feature():
    kernel = as_kernel(declare(functools.partial(F.scaled_dot_product_attention, is_causal=True)))
    assert kernel.declaration.features == set()
    assert running_means(kernel) == [2, 3, 4]


def test_a_declared_function_or_module_stays_what_it_was():
    assert (declared.__name__, declared.__doc__) == ("declared", "Its docstring.")
    layer = Layer()
    assert declare(layer) is layer


def test_a_declared_function_can_be_pickled():
    from causalcheck.backends.kernels.numpy import blockwise

    assert pickle.loads(pickle.dumps(blockwise)) is blockwise


@pytest.mark.parametrize("make", [lambda: plain, Layer])
def test_a_second_declaration_leaves_the_first_alone(make):
    first = declare(make())
    second = attention(framework="torch", gqa=True)(first)
    assert [as_kernel(function).declaration.gqa for function in (first, second)] == [False, True]


def test_open_keywords_declare_nothing():
    assert as_kernel(declare(lambda q, k, v, **keywords: v)).declaration.features == set()


def test_a_wrapper_that_takes_fewer_keywords_declares_fewer():
    @functools.wraps(declared)
    def narrower(q, k, v):
        return declared(q, k, v)

    assert as_kernel(narrower).declaration.features == set()


def test_a_wrapper_may_supply_what_its_function_requires():
    @functools.wraps(configured)
    def wrapper(q, k, v, **keywords):
        return configured({}, q, k, v, tile=64, **keywords)

    assert running_means(as_kernel(declare(wrapper))) == [2, 3, 4]


def test_a_keyword_that_a_partial_binds_is_never_overridden():
    kernel = as_kernel(functools.partial(declared, scale=0.5))
    assert kernel.declaration.features == set()
    assert "Not exercised: dropout=0.0, scale=0.5." in kernel.about.notes[0]


def test_a_default_that_changes_the_plain_case_is_pointed_out():
    (note,) = as_kernel(declare(lambda q, k, v, window=128, softcap=0.0, bias=None: v)).about.notes
    assert note.startswith("window=128 is in force where window is not passed")


WRONG = {
    "takes keywords, and needs framework=": lambda: attention(plain),
    "needs framework=": lambda: attention(layout="bshd"),
    "takes keywords": lambda: attention("torch"),
    "Did you mean 'torch'": lambda: attention(framework="pytorch"),
    "Did you mean dtypes": lambda: attention(framework="torch", dtype="float32"),
    "a parameter `window=None`": lambda: attention(framework="torch", window=128),
    "must be a list": lambda: attention(framework="torch", dtypes="float32"),
    r"must take q, k and v by position, but takes \(qkv\)": lambda: declare(lambda qkv: qkv),
    r"but takes \(\)": lambda: declare(lambda *, q, k, v: v),
    "requires mask, .* functools.partial": lambda: declare(lambda q, k, v, mask: v),
    "requires window, .* default to None": lambda: declare(lambda q, k, v, *, window: v),
    r"takes \(settings, q, k\) first": lambda: declare(configured),
    r"takes \(query, value, key\) first": lambda: declare(lambda query, value, key: value),
    "Layer is a class": lambda: declare(Layer),
    "must be callable, and this is a str": lambda: declare("flash"),
    "method is a method. Take it from an instance": lambda: as_kernel(Methods.method),
    "cannot use device 'cuda:99'": lambda: as_kernel(attention(framework="torch", device="cuda:99")(plain)),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_declaration_gets_one_clear_line(message):
    with pytest.raises(UsageError, match=message) as raised:
        WRONG[message]()
    assert "\n" not in str(raised.value)


def test_a_declared_function_that_changes_the_dtype_is_an_error():
    kernel = as_kernel(attention(framework="numpy")(lambda q, k, v: v / np.sqrt(2)))
    with pytest.raises(SubjectError, match="returned dtype float64 for float32"):
        running_means(kernel)


def test_declaring_imports_no_framework():
    code = (
        "import sys; from causalcheck.backends.declare import attention; "
        "attention(framework='torch')(lambda q, k, v: v); print({'torch', 'jax'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
