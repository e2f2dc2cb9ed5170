"""Makes SIGTERM end a run as Ctrl-C does, and keeps either from cutting its last steps short."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

ECHO = 2.0
"""In seconds. `timeout` sends each signal twice, and people press Ctrl-C twice: that is one request."""

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def interruptible() -> AbstractContextManager[None]:
    """Within this block, a signal to stop raises `KeyboardInterrupt`, unless one just did."""
    last = -math.inf

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal last
        if time.monotonic() - last > ECHO:
            last = time.monotonic()
            raise KeyboardInterrupt(signal.Signals(number).name)

    return _handled(stop)


def uninterrupted() -> AbstractContextManager[None]:
    """Within this block, signals to stop do nothing."""
    return _handled(lambda number, frame: None)


@contextmanager
def _handled(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    before = {}
    if threading.current_thread() is threading.main_thread():
        # Under nohup, SIGHUP stays ignored.
        wanted = [
            each for each in _STOPS if each.name != "SIGHUP" or signal.getsignal(each) != signal.SIG_IGN
        ]
        before = {number: signal.signal(number, handler) for number in wanted}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous or signal.SIG_DFL)
