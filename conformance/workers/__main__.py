"""A worker's own side: it answers each request on its standard input until that is closed."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

from causalcheck.blame import in_words
from causalcheck.engine import Engine
from causalcheck.loading import kind_of, load
from causalcheck.messages import Event, Identified, Identify, Load, Raised, Request
from causalcheck.specs.watch import watching
from causalcheck.workers.pulse import Pulse
from causalcheck.workers.wire import END, PREFIX, decode, encode


class Server:
    """Holds the engine of the subject that was loaded last."""

    _engine: Engine | None = None

    def answer(self, request: Request) -> Iterator[Event]:
        try:
            if isinstance(request, Identify):
                yield Identified(kind_of(request.name))
                return
            if isinstance(request, Load):
                self._load(request)
        except Exception as error:
            yield Raised(in_words(error))
            return
        assert self._engine is not None
        yield from self._engine.answer(request)

    def _load(self, request: Load) -> None:
        self._engine = None
        if gc.isenabled():
            gc.collect()  # The last subject's memory.
        try:
            self._engine = Engine(load(request.name), request.scope)
        finally:
            if not gc.isenabled():
                gc.freeze()
                gc.enable()


def take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Standard input and output, for us alone. The subject reads nothing, and prints to standard error."""
    requests, events = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    events.write(b"\n")
    return requests, events


def serve() -> None:
    requests, events = take_pipes()
    pulse = Pulse(sys.argv.pop())
    # The libraries' millions of objects live for good. Searching them for garbage, while they are imported
    # and at every later collection, and then freeing them on the way out, takes longer than a quick profile.
    gc.disable()
    atexit.register(os._exit, 1)  # It runs last. The status matters only if we end unasked.
    server = Server()
    with watching(pulse.beat):
        for line in requests:
            for event in server.answer(decode(line, Request)):
                events.write(PREFIX + encode(event).encode() + b"\n")
                events.flush()
            events.write(END)
            events.flush()


if __name__ == "__main__":
    serve()
