"""`report.html`."""

from html import escape

from causalcheck.reports.text import summarise
from causalcheck.specs.result import Run


def to_html(run: Run) -> str:
    return (
        f'<!doctype html><meta charset="utf-8"><title>causalcheck</title><pre>{escape(summarise(run))}</pre>'
    )
