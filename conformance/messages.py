"""What is asked of the engine, and what it answers.

An answer is a series of events, so that what was found before a crash has already left the process.
"""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from causalcheck.specs.result import About, Exhibit, Finding, Kind, Profile, Reading, Statement


class Scope(Struct, frozen=True):
    """What decides the cases of a run, and which observed clauses it requires."""

    profile: Profile = "standard"
    seed: int = 0
    fuzz: int = 0
    require: tuple[str, ...] = ()


class Message(Struct, frozen=True, tag=True):
    """Its class's name travels with it."""


class Identify(Message, frozen=True):
    """Import a user's subject, only to learn its kind."""

    name: str


class Load(Message, frozen=True):
    name: str
    scope: Scope


class Check(Message, frozen=True):
    """Run a required clause on each of its cases, or only on `case`."""

    clause: str
    known: tuple[str, ...] = ()
    """The baseline's lines for this clause. Other failures are explained in preference to theirs."""
    explain: bool = True
    case: dict[str, Any] | None = None


class Observe(Message, frozen=True):
    clause: str


class Show(Message, frozen=True):
    """Gather what the report shows beside the outcomes."""


class Identified(Message, frozen=True):
    kind: Kind


class Loaded(Message, frozen=True):
    kind: Kind
    statements: tuple[Statement, ...]


class Described(Message, frozen=True):
    """What the subject now says of itself. Its notes can grow as it is checked."""

    about: About


class Unsupported(Message, frozen=True):
    why: str


class Started(Message, frozen=True):
    """A case begins. What follows is about this case, up to the next one or to `Judged`."""

    label: str


class Failed(Message, frozen=True):
    signature: str


class Found(Message, frozen=True):
    """The findings to show, in place of any that were sent before."""

    findings: tuple[Finding, ...]


class Judged(Message, frozen=True):
    """Every case has run. Nothing that happens after this changes the verdict."""

    coverage: str


class Gone(Message, frozen=True):
    """The baseline's lines whose cases no profile plans for this subject any longer."""

    lines: tuple[str, ...]


class Measured(Message, frozen=True):
    reading: Reading


class Shown(Message, frozen=True):
    exhibit: Exhibit


class Raised(Message, frozen=True):
    """No verdict on the current case, or on the whole request if there is none."""

    why: str
    timed_out: bool = False


Request = Identify | Load | Check | Observe | Show
Event = (
    Identified
    | Loaded
    | Described
    | Unsupported
    | Started
    | Failed
    | Found
    | Judged
    | Gone
    | Measured
    | Shown
    | Raised
)
Ask = Callable[[Request], Iterable[Event]]
"""The way to an engine, in this process or in a worker."""
