"""From a backend's name to a subject. No array library is imported until a subject is loaded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import resolve_name
from types import ModuleType

from causalcheck.backends.needs import jax_gpu, missing_compiler, missing_library, torch_gpu
from causalcheck.specs.clause import Subject
from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.result import Kind

GROUP = "causalcheck.backends"
"""The entry-point group in which other packages name their kernels."""

FAMILIES: dict[str, tuple[str, Kind]] = {
    "faulty": ("causalcheck.backends.faulty", "kernel"),
    "hf": ("causalcheck.backends.hf", "model"),
    "hf-tiny": ("causalcheck.backends.hf", "model"),
}
"""For each prefix of a name, the package that makes such subjects, and their kind."""


@dataclass(frozen=True)
class Entry:
    """A kernel that has a name."""

    name: str
    target: str
    """`module:function`. A leading dot stands for `causalcheck.backends.kernels`."""
    summary: str
    libraries: tuple[str, ...] = ()
    """What it imports, in the order in which to install them."""
    obstacle: Callable[[], str | None] = lambda: None
    """Says what else this machine lacks."""

    def why_not(self) -> str | None:
        """Why it cannot run here, with the way out, or None if it can."""
        return next(filter(None, map(missing_library, self.libraries)), None) or self.obstacle()


TORCH, JAX = ("torch",), ("jax",)

# fmt: off
BUILT_IN = (
    Entry("numpy", ".numpy:blockwise", "Blockwise online softmax in NumPy", ("numpy",)),
    Entry("torch", ".sdpa:default", "scaled_dot_product_attention (SDPA), as dispatched", TORCH),
    Entry("torch-math", ".sdpa:math", "SDPA's math path", TORCH),
    Entry("torch-flash", ".sdpa:flash", "SDPA's flash path on the CPU", TORCH),
    Entry("torch-mask", ".sdpa:masked", "SDPA with an explicit mask", TORCH),
    Entry("torch-lower-right", ".sdpa_lower_right:lower_right", "SDPA with causal_lower_right", TORCH),
    Entry("torch-mha", ".mha:multihead", "nn.MultiheadAttention", TORCH),
    Entry("flex", ".flex:eager", "flex_attention, eager", TORCH),
    Entry("flex-compiled", ".flex:compiled", "flex_attention, compiled to C++", TORCH, missing_compiler),
    Entry("jax", ".jax:xla", "jax.nn.dot_product_attention", JAX),
    Entry("pallas", ".pallas:pallas", "Pallas attention for GPUs, interpreted", JAX),
    Entry("splash", ".splash:splash", "Splash attention for TPUs, interpreted", JAX),
    Entry("flax", ".flax:nnx_attention", "flax.nnx.dot_product_attention", ("flax", "jax")),
    Entry("flax-linen", ".flax:linen_attention", "flax.linen.dot_product_attention", ("flax", "jax")),
    Entry("keras", ".keras_jax:attend", "Keras dot_product_attention on JAX", ("keras", "jax")),
    Entry("keras-torch", ".keras_torch:attend", "Keras dot_product_attention on torch", ("keras", "torch")),
    Entry("onnx", ".onnx:operator", "The ONNX Attention operator in onnxruntime", ("onnxruntime", "onnx")),
    Entry("torch-cuda-flash", ".sdpa_lower_right:cuda_flash", "SDPA's flash path on CUDA", TORCH, torch_gpu),
    Entry("torch-cuda-efficient", ".sdpa:cuda_efficient", "SDPA's memory-efficient path", TORCH, torch_gpu),
    Entry("torch-cudnn", ".sdpa:cuda_cudnn", "SDPA's cuDNN path", TORCH, torch_gpu),
    Entry("flex-cuda", ".flex:cuda", "flex_attention, compiled for CUDA", TORCH, torch_gpu),
    Entry("jax-cudnn", ".jax:cudnn", "jax.nn.dot_product_attention through cuDNN", JAX, jax_gpu),
    Entry("flash-attn", ".flash_attn:flash", "The flash_attn package", ("torch", "flash_attn"), torch_gpu),
)
# fmt: on


def builtins() -> list[Entry]:
    """The built-in kernels, then those of installed packages. A name that is taken gains `@package`."""
    entries = {entry.name: entry for entry in BUILT_IN}
    for point in sorted(entry_points(group=GROUP), key=lambda point: (point.name, point.value)):
        assert point.dist is not None
        taken = point.name in entries or point.name == "all"
        name = f"{point.name}@{point.dist.name}" if taken else point.name
        summary = f"{point.value}, from {point.dist.name} {point.dist.version}"
        entries[name] = Entry(name, f"{point.module}:{point.attr or ''}", summary)
    return list(entries.values())


def runnable() -> list[str]:
    """What `all` means. It leaves out other packages' kernels: we cannot tell whether they can run."""
    return [entry.name for entry in BUILT_IN if entry.why_not() is None]


def owns(name: str) -> bool:
    """Whether `load` is the way to this subject. It is not for `file.py:function` or `module:function`."""
    return ":" not in name or _prefix(name) in FAMILIES


def expand(name: str) -> list[str]:
    """The names of the subjects that a name stands for."""
    if family := _family(name):
        return family.expand(name)
    return runnable() if name == "all" else [name]


def validate(name: str) -> None:
    """Raises `UsageError` if there is no such subject, or if it cannot run here."""
    if family := _family(name):
        family.validate(name)
    else:
        _entry(name)


def kind_of(name: str) -> Kind:
    """Whether the subject is a kernel or a model."""
    return FAMILIES[prefix][1] if (prefix := _prefix(name)) in FAMILIES else "kernel"


def load(name: str) -> Subject:
    """The subject, with its libraries imported."""
    if family := _family(name):
        return family.load(name)
    from causalcheck.backends.declare import as_kernel, versions_of

    entry = _entry(name)
    target = f"{__package__}.kernels{entry.target}" if entry.target.startswith(".") else entry.target
    try:
        function = resolve_name(target)
    except (AttributeError, ImportError) as error:
        raise UsageError(f"Backend {name} cannot be loaded from {target}: {error}") from error
    kernel = as_kernel(function)
    versions = versions_of(*entry.libraries) | kernel.about.versions
    return replace(kernel, about=replace(kernel.about, summary=entry.summary, versions=versions))


def _prefix(name: str) -> str:
    return name.partition(":")[0] if ":" in name else ""


def _family(name: str) -> ModuleType | None:
    return import_module(FAMILIES[prefix][0]) if (prefix := _prefix(name)) in FAMILIES else None


def _entry(name: str) -> Entry:
    entries = {entry.name: entry for entry in BUILT_IN}
    if name not in entries:
        entries = {entry.name: entry for entry in builtins()}
    if name not in entries:
        raise UsageError(f"Unknown backend {name!r}. {_advice(name, list(entries))}")
    if reason := entries[name].why_not():
        raise UsageError(f"Backend {name} cannot run here: {reason}.")
    return entries[name]


def _advice(name: str, names: list[str]) -> str:
    if name.endswith(".py"):
        return f"Name a function in that file, as in {name}:attention."
    if "." in name:
        module, _, function = name.rpartition(".")
        return f"A function of yours is named with a colon, as in {module}:{function}."
    if name in FAMILIES:
        return f"Name one of that family, as in {name}:NAME."
    return suggest(name.lower(), [*names, "all"])
