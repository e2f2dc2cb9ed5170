"""Small runs for the reports to be made from."""

from dataclasses import replace
from pathlib import Path

from causalcheck.reports.files import read_results
from causalcheck.specs.result import (
    About,
    Column,
    Exhibit,
    Finding,
    Heatmap,
    Observation,
    Reading,
    Result,
    Run,
    Sample,
    Statement,
)

SCHEMA_1 = Path(__file__).parent / "schema-1.json"

_MARKUP = "<img src=x onerror=alert(1)></script><!-- [bold]&amp; \"'{{7*7}} ]]> :smile: 注意 é "
AWKWARD = _MARKUP + "\x1b[2J\x00\r\u202e\udc80"
AWKWARD_SHOWN = _MARKUP + r"\x1b[2J\x00\r\u202e\udc80"


def mixed():
    """Three kernels, a model and a subject that would not load, with every outcome among them."""
    return read_results(SCHEMA_1)


def result(subject="torch", clause="golden", outcome="pass", **fields):
    return Result(subject=subject, clause=clause, outcome=outcome, **fields)


def failure(subject="torch", clause="golden", seen="query 0 sees key 1", **fields):
    finding = Finding(seen=seen, kind="leak", **fields)
    return result(subject, clause, "fail", cases=("4×4",), failures={"4×4": "leak"}, findings=(finding,))


def run_of(*results, partial=False, **column):
    """A run of these results, whose subjects are kernels with the given fields."""
    names = dict.fromkeys(result.subject for result in results)
    subjects = tuple(Column(name=name, **{"kind": "kernel", **column}) for name in names)
    return Run(
        version="0.1.0",
        started="2027-01-01T00:00:00+00:00",
        partial=partial,
        subjects=subjects,
        results=results,
    )


def awkward():
    """A run with `AWKWARD` in every place that takes text."""
    text = AWKWARD
    heatmap = Heatmap(title=text, values=((1.0, None),), rows=text, columns=text)
    finding = Finding(
        seen=text,
        kind=text,
        module=text,
        likely=text,
        setting=text,
        passes=text,
        replay=text,
        heatmaps=(heatmap,),
    )
    failed = result(
        text, text, "fail", cases=(text,), coverage=text, failures={text: text}, findings=(finding,)
    )
    run = run_of(
        failed,
        result(text, "golden", "error", message=text),
        about=About(summary=text, versions={text: text}, device=text, notes=(text,)),
        exhibit=Exhibit(
            golden=((0.25,) * 4,) * 4, samples=(Sample(setting=text, values=(1.0,), distance=0.0),)
        ),
        machine=text,
    )
    return replace(
        run,
        version=text,
        started=text,
        clauses=(Statement(name=text, kind="kernel", level="required", sentence=text),),
        observations=(
            Observation(subject=text, clause=text, reading=Reading(value=text, detail=text, holds=True)),
        ),
    )
