"""The sentences in which kernel findings name a place."""

from typing import NamedTuple

import numpy as np

from causalcheck.specs.dtypes import Array
from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.visibility import Visibility
from causalcheck.specs.result import Finding

NO_WRONG_KEY = "No key is wrongly seen or missed, so the fault is in precision or arithmetic"


class Row(NamedTuple):
    """One query of one head. It indexes `[batch, heads, query]` arrays."""

    batch: int
    head: int
    query: int

    def name(self, case: Case, noun: str = "query") -> str:
        """`query 3`, with its batch row and head where the case has several."""
        places = [f"batch row {self.batch}"] * (case.batch > 1) + [f"head {self.head}"] * (case.heads > 1)
        return f"{noun} {self.query}" + (f" ({', '.join(places)})" if places else "")

    def finding(self, kind: str, seen: str, *, key: int | None = None, extent: str = "") -> Finding:
        return Finding(
            seen=seen, kind=kind, extent=extent, query=self.query, key=key, batch=self.batch, head=self.head
        )


def first_row(flags: Array) -> Row | None:
    """The earliest flagged query of a `[batch, heads, query]` array."""
    if not flags.any():
        return None
    by_query = np.moveaxis(flags, 2, 0)
    query, batch, head = map(int, np.unravel_index(by_query.argmax(), by_query.shape))
    return Row(batch, head, query)


def hidden_key(mask: Visibility, row: Row, key: int) -> str:
    """`key 4, which is in its future`."""
    return f"key {key}, which {mask.why_hidden(row.batch, row.query, key)}"


def share_of_rows(flags: Array) -> str:
    """`1 of 4,097 rows is wrong`."""
    wrong = int(flags.sum())
    if flags.size == 1:
        return "the only row"
    return f"{wrong:,} of {flags.size:,} rows {'is' if wrong == 1 else 'are'} wrong"


def not_finite(case: Case, row: Row, inputs: str) -> Finding:
    return row.finding("nan", f"{row.name(case)} returns NaN or infinity on finite inputs ({inputs})")
