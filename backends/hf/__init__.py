"""Causal language models from transformers, by name. No library is imported until one is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten

from causalcheck.backends.hf.names import Request, parse
from causalcheck.backends.needs import missing_library
from causalcheck.specs.clause import Subject
from causalcheck.specs.errors import UsageError

ALL = "hf-tiny:all"
MAX_CAUSE = 500
"""In characters. Some of transformers' errors go on to list every architecture."""


def expand(name: str) -> list[str]:
    """The subjects that a name stands for. `hf-tiny:all` is every architecture that has the keys it sets."""
    request = _request(name)
    if not request.tiny or request.source != "all":
        return [name]
    from causalcheck.backends.hf.build import ARCHITECTURES

    names = [f"hf-tiny:{architecture}{name.removeprefix(ALL)}" for architecture in ARCHITECTURES]
    if request.config and not (names := list(filter(_is_valid, names))):
        raise UsageError(f"{name}: no architecture has the settings {', '.join(request.config)}.")
    return names


def validate(name: str) -> None:
    """Raises `UsageError` for a wrong architecture, config key or folder. Nothing is built or downloaded."""
    request = _request(name)
    with _naming(name):
        if request.tiny:
            from causalcheck.backends.hf.build import tiny_settings, validate_architecture

            validate_architecture(request.source)
            tiny_settings(request)
        else:
            _validate_folder(request.source)


def load(name: str) -> Subject:
    """The model. If it will not build or load, raises `UsageError` with the cause in one line."""
    validate(name)
    from causalcheck.backends.hf.subject import subject

    with _naming(name):
        return subject(parse(name))


def _request(name: str) -> Request:
    if reason := missing_library("transformers") or missing_library("torch"):
        raise UsageError(f"Backend {name} cannot run here: {reason}.")
    return parse(name)


def _is_valid(name: str) -> bool:
    try:
        validate(name)
    except UsageError:
        return False
    return True


def _validate_folder(source: str) -> None:
    folder = Path(source)
    on_hub = not folder.exists() and not folder.is_absolute() and source[0] != "." and source.count("/") < 2
    if not on_hub and not (folder / "config.json").is_file():
        problem = "is not a folder with a config.json" if folder.exists() else "does not exist"
        raise UsageError(
            f"{source} {problem}. Name a folder written by save_pretrained, or a model on the hub."
        )


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from error
    except Exception as error:
        cause = shorten(str(error), MAX_CAUSE, placeholder=" …")
        raise UsageError(f"{name} will not load: {type(error).__name__}: {cause}") from error
