"""Subject names: `hf:CHECKPOINT` and `hf-tiny:ARCHITECTURE`, each followed by any number of `+KEY=VALUE`."""

import json
import os
import re
from dataclasses import dataclass, field
from typing import Any

from causalcheck.backends.hf.trust import TRUST
from causalcheck.specs.errors import UsageError, suggest

TINY_OPTIONS = ("attn_implementation", "experts_implementation", "dtype", "length")
CHECKPOINT_OPTIONS = (*TINY_OPTIONS, "revision")
CHOICES = {
    "dtype": ("float32", "bfloat16", "float16", "float64"),
    # The others are kernels for GPUs.
    "experts_implementation": ("eager", "batched_mm", "grouped_mm"),
}
MAX_LENGTH = 131_072
"""The longest that kernels are checked at. A larger number is more likely a slip than a wish."""

# A plus sign starts a setting only before `KEY=`, so a folder or a number may hold one.
_SETTING = re.compile(r"\+(?=[A-Za-z_][\w.]*=)")


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a name asks for."""

    tiny: bool
    source: str
    """The architecture, the checkpoint's name on the hub, or its folder."""
    config: dict[str, Any] = field(default_factory=dict)
    """Config values, by their keys as typed."""
    attn_implementation: str | None = None
    experts_implementation: str | None = None
    dtype: str = "float32"
    length: int | None = None
    revision: str | None = None


def parse(name: str) -> Request:
    """The request in a name. Raises `UsageError` if it is malformed."""
    scheme, _, rest = name.partition(":")
    tiny = scheme == "hf-tiny"
    source, *settings = _SETTING.split(rest)
    if not source:
        example = "hf-tiny:llama" if tiny else "hf:distilbert/distilgpt2"
        raise UsageError(f"{name} names no model. Write it as in {example}.")
    options: dict[str, Any] = {}
    config: dict[str, Any] = {}
    for setting in settings:
        key, _, text = setting.partition("=")
        if not text or key in options or key in config:
            raise UsageError(f"{name}: give {key} exactly one value, as in +{key}=VALUE.")
        if key == "trust_remote_code":
            raise UsageError(f"{name}: a name cannot allow remote code. If you trust it, set {TRUST}=1.")
        if key in (TINY_OPTIONS if tiny else CHECKPOINT_OPTIONS):
            options[key] = _option(key, text)
        else:
            config[key] = _value(text)
    return Request(tiny=tiny, source=os.path.expanduser(source), config=config, **options)  # noqa: PTH111


def _option(key: str, text: str) -> object:
    value = _value(text)
    if key in CHOICES and text not in CHOICES[key]:
        raise UsageError(f"Unknown {key} {text!r}. {suggest(text, CHOICES[key])}")
    if key == "length" and (type(value) is not int or not 2 <= value <= MAX_LENGTH):
        raise UsageError(f"length is a number of tokens, from 2 to {MAX_LENGTH:,}, not {text!r}.")
    return value if key == "length" else text


def _value(text: str) -> object:
    """A number, true, false, none, a list written `a/b` (`a/` for one item), or else the text itself."""
    if "/" in text:
        return [_value(item) for item in text.split("/") if item]
    try:
        return json.loads("null" if text.lower() == "none" else text.lower())
    except ValueError:
        return text
