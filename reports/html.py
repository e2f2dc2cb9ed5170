"""`report.html`: one file that loads nothing.

All but the panel that a cell opens is plain HTML, so it can be read where a CI server forbids scripts.
"""

import math
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from causalcheck.reports import text
from causalcheck.reports.distances import distances
from causalcheck.reports.example import lesson, measured
from causalcheck.reports.matrix import behaviours, matrices, tally
from causalcheck.reports.panel import pack_attachments, pack_cells
from causalcheck.specs.result import Run

PAGE_BUDGET = 4_500_000
"""In bytes. Heatmaps and case lists fill the page up to this, so that 200 subjects stay under 5 MB."""

LEAST_ATTACHMENTS = 500_000
"""In bytes: what heatmaps and case lists get even where the rest of the page has used up the budget."""

SIDE_BY_SIDE = 6
"""So many subjects fit a laptop's screen as columns. With more, the matrix is turned and they are rows."""

_PAGE = Path(__file__).parent / "page"


def to_html(run: Run) -> str:
    """The whole page, with its styles, scripts and data inside."""
    grids = matrices(run)
    subjects = [record for matrix in grids for record in matrix.records]
    cells = {
        anchor(record.name, clause): (record, clause)
        for record in subjects
        for clause in record.results | record.readings
    }
    body = (
        _environment()
        .get_template("report.html")
        .render(
            run=run,
            matrices=grids,
            subjects=subjects,
            lesson=lesson(),
            measured=measured(subjects),
            distances=distances(subjects),
            cells=pack_cells(cells, run.clauses),
        )
    )
    attachments = pack_attachments(cells, max(PAGE_BUDGET - len(body.encode()), LEAST_ATTACHMENTS))
    return body.replace("<!-- attachments -->", attachments)


def anchor(subject: str, clause: str) -> str:
    """The link to a cell, which stays the same from run to run: `#torch/golden`."""
    return "#" + quote(f"{subject}/{clause}", safe=":/+=@", errors="surrogatepass")


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Each template is compiled for one use, so folding constants only costs time.
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    environment.globals.update(
        anchor=anchor,
        asset=lambda name: Markup((_PAGE / name).read_text(encoding="utf-8")),
        behaviours=behaviours,
        side_by_side=SIDE_BY_SIDE,
        tally=tally,
        text=text,
    )
    environment.filters.update(name=text.one_line, number=_number, scientific=_scientific, shade=_shade)
    return environment


def _number(value: float | None, places: int) -> str:
    """Only an exact 0 is written as 0, so a faint leak never reads as none."""
    if value is None:
        return "?"
    if value == 0 or abs(value) >= 10**-places / 2:
        return f"{value:.{places}f}".replace("-", "−") if value else "0"
    return _scientific(value, places=0)


def _scientific(value: float, places: int = 1) -> str:
    if not math.isfinite(value):
        return "not finite"
    if 0.1 <= value < 10:
        return f"{value:.2f}"
    digits, exponent = f"{value:.{places}e}".split("e")
    return f"{digits}e{int(exponent)}".replace("-", "−") if value else "0"


def _shade(distance: float) -> str:
    """From 0 at float32's rounding to 1 at a distance of 1, by orders of magnitude."""
    orders = 7
    return f"{min(max(1 + math.log10(distance) / orders, 0), 1) ** 2:.2f}" if distance > 0 else "0"
