"""Whether float64 copies fit in memory."""

import re
from pathlib import Path

from causalcheck.specs.models.model import NoRoomError

# Copies smaller than this are made without asking.
TRIFLE = 1 << 26
SIGNS = ("MemoryError", "can't allocate memory", "out of memory", "RESOURCE_EXHAUSTED")


def require_room(values: int) -> None:
    """Raises `NoRoomError` if Linux reports too little free memory: it would kill the process, not refuse."""
    status, needed = Path("/proc/meminfo"), 8 * values
    if needed > TRIFLE and status.exists():
        free = re.search(r"MemAvailable:\s*(\d+)", status.read_text())
        if free and needed > 1024 * int(free[1]):
            raise NoRoomError(f"a float64 copy of {needed / 2**30:.1f} GiB does not fit in memory")


def raise_if_out_of_room(error: Exception) -> None:
    if not isinstance(error, NoRoomError) and any(sign in str(error) for sign in SIGNS):
        raise NoRoomError("a float64 copy does not fit in memory") from error
