"""Joins the runs of a CI matrix into one."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from causalcheck.reports.matrix import SEVERITY, records
from causalcheck.specs.result import Column, Exhibit, Finding, Observation, Result, Run

T = TypeVar("T", bound=Hashable)

_SEPARATOR = " · "
"""Stands between a subject's name and each word that tells its column from another of that name."""


def merge(runs: Sequence[Run]) -> Run:
    """One run with every result of `runs`.

    Shards of a subject share a column. One name on two machines, devices, library versions, profiles or
    seeds gets two, each named for what differs. Where shards overlap, the worse outcome stands.
    """
    shards = [[record.column for record in records(run)] for run in runs]
    namesakes: dict[str, list[Column]] = {}
    for shard in shards:
        for column in shard:
            namesakes.setdefault(_own_name(column), []).append(column)
    shared = {
        name: set.intersection(*(set(_traits(column)) for column in group))
        for name, group in namesakes.items()
    }

    columns: dict[str, list[Column]] = {}
    results: dict[tuple[str, str], list[Result]] = {}
    observations: dict[tuple[str, str], list[Observation]] = {}
    for run, shard in zip(runs, shards, strict=True):
        names = {column.name: _distinct_name(column, shared[_own_name(column)]) for column in shard}
        for column in shard:
            columns.setdefault(names[column.name], []).append(column)
        for result in run.results:
            name = names[result.subject]
            results.setdefault((name, result.clause), []).append(replace(result, subject=name))
        for seen in run.observations:
            name = names[seen.subject]
            observations.setdefault((name, seen.clause), []).append(replace(seen, subject=name))

    return Run(
        version=", ".join(_unique(version for run in runs for version in run.version.split(", "))),
        started=min((run.started for run in runs), default=""),
        partial=any(run.partial for run in runs),
        subjects=tuple(_join_columns(name, group) for name, group in columns.items()),
        clauses=tuple({(each.kind, each.name): each for run in runs for each in run.clauses}.values()),
        results=tuple(map(_join_results, results.values())),
        observations=tuple(map(_worst_observation, observations.values())),
    )


def _traits(column: Column) -> list[str]:
    """All that must be equal for two columns to be shards of one."""
    versions = [f"{library} {version}" for library, version in sorted(column.about.versions.items())]
    traits = [
        *versions,
        column.about.device,
        *column.machine.split(", "),
        column.profile,
        f"seed {column.seed}",
    ]
    return [trait for trait in traits if trait]


def _own_name(column: Column) -> str:
    """The name without the traits that an earlier merge added, so that merges can be merged."""
    name = column.name
    for trait in reversed(_traits(column)):
        name = name.removesuffix(_SEPARATOR + trait)
    return name


def _distinct_name(column: Column, shared: set[str]) -> str:
    return _SEPARATOR.join([_own_name(column), *(trait for trait in _traits(column) if trait not in shared)])


def _join_columns(name: str, group: list[Column]) -> Column:
    loaded = next((column for column in group if column.kind), group[0])
    notes = _unique(note for column in group for note in column.about.notes)
    exhibit = Exhibit(
        golden=next((column.exhibit.golden for column in group if column.exhibit.golden), None),
        samples=tuple({each.setting: each for column in group for each in column.exhibit.samples}.values()),
    )
    return replace(loaded, name=name, about=replace(loaded.about, notes=notes), exhibit=exhibit)


def _join_results(group: list[Result]) -> Result:
    if all(result == group[0] for result in group[1:]):
        return group[0]
    group = sorted(group, key=lambda result: SEVERITY.index(result.outcome))
    # Why one shard skipped a clause says nothing once another has run it.
    ran = [result for result in group if result.outcome != "unsupported"] or group
    findings: dict[tuple[str, str], Finding] = {}
    for result in ran:
        for finding in result.findings:
            findings.setdefault((finding.seen, finding.setting), finding)
    return replace(
        ran[0],
        cases=_unique(label for result in ran for label in result.cases),
        coverage="; ".join(_unique(result.coverage for result in ran if result.coverage)),
        failures={label: sign for result in reversed(ran) for label, sign in result.failures.items()},
        findings=tuple(findings.values()),
        message="\n".join(_unique(result.message for result in ran if result.message)),
        seconds=sum(result.seconds for result in ran),
    )


def _worst_observation(group: list[Observation]) -> Observation:
    return min(group, key=lambda seen: (False, True, None).index(seen.reading.holds))


def _unique(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
