"""The boundary around each call of a subject: where it is timed, and where what it raises is caught."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from traceback import format_exception_only

from causalcheck.specs.errors import CausalcheckError, SubjectError

Watcher = Callable[[], AbstractContextManager[object]]

_watcher: ContextVar[Watcher] = ContextVar("watcher", default=nullcontext)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Within this block, every call of a subject runs inside `watcher()`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def subject_call() -> Iterator[None]:
    """Marks one call of the subject's code. What it raises, `sys.exit` too, becomes a `SubjectError`."""
    with _watcher.get()():
        try:
            yield
        except (KeyboardInterrupt, CausalcheckError):
            raise
        except BaseException as error:
            raise SubjectError(f"raised {''.join(format_exception_only(error)).strip()}") from error
