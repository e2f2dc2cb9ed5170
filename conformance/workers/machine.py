"""How workers share the machine: its cores, its memory and its GPU."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MOST_JOBS = 8
"""Each worker imports its own libraries, and on a GPU holds its own context. Past this, `--jobs` decides."""

MEMORY_PER_JOB = 3 * 2**30
"""In bytes: a framework, and a dense kernel's scores and gradients at 4,097 tokens."""

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

# This saves a quarter of the time that dense kernels spend on page faults.
_HUGE_PAGES = "hugetlb=1"

# XLA maps and unmaps its scratch memory in every call. These save it a fifth of its time, for 400 MB.
_ONE_KEPT_HEAP = ("mmap_max=0", "arena_max=1", "trim_threshold=2000000000")


@dataclass(frozen=True)
class Share:
    """What each worker of a run is given."""

    folder: Path
    timeout: float
    workers: int = 1
    """How many run at once."""
    keeps_memory: bool = False
    """Whether freed memory is kept for the next call."""

    def environment(self) -> dict[str, str]:
        """Ours, with defaults for what the user has not set."""
        malloc = (_HUGE_PAGES, *(_ONE_KEPT_HEAP if self.keeps_memory else ()))
        defaults = {
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{each}" for each in malloc),
            **_jax_cache(),
        }
        threads = max(1, _cores() // self.workers)
        # Alone on the whole machine, each library knows best: it may leave out hyperthreads.
        if threads != os.cpu_count() and not any(name in os.environ for name in _THREADS):
            defaults |= dict.fromkeys(_THREADS, str(threads))
        # What we can import, the worker can: pytest's `pythonpath` setting, for one, is only in `sys.path`.
        search = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
        return {**defaults, **os.environ, "PYTHONPATH": search, "PYTHONIOENCODING": "utf-8:backslashreplace"}


def default_jobs() -> int:
    """How many subjects to run side by side."""
    return max(1, min(_cores(), _memory() // MEMORY_PER_JOB, MOST_JOBS))


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # A container sees all of its host's cores, and has a quota.
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, quota // period))
    return cores


def _memory() -> int:
    limits = [sys.maxsize]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def _jax_cache() -> dict[str, str]:
    """JAX compiles once for each shape, and by default stores nothing that took under a second."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return {}
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "causalcheck" / "jax"
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # No home, or one that is read-only.
        return {}
    return {"JAX_COMPILATION_CACHE_DIR": str(folder), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
