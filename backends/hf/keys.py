"""Finds where in a config a typed key belongs. transformers would keep a stray key, and half obey it."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from causalcheck.specs.errors import UsageError, suggest


def placed(config: Any, values: Mapping[str, Any], options: Iterable[str]) -> dict[tuple[str, ...], Any]:
    """The values by their paths in the config. An unknown key gets the nearest keys and `options`."""
    paths = dict(_paths(config))
    for key, path in list(paths.items()):
        paths.setdefault(key.removeprefix("text_config."), path)
    for key in values:
        if key not in paths:
            advice = nearest(key, [*paths, *options]) or f"See {type(config).__name__} for its keys."
            raise UsageError(f"{config.model_type} has no setting {key!r}. {advice}")
    return {paths[key]: value for key, value in values.items()}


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
