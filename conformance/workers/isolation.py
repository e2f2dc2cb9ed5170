"""An engine that outlives its workers: it starts another when one dies, hangs or is left broken."""

from threading import Event as Flag

from msgspec.structs import replace

from causalcheck.messages import Check, Event, Failed, Identify, Judged, Load, Raised, Request
from causalcheck.workers.machine import Share
from causalcheck.workers.process import Worker

MOST_TIMEOUTS = 2
"""One may be a slow case. After two, waiting as long again for each clause would only hold up the run."""

MOST_SUBJECTS = 32
"""How many subjects one worker serves. Libraries keep a little of each, and a restart gives that back."""


class Isolated:
    """Passes requests to a worker in which the subject of the last `Load` is loaded."""

    def __init__(self, share: Share, cancelled: Flag) -> None:
        self._share = share
        self._cancelled = cancelled
        self._worker: Worker | None = None
        self._served = 0
        self._raised_in_loading = 0
        self._load: Load | None = None
        self._loaded = False
        self._timeouts = 0
        self._explaining = self._wary = True

    def ask(self, request: Request) -> list[Event]:
        """The engine's answer, or as much as it gave and why it stopped."""
        if isinstance(request, Load):
            self._begin(request)
        if self._timeouts >= MOST_TIMEOUTS:
            return [Raised(f"not run, as {MOST_TIMEOUTS} calls had already timed out")]
        if isinstance(request, Check) and not self._explaining:
            request = replace(request, explain=False)
        doubtful = self._wary and self._has_a_past()
        events = self._send(request)
        errors = _errors(events)
        # A CUDA fault makes every later call in its process raise. So an error counts only if a fresh
        # worker gives it too. Once one has given the very same errors, this subject simply raises.
        if doubtful and errors and not errors[-1].timed_out:
            self.close()
            first, events = events, self._send(request)
            self._wary = _verdict_part(events) != _verdict_part(first)
            if _fails(first) and not _fails(events):
                events = first  # A violation that was seen once stands.
        if events and isinstance(last := events[-1], Raised) and last.timed_out:
            if _errors(events)[-1:] == [last]:
                self._timeouts += 1
            else:
                self._explaining = False
        return events

    def close(self, *, patient: bool = False) -> None:
        """Ends the worker. The next request starts another."""
        if self._worker:
            self._worker.close(patient=patient)
        self._worker, self._served, self._loaded = None, 0, False

    def _begin(self, load: Load) -> None:
        self._load = load
        self._loaded = False
        self._timeouts = 0
        self._explaining = self._wary = True
        if self._served >= MOST_SUBJECTS:
            self.close(patient=True)

    def _has_a_past(self) -> bool:
        """Whether the worker has served another subject, or has seen this one raise."""
        if not self._worker or not self._worker.alive:
            return False
        if not self._loaded:
            return self._served > 0
        return self._served > 1 or self._worker.pulse.raised > self._raised_in_loading

    def _running(self) -> Worker:
        if not self._worker or not self._worker.alive:
            self.close()
            self._worker = Worker(self._share, self._cancelled)
        return self._worker

    def _send(self, request: Request) -> list[Event]:
        try:
            worker = self._running()
        except OSError as error:
            return [Raised(f"no worker process could be started: {error}")]
        if not self._loaded and not isinstance(request, Identify):
            assert self._load is not None
            self._served += 1
            events = worker.ask(self._load)
            self._loaded = not _errors(events)
            self._raised_in_loading = worker.pulse.raised
            if request is self._load or not self._loaded:
                return events
        return worker.ask(request)


def _verdict_part(events: list[Event]) -> list[Event]:
    """The events on which a verdict rests, without those of explaining it."""
    return events[: next((index for index, event in enumerate(events) if isinstance(event, Judged)), None)]


def _fails(events: list[Event]) -> bool:
    return any(isinstance(event, Failed) for event in events)


def _errors(events: list[Event]) -> list[Raised]:
    return [event for event in _verdict_part(events) if isinstance(event, Raised)]
