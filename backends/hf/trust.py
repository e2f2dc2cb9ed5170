"""The one way to allow remote code: a checkpoint's own classes, and kernels from the hub."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from causalcheck.specs.errors import UsageError

TRUST = "CAUSALCHECK_TRUST_REMOTE_CODE"
"""An environment variable, since names and settings travel in replay, baseline and project files."""


def trusted() -> bool:
    return os.environ.get(TRUST) == "1"


def require_trust(reason: str) -> None:
    """Raises `UsageError` unless remote code is allowed."""
    if not trusted():
        raise UsageError(f"{reason}, and remote code is not run unasked. If you trust it, set {TRUST}=1.")


@contextmanager
def guarding_hub_kernels() -> Iterator[None]:
    """Some models fetch a kernel as they are built, as RWKV does beside a GPU. Refused, they use torch."""
    from transformers.integrations import hub_kernels

    def refuse(name: str, *args: Any, **kwargs: Any) -> None:
        # The exception that transformers takes to mean that there is no such kernel.
        raise FileNotFoundError(f"{name} is remote code. If you trust it, set {TRUST}=1.")

    fetch = hub_kernels.get_kernel
    hub_kernels.get_kernel = fetch if trusted() else refuse
    try:
        yield
    finally:
        hub_kernels.get_kernel = fetch
