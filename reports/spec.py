"""The spec as Markdown, for `causalcheck spec` and the manual."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from causalcheck.specs.kernels import golden
from causalcheck.specs.result import Statement

_LEVELS = {
    "required": ("Required of a {kind}", "A violation of any of these fails the gate."),
    "observed": (
        "Observed of a {kind}",
        "Sound implementations differ here. These are measured and compared, "
        "and fail the gate only on `--require NAME`.",
    ),
}


def markdown(statements: Iterable[Statement]) -> str:
    """A table of clauses for each kind and level, then the golden example. Headings start at `##`."""
    groups: dict[tuple[str, str], list[Statement]] = {}
    for statement in statements:
        groups.setdefault((statement.kind, statement.level), []).append(statement)
    blocks = []
    for (kind, level), group in groups.items():
        heading, lead = _LEVELS[level]
        rows = [(f"`{statement.name}`", statement.sentence) for statement in group]
        blocks += [f"## {heading.format(kind=kind)}", lead, _table(("Clause", "Statement"), rows)]
    return "\n\n".join([*blocks, *_golden()]) + "\n"


def _golden() -> list[str]:
    right, wrong = golden.weights(-np.inf), golden.weights(0.0)
    beside = [right[golden.TOKENS.index(token)] for token in golden.PRINTED]
    article = np.array(list(golden.PRINTED.values()))
    gap = np.abs(article - beside).max()
    exact = zip(golden.TOKENS, _rows(golden.SCORES, 1), _rows(right, 6), _rows(wrong, 6), strict=True)
    printed = zip(golden.PRINTED, _rows(article, 2), _rows(beside, 2), strict=True)
    return [
        "## The golden example",
        f"The tokens `{' '.join(golden.TOKENS)}` and their scores come from Amit Shekhar's article "
        '"Causal Masking in Attention" (Outcome School). Each row is a query, and each number a key. '
        "A hidden score must become −∞. If it becomes 0, it still counts as e⁰ = 1 in the softmax, "
        "and the future gets weight.",
        _table(("Query", "Scores", "Weights, −∞ fill", "Weights, 0 fill (wrong)"), exact),
        f"The weights printed in the article are illustrative, and up to {gap:.3f} from the true softmax. "
        "The `golden` clause asks for the exact ones, so this difference is no fault.",
        _table(("Query", "Printed in the article", "Exact, to two places"), printed),
    ]


def _rows(grid: ArrayLike, places: int) -> list[str]:
    return [" ".join(f"{value:.{places}f}" if value else "0" for value in row) for row in np.asarray(grid)]


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
