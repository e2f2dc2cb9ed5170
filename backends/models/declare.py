"""The `@causalcheck.model` decorator, and the subject that a model and an example make."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields
from functools import partial, wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, Unpack, cast

from causalcheck.specs.errors import UsageError, suggest
from causalcheck.specs.models.declaration import Declaration, Mode
from causalcheck.specs.result import About

if TYPE_CHECKING:
    from causalcheck.backends.models.example import Example
    from causalcheck.specs.models.model import Model

F = TypeVar("F", bound=Callable[..., Any])

ATTRIBUTE = "__causalcheck_model__"
CALLS = {
    "decode": ("model", "chunk", "cache"),
    "padding": ("model", "x", "mask"),
    "packing": ("model", "x", "segment_ids"),
}
"""The parameters of each function that may be given. One that closes over the model may leave it out."""


class Options(TypedDict, total=False):
    """The keywords of `assert_causal` and of the decorator, for editors and type checkers."""

    time_axis: int | None
    out_axis: int | None
    stride: float
    lookahead: int
    vary: str | int | Sequence[str | int] | None
    output: str | int | Callable[[Any], Any] | None
    modes: Sequence[Mode] | None
    vocab: int | Sequence[int] | None
    decode: Callable[..., Any] | Literal[False] | None
    padding: Callable[..., Any] | str | Literal[False] | None
    packing: Callable[..., Any] | str | Literal[False] | None
    lengths: Sequence[int]
    edges: Sequence[int]
    forward: Callable[..., Any] | None
    widening: Callable[[Any], AbstractContextManager[object]] | None
    about: About


def model(*misplaced: Any, **options: Unpack[Options]) -> Callable[[F], F]:
    """Declares a function that returns `(model, example)`, so that `--backend` can name it.

    Args:
        time_axis: The time axis of the input. By default 1, if the model's behaviour confirms it.
        out_axis: The time axis of the output, if it is another.
        stride: With `lookahead`: output t may see inputs up to `(t+1)·stride − 1 + lookahead`.
        lookahead: In input steps.
        vary: The name or position of each input to change. By default the only one, else `input_ids`.
        output: A key, an index or a function that picks what is checked.
        modes: Any of `"eval"`, `"train"` and `"grad"`. By default, all.
        vocab: The number of token ids, or the ids. By default the embedding's, else the example's.
        decode: `(model, chunk, cache) -> (output, cache)`. The first call gets None as its cache.
        padding: `(model, x, mask) -> output`, or the model's keyword for the mask. True marks a real step.
        packing: `(model, x, segment_ids) -> output`, or the model's keyword for them.
        lengths: Lengths to check besides the example's.
        edges: The sizes of windows and chunks, at which sampled cuts aim.
        forward: `(model, *args, **kwargs) -> output`, in place of calling the model.
        widening: `model -> context manager`, for a model that needs a switch to run in float64.

    A wrong declaration raises `UsageError` at once.
    """
    _check(options)
    if len(misplaced) == 1 and inspect.isfunction(misplaced[0]):
        return cast(Callable[[F], F], _declare(options, misplaced[0]))
    if misplaced:
        raise UsageError("@causalcheck.model takes keywords only, as in @causalcheck.model(time_axis=1).")
    return partial(_declare, options)


def _declare(options: Options, factory: F) -> F:
    if (not inspect.isroutine(factory) and not isinstance(factory, partial)) or not _takes(factory, 0):
        raise UsageError(
            "@causalcheck.model goes on a function that takes nothing and returns (model, example)."
        )

    @wraps(factory)
    def declared(*args: Any, **kwargs: Any) -> Any:
        return factory(*args, **kwargs)

    setattr(declared, ATTRIBUTE, options)
    return cast(F, declared)


def is_model(found: object) -> bool:
    """Whether it is a factory under `@causalcheck.model`."""
    return isinstance(getattr(found, ATTRIBUTE, None), dict)


def from_factory(factory: Any) -> "Model":
    """Builds the model of a decorated factory, with the same random weights in every process."""
    from causalcheck.backends.models.state import seeded

    with seeded():
        made = factory()
    if not isinstance(made, tuple | list) or len(made) != 2:
        name = getattr(factory, "__name__", "The factory")
        raise UsageError(f"{name} must return (model, example), and returned a {type(made).__name__}.")
    return as_model(*made, **getattr(factory, ATTRIBUTE))


def as_model(model: Any, example: object, **options: Unpack[Options]) -> "Model":
    """The subject that a layer, model or function makes. The keywords are those of the decorator."""
    from causalcheck.backends.models import prepare
    from causalcheck.backends.models.arrays import is_a
    from causalcheck.backends.models.example import read_example
    from causalcheck.backends.models.subject import ModelSubject, Ways

    _check(options)
    if inspect.isclass(model) or not (callable(model) or options.get("forward")):
        what = f"the class {model.__name__}" if inspect.isclass(model) else f"a {type(model).__name__}"
        raise UsageError(f"The model must be a layer, model or function that can be called, not {what}.")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if is_a(model, "transformers.modeling_utils", "PreTrainedModel"):
        given = import_module("causalcheck.backends.hf.calls").defaults(model, example) | given
    declaration, model = _declaration(given), prepare.callable_form(model)
    forward = given.get("forward")
    call = read_example(partial(forward, model) if forward else model, example, given.get("vary"))
    _check_axis(call, declaration)
    framework = prepare.framework_for(model, call)
    call = prepare.in_framework(model, call, framework)
    model = prepare.with_weights(model, call, declaration.axis)
    calls = {name: _with_model(name, given.get(name), call, declaration.axis) for name in CALLS}
    ways = Ways(output=given.get("output"), forward=forward, widening=given.get("widening"), **calls)
    about = given.get("about") or prepare.describe(model, call, framework)
    return ModelSubject(model, call, framework, declaration, ways, given.get("vocab"), about)


def _declaration(options: Any) -> Declaration:
    return Declaration(
        **{field.name: options[field.name] for field in fields(Declaration) if field.name in options}
    )


def _check(options: Any) -> None:
    known = [name for name in Options.__annotations__ if name != "about"]
    for keyword in options.keys() - Options.__annotations__.keys():
        raise UsageError(f"A model has no keyword {keyword!r}. {suggest(keyword, known)}")
    _declaration({name: value for name, value in options.items() if value is not None})
    if options.get("vocab") is not None:
        import_module(f"{__package__}.vocab").read_vocab(options["vocab"])
    if not (isinstance(output := options.get("output"), str | int | None) or callable(output)):
        raise UsageError(f"output must be a key, an index or a function, not {output!r}.")
    for name in ("forward", "widening"):
        if options.get(name) is not None and not callable(options[name]):
            raise UsageError(f"{name} must be a function that takes the model first.")
    for name, parameters in CALLS.items():
        way = options.get(name)
        keyword = isinstance(way, str) and name != "decode"
        if not (way is None or way is False or keyword or _takes(way, 3) or _takes(way, 2)):
            raise UsageError(f"{name} must be a function of ({', '.join(parameters)}), not {way!r}.")


def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:
        # Functions written in C need not say what they take.
        return True
    return True


def _with_model(name: str, way: Any, example: "Example", axis: int) -> Callable[..., Any] | None:
    """A function of all of `CALLS[name]`."""
    if not way:
        return None
    if isinstance(way, str):
        return partial(_by_keyword, way, example, axis)
    first = next(iter(inspect.signature(way).parameters), "")
    # With an optional third parameter, only the first one's name tells the two forms apart.
    if _takes(way, 3) and (
        not _takes(way, 2) or first in ("model", "module", "net", "layer", "m", "self", "args")
    ):
        return cast(Callable[..., Any], way)
    return lambda model, *rest: way(*rest)


def _by_keyword(keyword: str, example: "Example", axis: int, model: Any, x: Any, table: Any) -> Any:
    args, kwargs = example.arguments(x if isinstance(x, tuple) else [x], axis, training=False)
    # torch's own layers mark the steps to hide.
    return model(*args, **kwargs | {keyword: ~table if keyword.endswith("key_padding_mask") else table})


def _check_axis(example: "Example", declaration: Declaration) -> None:
    axis, lengths = declaration.axis, set()
    for array in example.varied.values():
        shape = tuple(array.shape)
        if not -len(shape) <= axis < len(shape):
            raise UsageError(f"The example has shape {shape}, with no axis {axis} for time. Pass time_axis.")
        lengths.add(shape[axis])
    if len(lengths) > 1:
        raise UsageError(f"The inputs in vary differ in length along time_axis {axis}: {sorted(lengths)}.")
    for length in (*lengths, *declaration.lengths):
        if not declaration.guarded(length - 1):
            raise UsageError(
                f"With a length of {length} along axis {axis}, no output has a future to be hidden from it. "
                f"Pass the right time_axis, or an example of at least {declaration.horizon(0) + 2} steps."
            )
