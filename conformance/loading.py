"""From a name to a subject: a built-in one, `file.py:name` or `module:name`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from hashlib import sha256
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TypeGuard

from causalcheck.backends import registry
from causalcheck.blame import place
from causalcheck.specs.clause import Subject
from causalcheck.specs.errors import CausalcheckError, SubjectError, UsageError, suggest
from causalcheck.specs.result import About, Kind

FEW_FUNCTIONS = 8
"""How many names are offered where none is near the mistyped one. A module can have hundreds."""


def resolve(given: Iterable[str]) -> list[str]:
    """Each subject that these names stand for, once. Refuses what can be refused without importing it."""
    names: list[str] = []
    for name in given:
        if registry.owns(name):
            for each in registry.expand(name):
                registry.validate(each)
                names.append(each)
        else:
            _split(name)
            names.append(name)
    if not names:
        raise UsageError("No backend was named. Give one, as in --backend numpy or --backend attn.py:flash.")
    return list(dict.fromkeys(names))


def load(name: str) -> Subject:
    """The subject of this name. A user's files and modules are found from the current folder."""
    if not registry.owns(name):
        return as_subject(_find(name), name)
    with _blaming(f"Loading {name}"):
        return registry.load(name)


def kind_of(name: str) -> Kind:
    """Imports a user's subject, but neither builds nor calls it."""
    if registry.owns(name):
        return registry.kind_of(name)
    from causalcheck.backends.models.declare import is_model

    found = _find(name)
    return found.kind if _is_subject(found) else "model" if is_model(found) else "kernel"


def as_subject(found: object, name: str) -> Subject:
    """The kernel or model that a function, a decorated factory or a ready subject makes."""
    from causalcheck.backends.declare import as_kernel
    from causalcheck.backends.models.declare import from_factory, is_model

    if _is_subject(found):
        return found
    if is_model(found):
        with _blaming(f"Building {name}"):
            return from_factory(found)
    if not callable(found):
        raise UsageError(
            f"{name} is of type {type(found).__name__}. "
            "Name an attention function, or a model factory under @causalcheck.model."
        )
    return as_kernel(found)


def _is_subject(found: object) -> TypeGuard[Subject]:
    return isinstance(getattr(found, "about", None), About)


def _split(name: str) -> tuple[Path | str, str]:
    """The file or the module's name, and the attribute."""
    source, _, attribute = name.rpartition(":")
    source = source.removesuffix(":")  # pytest users type `file.py::name`.
    if not source or not attribute or name.endswith(".py"):
        raise UsageError(f"{name!r} names no function. Write FILE.py:FUNCTION or MODULE:FUNCTION.")
    if not source.endswith(".py") and "/" not in source:
        return source, attribute
    file = Path(source).expanduser()
    try:
        if file.is_file() and file.suffix == ".py":
            return file, attribute
        neighbours = sorted(str(each) for each in file.parent.glob("*.py"))
    except (OSError, ValueError):
        neighbours = []
    advice = suggest(str(file), neighbours) if neighbours else f"Paths start from {Path.cwd()}."
    raise UsageError(f"There is no Python file {source}. {advice}")


def _find(name: str) -> object:
    source, attribute = _split(name)
    invalidate_caches()
    _search_first(Path.cwd())
    found: object
    with _blaming(f"Importing {source}"):
        found = _import_file(source.absolute()) if isinstance(source, Path) else _import_module(source)
    for part in attribute.split("."):
        if not hasattr(found, part):
            raise UsageError(f"{source} has no {attribute!r}. {_offer(part, found)}")
        found = getattr(found, part)
    return found


def _offer(missing: str, owner: object) -> str:
    functions = [key for key, value in getattr(owner, "__dict__", {}).items() if callable(value)]
    # A module's own functions come after those that it imports.
    choices = get_close_matches(missing, functions) or functions[-FEW_FUNCTIONS:]
    return suggest(missing, choices) if choices else "It defines no function."


@contextmanager
def _blaming(deed: str) -> Iterator[None]:
    """Turns what others' code raises, `sys.exit` and `pytest.skip` too, into one line."""
    try:
        yield
    except (KeyboardInterrupt, SubjectError):
        raise
    except CausalcheckError as error:
        if where := place(error):
            raise UsageError(f"{str(error).removesuffix('.')}{where}.") from None
        raise
    except BaseException as error:
        what = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
        raise UsageError(f"{deed} raised {what}{place(error)}") from error


def _import_module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # It is there, and something that it imports is not.
    near = suggest(name, [*registry.FAMILIES, *(each.stem for each in Path().glob("*.py"))])
    advice = near if near.startswith("Did") else "Run from the folder that holds it, or install it."
    raise UsageError(f"There is no module {name}. {advice}")


def _import_file(file: Path) -> ModuleType:
    """Imports a file so that it finds its siblings, by `import sibling` and by `from . import sibling`."""
    file = file.parent.resolve() / file.name
    root = file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    in_package = root != file.parent
    _search_first(root if in_package else Path.cwd())
    # A script's folder comes first, as under `python FILE`, unless the script is named for a library.
    if in_package or _taken(file.stem, file.with_suffix("")):
        sys.path.append(str(file.parent))
    else:
        _search_first(file.parent)
    if not in_package and root.is_relative_to(Path.cwd()):
        root = Path.cwd()  # The folders on the way are namespace packages.
    parts = file.relative_to(root).with_suffix("").parts
    parts = parts[:-1] if parts[-1] == "__init__" else parts
    if any("." in part for part in parts):
        return _import_privately(file.parent, file)
    if _taken(parts[0], root / parts[0]) or (root != Path.cwd() and not in_package):
        return _import_privately(root, file)
    return import_module(".".join(parts))


def _taken(name: str, path: Path) -> bool:
    """Whether importing this top-level name gives something other than the module or package at `path`."""
    if "." in name:
        return False
    try:
        spec = find_spec(name)
    except ValueError:  # It is loaded, and does not say from where.
        return True
    if spec is None:
        return False
    places = spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
    return all(Path(each).resolve() != path.resolve() for each in places)


def _import_privately(root: Path, file: Path) -> ModuleType:
    """Imports a file as part of a package that stands for `root`, under a name that nothing else has."""
    top = f"_causalcheck_{sha256(bytes(root)).hexdigest()[:12]}"
    if top not in sys.modules:
        sys.modules[top] = module_from_spec(ModuleSpec(top, None, is_package=True))
        sys.modules[top].__path__ = [str(root)]
    package = import_module(".".join([top, *file.parent.relative_to(root).parts]))
    if file.stem == "__init__":
        return package
    if "." not in file.stem:
        return import_module(f"{package.__name__}.{file.stem}")
    spec = spec_from_file_location(f"{package.__name__}.{file.stem.replace('.', '_')}", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search_first(folder: Path) -> None:
    sys.path[:] = [str(folder), *(each for each in sys.path if each != str(folder))]
