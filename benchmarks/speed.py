"""What a check costs, each time as a ratio to other work in the same run."""

import argparse
import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

import causalcheck
from benchmarks import peers
from benchmarks.clock import Spent, cpu_time
from benchmarks.table import print_table
from causalcheck.backends import registry
from causalcheck.backends.declare import as_kernel
from causalcheck.backends.function import FunctionKernel
from causalcheck.backends.kernels import sdpa

Rows = Iterator[list[str]]

# A difference of milliseconds between two processes shows only in the median of many pairs.
IDLE_PAIRS = 41


@causalcheck.attention(framework="torch", dtypes=["bfloat16"], grad=True)
def plain_sdpa(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return scaled_dot_product_attention(q, k, v, is_causal=True)


def plain() -> Rows:
    return _against_flash_attention("declared plainly", as_kernel(plain_sdpa))


def features() -> Rows:
    kernel = as_kernel(sdpa.default)
    narrowed = replace(kernel, declaration=replace(kernel.declaration, dtypes=["bfloat16"]))
    return _against_flash_attention("with every feature", narrowed)


def gate() -> Rows:
    imports = min(_wall("-c", "import numpy, torch, jax") for _ in range(3))
    with TemporaryDirectory() as cache:
        for state, limit in (("cold", "10×"), ("with JAX's compilation cache", "")):
            run = _wall("-m", "pytest", "--backend", "numpy,torch,jax", cache=cache)
            work = f"`pytest --backend numpy,torch,jax`, {state}"
            yield _ratio(work, run, "importing the three", imports, limit)


def share() -> Rows:
    for library in ("numpy", "torch", "jax"):
        kernel = registry.load(library)
        with cpu_time() as spent:
            causalcheck.check(kernel)
        yield _harness(f"`standard` on `{library}`", spent)


def quick() -> Rows:
    for library, limit in (("numpy", "2 s"), ("torch", "2×"), ("jax", "2×")):
        command = ("-m", "causalcheck", "run", "--backend", library, "--profile", "quick")
        pairs = [(_wall(*command), _wall("-c", f"import {library}")) for _ in range(3)]
        run, imports = map(median, zip(*pairs, strict=True))
        yield _ratio(f"`quick` on `{library}`, cold", run, "importing it", imports, limit)


def idle() -> Rows:
    with TemporaryDirectory() as project:
        test = Path(project, "test_sum.py")
        test.write_text("def test_sum():\n    assert 1 + 1 == 2\n")
        command = ("-m", "pytest", str(test))
        pairs = [(_wall(*command), _wall(*command, "-p", "no:causalcheck")) for _ in range(IDLE_PAIRS)]
    on, off = map(median, zip(*pairs, strict=True))
    extra = f"{median(first - second for first, second in pairs) * 1000:+.0f} ms"
    yield [
        "A pytest run that does not use it",
        f"{on:.3f} s",
        "the plugin disabled",
        f"{off:.3f} s",
        extra,
        "+20 ms",
    ]


PARTS: dict[str, Callable[[], Rows]] = {
    part.__name__: part for part in (plain, features, share, gate, quick, idle)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=list(PARTS), help="measure just these parts"
    )
    # pip does this on installing, and an editable install would otherwise compile them in every process.
    for folder in ("backends", "conformance", "reports", "specs"):
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1)
    rows = chain.from_iterable(PARTS[name]() for name in parser.parse_args().only)
    print_table(["Work", "Time", "Against", "Its time", "Ratio", "Limit"], rows)


def _against_flash_attention(how: str, kernel: FunctionKernel) -> Rows:
    # torch loads much on its first call, and neither side should pay for that.
    next(peers.flash_attention(kernel))
    with cpu_time() as ours:
        report = causalcheck.check(kernel)
    if not report.passed:
        sys.exit(str(report))
    with cpu_time() as theirs:
        list(peers.flash_attention(kernel))
    work = f"`standard` on SDPA, bfloat16 with gradients, {how}"
    yield _ratio(work, ours.total, "FlashAttention's rule", theirs.total, "0.5×", "CPU s")
    yield _harness("that", ours)


def _harness(work: str, spent: Spent) -> list[str]:
    return _ratio(
        f"The harness in {work}", spent.in_harness, "inside the subject", spent.in_subject, "1×", "CPU s"
    )


def _wall(*arguments: str, cache: str | None = None) -> float:
    """Seconds that Python takes with these arguments, in an empty folder and by default with no cache."""
    with TemporaryDirectory() as folder, TemporaryDirectory() as empty:
        variables = {**os.environ, "XDG_CACHE_HOME": cache or empty}
        variables.pop("JAX_COMPILATION_CACHE_DIR", None)
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=variables, capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"python {' '.join(arguments)} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return seconds


def _ratio(work: str, ours: float, against: str, theirs: float, limit: str, unit: str = "s") -> list[str]:
    return [work, f"{ours:.2f} {unit}", against, f"{theirs:.2f} {unit}", f"{ours / theirs:.2f}×", limit]


if __name__ == "__main__":
    main()
