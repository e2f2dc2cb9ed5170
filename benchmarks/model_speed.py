"""Times `assert_causal` on a checkpoint against a plain loop of one forward pass for each cut."""

import argparse
import sys

import torch
from transformers import AutoModelForCausalLM

import causalcheck
from benchmarks.clock import cpu_time, peak_gigabytes
from benchmarks.table import print_table

MOST_LOOPS = 2


def plain_loop(model: torch.nn.Module, tokens: torch.Tensor, others: torch.Tensor) -> None:
    """The test that one would write by hand: eval mode only, with no cache and no padding."""
    with torch.no_grad():
        logits = model(tokens).logits
        for cut in range(1, tokens.shape[1]):
            changed = model(torch.cat([tokens[:, :cut], others[:, cut:]], dim=1)).logits
            assert torch.equal(changed[:, :cut], logits[:, :cut]), f"The model leaks at cut {cut}."


def main() -> int:
    """Returns 0 if the check costs at most `MOST_LOOPS` plain loops."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=128)
    options = parser.parse_args()
    model = AutoModelForCausalLM.from_pretrained(options.checkpoint).eval()
    seeded = torch.Generator().manual_seed(0)
    tokens, others = torch.randint(model.config.vocab_size, (2, 1, options.tokens), generator=seeded)

    with cpu_time() as plain:
        plain_loop(model, tokens, others)
    plain_peak = f"{peak_gigabytes():.2f}"
    with cpu_time() as ours:
        causalcheck.assert_causal(model, tokens)

    loops, peak = ours.total / plain.total, f"{peak_gigabytes():.2f}"
    print_table(
        [f"{options.checkpoint}, {options.tokens:,} tokens", "CPU s", "Ratio", "Peak GB"],
        [
            ["A plain loop, in eval mode", f"{plain.total:.1f}", "1", plain_peak],
            ["`assert_causal`, all clauses and modes", f"{ours.total:.1f}", f"{loops:.2f}", peak],
            [
                "of which outside the model's calls",
                f"{ours.in_harness:.1f}",
                f"{ours.in_harness / plain.total:.2f}",
                "",
            ],
        ],
    )
    return 0 if loops <= MOST_LOOPS else 1


if __name__ == "__main__":
    sys.exit(main())
