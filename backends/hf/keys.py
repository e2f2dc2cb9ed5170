"""Finds where in a config a typed key belongs. transformers would keep a stray key, and half obey it."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import reduce
from typing import Any

from causalcheck.specs.errors import UsageError, suggest


def placed(config: Any, values: Mapping[str, Any], options: Iterable[str]) -> dict[tuple[str, ...], Any]:
    """The values by their paths in the config. An unknown key gets the nearest keys and `options`."""
    paths = dict(_paths(config))
    for key, path in list(paths.items()):
        paths.setdefault(key.removeprefix("text_config."), path)
    found: dict[tuple[str, ...], Any] = {}
    for key, value in values.items():
        parent, _, entry = key.rpartition(".")
        if key in paths:
            found[paths[key]] = value
        elif parent in paths and isinstance(table := reduce(getattr, paths[parent], config), dict):
            # The entries that a table such as `rope_parameters` takes depend on each other, so any is taken.
            found[paths[parent]] = found.get(paths[parent], table) | {entry: value}
        else:
            advice = nearest(key, [*paths, *options]) or f"See {type(config).__name__} for its keys."
            raise UsageError(f"{config.model_type} has no setting {key!r}. {advice}")
    return found


def nearest(word: str, choices: Iterable[str]) -> str:
    """Offers the nearest choices, or nothing if none is near: there are too many to list."""
    near = get_close_matches(word, list(choices))
    return suggest(word, near) if near else ""


def _paths(config: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    own = dict.fromkeys([*(field.name for field in dataclasses.fields(config)), *vars(config)])
    for key in own:
        if key in config.sub_configs:
            if (part := getattr(config, key)) is not None:
                yield from ((f"{key}.{name}", (key, *path)) for name, path in _paths(part))
        elif not key.startswith("_"):
            yield key, (key,)
    yield from ((alias, (key,)) for alias, key in config.attribute_map.items() if key in own)
