"""The bridge to PyTorch."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from causalcheck.backends.bridges import Pullback
from causalcheck.backends.bridges.strides import allocate
from causalcheck.specs.dtypes import Array
from causalcheck.specs.errors import SubjectError, UsageError
from causalcheck.specs.kernels.case import Strides

ARRAY = torch.Tensor

# Past its limits, 8 and 256 by default, torch.compile runs the function eagerly, and so not the kernel that
# was to be checked. No plan has this many variants.
RECOMPILES = 10_000


def send(array: Array, dtype: str | None, device: str, strides: Strides = "contiguous") -> torch.Tensor:
    # torch shares memory only with writable arrays whose strides are not negative.
    source = torch.from_numpy(
        array if array.flags.writeable and min(array.strides, default=0) >= 0 else array.copy()
    )
    empty = partial(torch.empty, dtype=getattr(torch, dtype) if dtype else source.dtype, device=device)
    return allocate(array.shape, strides, empty).copy_(source)


def receive(native: torch.Tensor) -> Array:
    narrow = native.is_floating_point() and native.element_size() < 4
    return native.detach().to("cpu", torch.float32 if narrow else native.dtype, copy=True).numpy()


def dtype_of(native: torch.Tensor) -> str:
    return str(native.dtype).removeprefix("torch.")


@contextmanager
def computing(dtype: str, device: str) -> Iterator[None]:
    matmul = torch.backends.cuda.matmul
    with ExitStack() as settings:
        settings.enter_context(torch.no_grad())
        if dynamo := sys.modules.get("torch._dynamo"):
            settings.enter_context(
                dynamo.config.patch(recompile_limit=RECOMPILES, accumulated_recompile_limit=RECOMPILES)
            )
        if dtype == "float32" and device != "cpu" and matmul.fp32_precision == "tf32":
            # Many projects turn TF32 on when imported. It has float16's precision, whatever the kernel does.
            settings.callback(setattr, matmul, "allow_tf32", True)
            matmul.allow_tf32 = False
        yield


def record(function: Callable[..., Any], inputs: Sequence[torch.Tensor]) -> tuple[Any, Pullback]:
    with torch.enable_grad():
        output = function(*(tensor.requires_grad_() for tensor in inputs))
    return output, partial(_pull_back, output, inputs)


def _pull_back(
    output: torch.Tensor, inputs: Sequence[torch.Tensor], cotangent: torch.Tensor
) -> Sequence[torch.Tensor]:
    if not output.requires_grad:
        raise SubjectError(
            "returned an output with no gradient. If it has no backward pass, remove grad=True"
        )
    # Given `grad_outputs`, torch imports SymPy, which takes as long as a quick check. A hook does as well.
    with torch.enable_grad():
        total: Any = output.sum()
    total.grad_fn.register_hook(lambda *_: (cotangent,))
    return torch.autograd.grad(total, inputs, materialize_grads=True)


def wait(native: torch.Tensor) -> None:
    if native.is_cuda:
        torch.cuda.synchronize(native.device)


def device_name(device: str) -> str:
    try:
        place = torch.empty(0, device=device).device
    except (AssertionError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        raise UsageError(f"torch cannot use device {device!r} on this machine: {reason}") from error
    return torch.cuda.get_device_name(place) if place.type == "cuda" else device
