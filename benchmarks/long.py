"""Plants one wrong cell in a long run of torch's SDPA, and measures what `long` spends to name it."""

import argparse
import sys
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention as sdpa

import causalcheck
from benchmarks.clock import cpu_time, peak_gigabytes
from benchmarks.table import print_table
from causalcheck.specs.dtypes import DTYPES

MOST_CALLS = 6
MOST_GIGABYTES = 2


def leaking(query: int, key: int) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """Causal SDPA in which one query also sees one future key."""

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        output = sdpa(q, k, v, is_causal=True)
        if key < k.shape[2]:
            seen, row = [*range(query + 1), key], slice(query, query + 1)
            output[:, :, row] = sdpa(q[:, :, row], k[:, :, seen], v[:, :, seen])
        return output

    return attend


def main() -> int:
    """Returns 0 if the cell is named within the limits on time and memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=131_072)
    parser.add_argument("--dtype", choices=DTYPES, default="bfloat16")
    options = parser.parse_args()
    query, key = options.tokens * 7 // 9, options.tokens * 8 // 9
    attend = leaking(query, key)

    q, k, v = torch.randn(3, 1, 1, options.tokens, 64, dtype=getattr(torch, options.dtype))
    with cpu_time() as plain:
        attend(q, k, v)
    declare = causalcheck.attention(framework="torch", dtypes=[options.dtype], max_len=options.tokens)
    with cpu_time() as spent:
        report = causalcheck.check(declare(attend), profile="long")

    findings = [finding for result in report.results for finding in result.findings]
    named = next((finding.seen for finding in findings if (finding.query, finding.key) == (query, key)), None)
    calls = spent.total / plain.total
    peak = peak_gigabytes()
    print_table(
        [f"{options.tokens:,} tokens, {options.dtype}", "Measured", "Limit"],
        [
            [f"Planted: query {query} sees key {key}", named or "not named", ""],
            ["One plain call", f"{plain.total:.1f} CPU s", ""],
            [
                "`long`, with the diagnosis",
                f"{spent.total:.1f} CPU s, or {calls:.1f} calls",
                f"{MOST_CALLS} calls",
            ],
            ["Peak memory of the process", f"{peak:.2f} GB", f"{MOST_GIGABYTES} GB"],
        ],
    )
    return 0 if named and calls <= MOST_CALLS and peak < MOST_GIGABYTES else 1


if __name__ == "__main__":
    sys.exit(main())
