"""One worker, as its parent sees it: started, asked, watched and ended."""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from tempfile import NamedTemporaryFile
from threading import Event as Flag
from threading import Thread

import msgspec

from causalcheck.messages import Event, Raised, Request
from causalcheck.workers.machine import Share
from causalcheck.workers.pulse import SIZE, Pulse
from causalcheck.workers.wire import END, PREFIX, decode, encode

POLL = 0.05
"""In seconds: how late a timeout, a crash or Ctrl-C is noticed. An answer is noticed at once."""

GRACE = 2.0
"""In seconds: how long a worker that has finished may take over its libraries' exit handlers."""

LAST_WORDS = 4
"""How many of the last lines that a crashed subject printed are quoted."""


class Worker:
    """A fresh interpreter, since a fork of a process that has used JAX hangs."""

    def __init__(self, share: Share, cancelled: Flag) -> None:
        self._timeout = share.timeout
        self._cancelled = cancelled
        self._lines: list[bytes] = []
        self._printed: deque[bytes] = deque(maxlen=LAST_WORDS)
        self._answered = Flag()
        self._resources = ExitStack()
        file = self._resources.enter_context(NamedTemporaryFile(prefix="causalcheck-", buffering=0))  # noqa: SIM115
        file.write(bytes(SIZE))
        self.pulse = Pulse(file.name)
        lifeline, held = os.pipe()
        self._resources.callback(os.close, held)
        # In a session of its own, it is out of reach of Ctrl-C, and its children can be ended with it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "causalcheck.workers", file.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=share.folder,
            env=share.environment(),
            start_new_session=True,
            pass_fds=[lifeline] if sys.platform == "linux" else [],
        )
        _kill_when_closed(lifeline, self._process.pid)
        os.close(lifeline)
        self._readers = [Thread(target=read, daemon=True) for read in (self._read_events, self._read_output)]
        for reader in self._readers:
            reader.start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: Request) -> list[Event]:
        """The answer. If the worker dies or hangs, it is what came before, and a `Raised` that says so."""
        assert self._process.stdin is not None
        self._answered.clear()
        self._lines = []
        self._printed.clear()
        with suppress(OSError, ValueError):  # It has died, and may be closed already: `_wait` says how.
            self._process.stdin.write(encode(request).encode() + b"\n")
            self._process.stdin.flush()
        stop = self._wait()
        return [*map(_event, self._lines), *filter(None, [stop])]

    def close(self, *, patient: bool = False) -> None:
        """Ends the worker and every process that it started."""
        assert self._process.stdin is not None
        if self._process.stdin.closed:
            return
        with suppress(OSError):
            self._process.stdin.close()
        if patient:
            self._readers[0].join(GRACE)
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        for reader in self._readers:
            reader.join(GRACE)
        self._resources.close()

    def _wait(self) -> Raised | None:
        call, since = None, 0.0
        while not self._answered.wait(POLL) or self._cancelled.is_set():
            if self._cancelled.is_set():
                raise CancelledError
            if (status := self._process.poll()) is not None:
                self.close()
                return None if self._answered.is_set() else Raised(_death(status) + self._last_words())
            if (running := self.pulse.call) is None or running != call:
                call, since = running, time.monotonic()
            elif time.monotonic() - since > self._timeout:
                self.close()
                return Raised(
                    f"timed out: one call did not return within {self._timeout:g} s", timed_out=True
                )
        return None

    def _read_events(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            for line in pipe:
                if line == END:
                    self._answered.set()
                elif line.startswith(PREFIX) and line.endswith(b"\n"):
                    self._lines.append(line.removeprefix(PREFIX))

    def _read_output(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as pipe:
            while line := pipe.readline(500):
                if line.strip():
                    self._printed.append(line)

    def _last_words(self) -> str:
        lines = [line.decode(errors="replace").rstrip() for line in self._printed]
        return "\n  ".join(["\nafter printing:", *lines]) if lines else ""


def _event(line: bytes) -> Event:
    try:
        return decode(line, Event)
    except (ValueError, msgspec.ValidationError) as error:
        return Raised(f"causalcheck itself failed: a worker's answer cannot be read: {error}")


def _death(status: int) -> str:
    if status >= 0:
        return f"crashed: it ended its process with exit status {status}"
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    if name == "SIGKILL":
        return "was killed by SIGKILL, most often a sign that memory ran out"
    return f"crashed with {name} ({signal.strsignal(-status)})"


def _kill_when_closed(pipe: int, group: int) -> None:
    """Has Linux kill a process group when our end of its pipe closes, as it does even if we are killed."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # It has died already, or the sandbox does not allow this.
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
