"""An exception in a few words, with the line of the user's code from which it came."""

import site
import sysconfig
import traceback
from pathlib import Path

from causalcheck.specs.errors import CausalcheckError, SubjectError

LONGEST = 2000
"""In characters. A compiler's error can run to megabytes, and says what matters at its two ends."""


def in_words(error: BaseException) -> str:
    """Why a check reached no verdict. Only a fault in causalcheck itself comes with a traceback."""
    if isinstance(error, CausalcheckError):
        return _shortened(str(error)) + (place(error.__cause__) if isinstance(error, SubjectError) else "")
    if isinstance(error, MemoryError):
        return f"ran out of memory. {error}".strip()
    return "causalcheck itself failed:\n" + _shortened("".join(traceback.format_exception(error)).strip())


def place(error: BaseException | None) -> str:
    """As in " (attn.py, line 12)", or nothing if only libraries were running."""
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__ if error else None))):
        file = Path(frame.f_code.co_filename)
        ours = str(frame.f_globals.get("__name__")).startswith("causalcheck.")
        if file.is_absolute() and not ours and not any(map(file.is_relative_to, libraries)):
            return f" ({file.name}, line {line})"
    return ""


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]} [...] {text[-LONGEST // 2 :]}"
