"""Intercepts torch's operators, to watch what a pass writes or to run it in float64."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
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
DRAWS = (
    aten.bernoulli_.float,
    aten.normal_.default,
    aten.uniform_.default,
    aten.rand_like.default,
    aten.randn_like.default,
)
UNSTEADY = {*RANKINGS, *DRAWS, aten.native_dropout.default, aten.rrelu_with_noise.default}
"""What lets the future change an earlier output without telling it anything: see `Setting.stable`."""
# These only move values, so their result can be widened in place of a whole table.
LOOKUPS = (aten.embedding.default, aten.index_select.default, aten.index.Tensor)


@contextmanager
def uncompiled() -> Iterator[None]:
    """Runs what `torch.compile` wrapped as plain Python, where operators and modules can be seen."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        else:
            # Importing the compiler takes seconds, so wait until it is called, as `flex_attention` does.
            def compile_later(*args: Any, real: Any = torch.compile, **kwargs: Any) -> Any:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
                return real(*args, **kwargs)

            stack.callback(setattr, torch, "compile", torch.compile)
            torch.compile = compile_later
        yield


class _Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first operator imports the compiler, which takes seconds.
        return False


class Watch(_Mode):
    """Reports each tensor before it is written to, and notes the types and operators that a pass uses."""

    def __init__(self, before_write: Callable[[torch.Tensor], None]) -> None:
        super().__init__()
        self._before_write = before_write
        self.dtypes: set[torch.dtype] = set()
        self.operators: set[object] = set()
        self.imports = False
        """Whether a batch of floats came from outside torch."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for tensor in _written(func, args, kwargs):
            self._before_write(tensor)
        self.operators.add(func)
        result = func(*args, **kwargs)
        self.imports |= func is aten.lift_fresh.default and result.is_floating_point() and result.ndim > 2
        if isinstance(result, torch.Tensor) and result.numel() > 1:
            self.dtypes.add(result.dtype)
        return result


class Override(_Mode):
    """Steadies ties and noise and, if `wide`, turns every narrower float into float64, casts included."""

    def __init__(self, *, wide: bool) -> None:
        super().__init__()
        self._wide = wide

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in RANKINGS:
            func = _stable_topk if func is aten.topk.default else _stable_sort
        elif func in DRAWS:
            drawn = _drawn_in_float32(func, args, kwargs) if self._wide else func(*args, **kwargs)
            return _steadied(drawn, func, *args[1:])
        elif func in (aten.rand.default, aten.randn.default) and self._wide:
            return _widened(func(*args, **kwargs | {"dtype": torch.float32}))
        elif func is aten.native_dropout.default:
            func = _steady_dropout
        elif func is aten.rrelu_with_noise.default:
            # It draws for negative values alone, so its mean slope stands in.
            args = args[:4]
        elif getattr(func, "is_view", False) and func is not aten.lift_fresh.default:
            return func(*args, **kwargs)
        elif self._wide and (written := list(_written(func, args, kwargs))):
            kept = {id(tensor) for tensor in written}
            if any(tensor.dtype in WIDER for tensor in written):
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
    if isinstance(func, torch._ops.OpOverload) and func._schema.is_mutable:
        for position, argument in enumerate(func._schema.arguments):
            if argument.alias_info is not None and argument.alias_info.is_write:
                value = args[position] if position < len(args) else kwargs.get(argument.name)
                values = value if isinstance(value, list | tuple) else [value]
                yield from (tensor for tensor in values if isinstance(tensor, torch.Tensor))


def _drawn_in_float32(draw: Any, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
    """A seed gives other values in float64, which would send the rerun down another path."""
    drawn = draw(args[0].float(), *args[1:], **kwargs)
    return args[0].copy_(drawn) if draw._schema.is_mutable else _widened(drawn)


def _steadied(drawn: torch.Tensor, draw: Any, *args: Any) -> torch.Tensor:
    """Overwrites noise with some that depends neither on earlier draws nor on a token's place in a list.

    A draw of one value for a whole row decides a path, as a dropped layer's does, and so is left to chance.
    """
    if drawn.ndim < 2 or drawn.shape[-1] == 1:
        return drawn
    shape = drawn.shape[1:] if drawn.ndim == 2 else drawn.shape
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return drawn.copy_(draw(torch.empty(shape, dtype=torch.float32, device="cpu"), *args))


def _steady_dropout(tensor: torch.Tensor, p: float, train: bool | None) -> Any:
    output, kept = aten.native_dropout.default(tensor, p, train)
    if train is False or p == 1:
        return output, kept
    kept = _steadied(kept, aten.bernoulli_.float, 1 - p)
    return tensor * kept / (1 - p), kept


def _stable_sort(tensor: torch.Tensor, dim: int = -1, descending: bool = False) -> Any:
    return tuple(torch.sort(tensor, dim=dim, descending=descending, stable=True))


def _stable_topk(
    tensor: torch.Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    return tuple(part.narrow(dim, 0, k).contiguous() for part in _stable_sort(tensor, dim, largest))
