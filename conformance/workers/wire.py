"""Plain data as one line of ASCII, for pipes and for xdist."""

import json
from typing import Any

import msgspec

PREFIX = b"causalcheck "
"""Starts each line from a worker. Python's own start-up can print before the worker takes the pipe."""

END = PREFIX + b"end\n"


def encode(value: object) -> str:
    """The standard library writes the JSON, as it keeps NaN and lone surrogates."""
    return json.dumps(msgspec.to_builtins(value, enc_hook=_plain))


def decode(line: str | bytes, kind: Any) -> Any:
    return msgspec.convert(json.loads(line), kind)


def _plain(value: Any) -> object:
    """A NumPy value as Python's. All else that gets here is text, such as torch's own class of versions."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
