"""Intercepts torch's operators, to watch what a pass writes or to run it in float64."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

WIDER = {
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float32: torch.float64,
    torch.complex64: torch.complex128,
}
RANKINGS = (aten.topk.default, aten.sort.default)
# These only move values, so their result can be widened in place of a whole table.
LOOKUPS = (aten.embedding.default, aten.index_select.default, aten.index.Tensor)


class _Mode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first operator imports the compiler, which takes seconds.
        return False


class Watch(_Mode):
    """Reports each tensor before it is written to, and notes the types and rankings that a pass uses."""

    def __init__(self, before_write: Callable[[torch.Tensor], None]) -> None:
        super().__init__()
        self._before_write = before_write
        self.dtypes: set[torch.dtype] = set()
        self.ranks = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for tensor in _written(func, args, kwargs):
            self._before_write(tensor)
        self.ranks |= func in RANKINGS
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor) and result.numel() > 1:
            self.dtypes.add(result.dtype)
        return result


class Override(_Mode):
    """Breaks ties by index and, if `wide`, turns every narrower float into float64, casts included."""

    def __init__(self, *, wide: bool) -> None:
        super().__init__()
        self._wide = wide

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in RANKINGS:
            func = _stable_topk if func is aten.topk.default else _stable_sort
        elif func.is_view and func is not aten.lift_fresh.default:
            return func(*args, **kwargs)
        elif self._wide and func._schema.is_mutable:
            kept = {id(tensor) for tensor in _written(func, args, kwargs)}
            if any(tensor.dtype in WIDER for tensor in _written(func, args, kwargs)):
                return func(*args, **kwargs)
            args = [arg if id(arg) in kept else _widened(arg) for arg in args]
            return func(*args, **{name: _widened(value) for name, value in kwargs.items()})
        if not self._wide:
            return func(*args, **kwargs)
        if func not in LOOKUPS:
            args, kwargs = _widened(args), {name: _widened(value) for name, value in kwargs.items()}
        return _widened(func(*args, **kwargs))


def _widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(WIDER[value.dtype]) if value.dtype in WIDER else value
    if type(value) in (tuple, list):
        return type(value)([_widened(item) for item in value])
    return WIDER.get(value, value) if isinstance(value, torch.dtype) else value


def _written(func: Any, args: Any, kwargs: dict[str, Any]) -> Iterator[torch.Tensor]:
    if func._schema.is_mutable:
        for position, argument in enumerate(func._schema.arguments):
            if argument.alias_info is not None and argument.alias_info.is_write:
                value = args[position] if position < len(args) else kwargs.get(argument.name)
                values = value if isinstance(value, list | tuple) else [value]
                yield from (tensor for tensor in values if isinstance(tensor, torch.Tensor))


def _stable_sort(tensor: torch.Tensor, dim: int = -1, descending: bool = False) -> Any:
    return tuple(torch.sort(tensor, dim=dim, descending=descending, stable=True))


def _stable_topk(
    tensor: torch.Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    return tuple(part.narrow(dim, 0, k).contiguous() for part in _stable_sort(tensor, dim, largest))
