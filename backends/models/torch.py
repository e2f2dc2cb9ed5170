"""torch modules, and the tensors that they or a function hold."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch.nn.modules import module as hooks

from causalcheck.backends.models.arrays import dtype_name, to_numpy
from causalcheck.backends.models.dispatch import UNSTEADY, WIDER, Override, Watch, uncompiled
from causalcheck.backends.models.graph import Graph
from causalcheck.backends.models.parts import Part, Weight
from causalcheck.backends.models.room import require_room
from causalcheck.backends.models.state import Undo
from causalcheck.backends.models.tracing import Recorder
from causalcheck.specs.dtypes import Array
from causalcheck.specs.models.declaration import Mode
from causalcheck.specs.models.model import Setting

# Buffers up to this size are copied in case they change. Other tensors are, once seen to be written to.
SMALL_BUFFER = 1 << 16
# This many values are kept in float64. The rest are widened one operator at a time, to save memory.
RESIDENT = 1 << 23


class Torch(Part):
    def __init__(self, graph: Graph) -> None:
        self._names: dict[torch.nn.Module, str] = {}
        self._roots: list[torch.nn.Module] = []
        # Reached in breadth, so a module may come before one that holds it.
        inner = {child for found in graph.torch for child in found.value.children()}
        roots = [found for found in graph.torch if found.value not in inner]
        for found in roots:
            self._roots.append(found.value)
            named = len(roots) > 1 and found.path
            for name, module in found.value.named_modules(prefix=found.path[-1] if named else ""):
                self._names.setdefault(module, name.replace("_orig_mod", "").replace("..", ".").strip("."))
        held = [found.value for found in graph.arrays]
        held += [tensor for root in self._roots for tensor in (*root.parameters(), *root.buffers())]
        self._tensors = list({id(tensor): tensor for tensor in held if _is_plain(tensor)}.values())
        self._written: set[int] = set()
        self._dtypes: set[str] = set()
        self._operators: dict[Mode, set[object]] = {}
        self._overwritten: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._imports = False
        self.trains = bool(self._roots)

    def weights(self) -> list[Weight]:
        return [
            Weight(
                tuple(tensor.shape),
                dtype_name(tensor),
                trainable=tensor.requires_grad and tensor.is_leaf and not tensor.is_complex(),
                fan_out=0,
                read=partial(_read, tensor),
                write=partial(_write, tensor),
            )
            for tensor in self._tensors
            if tensor.is_floating_point() or tensor.is_complex()
        ]

    def tables(self) -> dict[str, range]:
        tables = {
            name: module for module, name in self._names.items() if isinstance(module, torch.nn.Embedding)
        }
        return {name: range(table.num_embeddings) for name, table in tables.items()}

    def dtypes(self) -> set[str]:
        return self._dtypes or super().dtypes()

    def constants(self) -> set[str]:
        kept = (tensor for tensor in self._tensors if not isinstance(tensor, torch.nn.Parameter))
        # Masks and empty caches hold whole numbers, which no rounding touched.
        return {
            dtype_name(tensor)
            for tensor in kept
            if tensor.is_complex() or (tensor.dtype in WIDER and not tensor.equal(tensor.round()))
        }

    def may_transform(self) -> bool:
        return any("_fft_" in str(each) for used in self._operators.values() for each in used)

    def transforms(self) -> bool:
        kept = (tensor for tensor in self._tensors if tensor.is_floating_point() and not tensor.requires_grad)
        return self.may_transform() or self._imports or any(map(_is_dft, kept))

    def hold(self) -> Undo:
        earlier = len(self._overwritten)
        held = [(tensor, tensor.data, tensor.grad if tensor.is_leaf else None) for tensor in self._tensors]
        copies = [
            (data, data.clone())
            for tensor, data, _ in held
            if id(tensor) in self._written
            or (not isinstance(tensor, torch.nn.Parameter) and data.numel() <= SMALL_BUFFER)
        ]

        def undo() -> None:
            for tensor, data, grad in held:
                if not tensor.is_set_to(data):
                    tensor.data = data
                if tensor.is_leaf and tensor.grad is not grad:
                    tensor.grad = grad
            _put_back([*self._overwritten[earlier:], *copies])
            del self._overwritten[earlier:]

        return undo

    def switch(self, setting: Setting) -> None:
        # A change of mode may write to weights, as when it merges an adapter into them.
        with uncompiled(), self._watch():
            for root in self._roots:
                # An exported program refuses: its mode is part of its graph.
                with suppress(NotImplementedError):
                    root.train(setting.mode == "train")
        if setting.wide:
            narrow = sorted((tensor for tensor in self._tensors if tensor.dtype in WIDER), key=torch.numel)
            require_room(max((tensor.numel() for tensor in narrow if tensor.is_cpu), default=0))
            left = RESIDENT
            for tensor in narrow:
                left -= tensor.numel()
                if left >= 0 or id(tensor) in self._written:
                    with torch.inference_mode(tensor.is_inference()):
                        tensor.data = tensor.data.to(WIDER[tensor.dtype])

    @contextmanager
    def rehearsing(self, mode: Mode) -> Iterator[None]:
        with uncompiled(), self._watch() as watch:
            yield
        self._dtypes |= {str(dtype).removeprefix("torch.") for dtype in watch.dtypes}
        self._imports |= watch.imports
        self._operators.setdefault(mode, set()).update(watch.operators)

    def _watch(self) -> Watch:
        """Finds the weights that are overwritten, as `max_norm` does, and saves them just before."""
        owners: dict[int, list[torch.Tensor]] = {}
        for tensor in self._tensors:
            owners.setdefault(tensor.untyped_storage().data_ptr(), []).append(tensor)

        def save(target: torch.Tensor) -> None:
            for tensor in owners.pop(target.untyped_storage().data_ptr(), ()) if _is_plain(target) else ():
                self.writes = True
                self._written.add(id(tensor))
                self._overwritten.append((tensor.data, tensor.data.clone()))

        return Watch(save)

    def passing(self, setting: Setting, *, record: bool) -> AbstractContextManager[object]:
        stack = ExitStack()
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(record))
        if dynamo := sys.modules.get("torch._dynamo"):
            # Each mode and length is compiled anew. Past its limit, torch would raise or run other code.
            stack.enter_context(
                dynamo.config.patch(recompile_limit=dynamo.config.accumulated_recompile_limit)
            )
        if setting.wide or (setting.stable and UNSTEADY & self._operators.get(setting.mode, set())):
            stack.enter_context(uncompiled())
            stack.enter_context(Override(wide=setting.wide))
        if setting.wide:
            # The fill that suits a float64 tensor would overflow a new tensor of the default type.
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float64)
        return stack

    def tracing(self, recorder: Recorder) -> AbstractContextManager[object]:
        def enter(module: torch.nn.Module, args: Any) -> None:
            if module in self._names:
                with _unwatched():
                    recorder.enter(self._names[module], args)

        def leave(module: torch.nn.Module, args: Any, kwargs: Any, output: Any) -> None:
            if module in self._names:
                with _unwatched():
                    recorder.leave(module, output, kwargs)

        # A hook on a module itself would turn off the fast path of `TransformerEncoderLayer`.
        stack = ExitStack()
        stack.enter_context(uncompiled())
        stack.enter_context(hooks.register_module_forward_pre_hook(enter))
        handle = stack.enter_context(hooks.register_module_forward_hook(leave, with_kwargs=True))
        # The handle forgets this entry, which would make torch report global hooks for good.
        stack.callback(hooks._global_forward_hooks_with_kwargs.pop, handle.id, None)
        return stack


def _put_back(copies: list[tuple[torch.Tensor, torch.Tensor]]) -> None:
    for data, values in copies:
        if not torch.equal(data, values):
            with torch.inference_mode(data.is_inference()):
                data.copy_(values)


def _unwatched() -> AbstractContextManager[object]:
    return torch.utils._python_dispatch._disable_current_modes()


def _is_plain(value: Any) -> bool:
    """Whether it is a dense tensor with storage of its own."""
    plain = type(value) in (torch.Tensor, torch.nn.Parameter)
    return (
        plain
        and value.layout == torch.strided
        and not (value.is_meta or value.is_nested or value.is_quantized)
    )


def _is_dft(tensor: torch.Tensor) -> bool:
    """Cosines or sines of j·k, at any scale: the first row is constant, and the corner symmetric."""
    matrix = tensor.squeeze()
    if matrix.ndim != 2 or min(matrix.shape) < 3:
        return False
    corner = matrix[: min(matrix.shape), : min(matrix.shape)]
    constant = [bool((row == row[0]).all()) for row in corner[:2]]
    return constant == [True, False] and torch.allclose(corner, corner.T, atol=1e-3)


def _read(tensor: torch.Tensor) -> Array:
    shared = tensor.is_cpu and tensor.dtype in (torch.float32, torch.float64)
    return tensor.detach().numpy() if shared else to_numpy(tensor)


def _write(tensor: torch.Tensor, values: Array) -> None:
    with torch.inference_mode(tensor.is_inference()):
        tensor.data = torch.from_numpy(values).to(tensor.device, tensor.dtype)


def is_lazy(model: torch.nn.Module) -> bool:
    return any(map(torch.nn.parameter.is_lazy, (*model.parameters(), *model.buffers())))


part = Torch
