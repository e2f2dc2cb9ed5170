"""A small config of any architecture that keeps each of its kinds of layer."""

import dataclasses
from collections.abc import Mapping
from itertools import cycle, islice
from typing import Any

from causalcheck.backends.hf import sizes
from causalcheck.backends.hf.special import special_values

Settings = Mapping[tuple[str, ...], Any]
"""Config values by their paths: `("text_config", "hidden_size")`."""

MIN_LAYERS = 2
"""A second layer reads what the first one mixed, and has a cache of its own."""


def tiny_config(config_type: Any, settings: Settings) -> Any:
    """A config of this class at a tiny size. `settings` win over the shrunk values."""
    return config_type(**_tiny_values(config_type, {}, settings))


def _tiny_values(config_type: Any, preset: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    full_size = config_type(**preset)
    # A field that defaults to None is worked out by the config from the others, so it is left out.
    declared: dict[str, Any] = {field.name: field.default for field in dataclasses.fields(config_type)}
    declared |= preset
    heads = declared.get(config_type.attribute_map.get("num_attention_heads", "num_attention_heads"), 0)
    values = dict(preset)
    for key, value in declared.items():
        if type(value) is not int:
            continue
        if sizes.LAYERS.fullmatch(key):
            values[key] = min(value, MIN_LAYERS)
        elif key in ("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"):
            values[key] = value if value < sizes.VOCAB else 0
        else:
            values[key] = sizes.shrunk(key, value, heads)
    if "is_decoder" in declared:
        values["is_decoder"] = True
    chosen = special_values(config_type.model_type) | {
        path[0]: value for path, value in settings.items() if len(path) == 1
    }
    values |= _layers(full_size, declared, chosen) | chosen
    for key in config_type.sub_configs:
        if (part := getattr(full_size, key, None)) is not None:
            spec = getattr(config_type, "sub_configs_defaults", {}).get(key)
            inner: dict[tuple[str, ...], Any] = {
                (name,): value for name, value in chosen.get(key, {}).items()
            }
            inner |= {path[1:]: value for path, value in settings.items() if path[0] == key}
            part_values = _tiny_values(type(part), spec.init_kwargs if spec else {}, inner)
            values[key] = type(part)(**part_values)
    return values


def _layers(full_size: Any, declared: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The layer count and the lists that give each layer's kind, cut down to one layer of each kind."""
    if "num_hidden_layers" not in declared:
        return {}
    lists = {
        key: list(value)
        for key, value in vars(full_size).items()
        if key in declared
        and isinstance(value, list | tuple)
        and len(value) == full_size.num_hidden_layers
        and 1 < len(set(map(str, value))) <= len(value) // 2
    }
    kinds = list(dict.fromkeys(zip(*lists.values(), strict=True)))
    given = [len(value) for key, value in chosen.items() if key in lists or key == "layer_types"]
    count = chosen.get("num_hidden_layers", max(given) if given else max(len(kinds), MIN_LAYERS))
    layers = list(islice(cycle(kinds), count))
    return {"num_hidden_layers": count} | {key: [kind[n] for kind in layers] for n, key in enumerate(lists)}
