"""Plain data as one line of ASCII, for pipes and for xdist."""

import json
from typing import Any

import msgspec

PREFIX = b"causalcheck "
"""Starts each line from a worker. Python's own start-up can print before the worker takes the pipe."""

END = PREFIX + b"end\n"


def encode(value: object) -> str:
    """NumPy scalars become Python's. The standard library writes it, as it keeps NaN and lone surrogates."""
    return json.dumps(msgspec.to_builtins(value, enc_hook=lambda array: array.tolist()))


def decode(line: str | bytes, kind: Any) -> Any:
    return msgspec.convert(json.loads(line), kind)
