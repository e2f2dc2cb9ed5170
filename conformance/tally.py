"""From the engine's events to a `Result`."""

from collections.abc import Iterable
from dataclasses import replace

from causalcheck.messages import Event, Failed, Found, Judged, Raised, Started, Unsupported
from causalcheck.specs.result import Finding, Reading, Result

MEASUREMENT = "the measurement"
"""The label of the one case of an observed clause."""


def tally(subject: str, clause: str, events: Iterable[Event]) -> Result:
    """A failure in any case wins over an error in another, which the message then tells of."""
    result = Result(subject=subject, clause=clause, outcome="pass")
    labels: list[str] = []
    failures: dict[str, str] = {}
    errors: dict[str, str] = {}
    judged = False
    for event in events:
        match event:
            case Unsupported(why):
                return replace(result, outcome="unsupported", message=why)
            case Started(label):
                labels.append(label)
            case Failed(signature):
                failures[labels[-1]] = signature
            case Found(findings):
                result = replace(result, findings=findings)
            case Judged(coverage):
                judged = True
                result = replace(result, coverage=coverage)
            case Raised(why) if not judged:
                errors[labels[-1] if labels else ""] = why
    return replace(
        result,
        outcome="fail" if failures else "error" if errors or not judged else "pass",
        cases=tuple(label for label in labels if label in failures or label not in errors),
        failures=failures,
        message=_trouble(errors, len(labels), judged),
    )


def as_required(subject: str, clause: str, reading: Reading, seed: int) -> Result:
    """What a reading means under `--require`."""
    result = Result(subject=subject, clause=clause, outcome="pass", cases=(MEASUREMENT,))
    words = ": ".join(filter(None, [reading.value, reading.detail])).removesuffix(".")
    if reading.holds is None:
        return replace(result, outcome="unsupported", cases=(), message=words)
    if reading.holds:
        return replace(result, coverage=words)
    finding = Finding(
        seen=f"observed {words}",
        kind="observed",
        extent=reading.value,
        setting=f"{MEASUREMENT}, which this run requires",
        case={"seed": seed},
    )
    return replace(result, outcome="fail", failures={MEASUREMENT: finding.signature}, findings=(finding,))


def _trouble(errors: dict[str, str], started: int, judged: bool) -> str:
    """The first error with its case, and also the last if that one cut the clause short."""
    labels = list(errors)
    told = dict.fromkeys(labels[:1] if judged else labels[:1] + labels[-1:])
    lines = [f"{errors[label]}\nin case {label}" if label else errors[label] for label in told]
    if len(errors) > len(told):
        lines.append(f"{len(errors):,} of {started:,} cases reached no verdict")
    return "\n".join(lines)
