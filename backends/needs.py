"""What a backend needs of this machine, found out without importing any array library."""

import ctypes
import os
import shutil
import sys
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

# The fused kernels of FlashAttention 2 and cuDNN, and bfloat16 itself, start with Ampere.
AMPERE = 8
# CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR in cuda.h.
CAPABILITY_MAJOR = 75

INSTALLS = {
    "torch": 'pip install ".[torch]"',
    "jax": 'pip install ".[jax]"',
    "flax": 'pip install ".[flax]"',
    "keras": 'pip install ".[keras]"',
    "onnx": 'pip install ".[onnx]"',
    "onnxruntime": 'pip install ".[onnx]"',
    "transformers": 'pip install ".[hf]"',
    "flash_attn": "pip install flash-attn --no-build-isolation",
}
"""The command that installs each library, where it is not `pip install NAME`."""


def missing_library(library: str) -> str | None:
    """Says how to install a library, unless it is there."""
    spec = find_spec(library)
    # A bare folder of that name, such as a project's `onnx/` of exported models, has no origin.
    if spec is not None and spec.origin is not None:
        return None
    command = INSTALLS.get(library, f"pip install {library}")
    where = " in the causalcheck clone" if '".[' in command else ""
    return f"{library} is not installed: run `{command}`{where}"


def missing_compiler() -> str | None:
    """Says that `torch.compile` would find no C++ compiler, if so."""
    compiler = os.environ.get("CXX", {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++"))
    return None if shutil.which(compiler) else f"torch.compile needs a C++ compiler: install {compiler}"


def torch_gpu() -> str | None:
    """Says why torch cannot run fused kernels on a GPU, if so."""
    spec = find_spec("torch")
    folders = (spec and spec.submodule_search_locations) or ()
    built = any(any(Path(folder, "lib").glob("*torch_cuda.*")) for folder in folders)
    return _missing_gpu() or (None if built else "this torch has no CUDA: install a CUDA build of it")


def jax_gpu() -> str | None:
    """Says why JAX cannot run fused kernels on a GPU, if so."""
    built = any("cuda" in plugin.name for plugin in entry_points(group="jax_plugins"))
    return _missing_gpu() or (None if built else 'this JAX has no CUDA: run `pip install "jax[cuda13]"`')


@cache
def _missing_gpu() -> str | None:
    device, major = ctypes.c_int(), ctypes.c_int()
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "it needs an NVIDIA GPU, and no driver is installed"
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return "it needs an NVIDIA GPU, and none is visible"
    driver.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
    return None if major.value >= AMPERE else "it needs an NVIDIA GPU of the Ampere generation or later"
