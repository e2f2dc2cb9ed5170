"""How far each kernel's output lies from the reference, and from the other kernels' outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalcheck.reports.matrix import Record
from causalcheck.specs.result import Sample

ALL_PAIRS = 24
"""Up to so many kernels, each is compared with each: enough for every built-in one."""

LANDMARKS = 6
"""With more, each is compared with so many of those nearest the reference, and the cost stays linear."""


@dataclass(frozen=True)
class Distances:
    """The largest absolute differences between outputs on one shared input."""

    setting: str
    peers: list[str]
    rows: list[tuple[str, float, list[float]]]
    """Each kernel's name, its distance from the reference, and its distance from each peer. Peers first."""


def distances(subjects: Sequence[Record]) -> list[Distances]:
    """A table for each setting, the most widely shared first. Kernels nearest the reference come first."""
    settings: dict[tuple[str, int], dict[str, Sample]] = {}
    for record in subjects:
        for sample in record.column.exhibit.samples:
            settings.setdefault((sample.setting, len(sample.values)), {})[record.name] = sample
    tables = [_table(setting, samples) for (setting, _), samples in settings.items()]
    return sorted(tables, key=lambda table: -len(table.rows))


def _table(setting: str, samples: dict[str, Sample]) -> Distances:
    gaps = {name: float(_or_infinity(np.array(sample.distance))) for name, sample in samples.items()}
    names = sorted(gaps, key=gaps.__getitem__)
    peers = [] if len(names) == 1 else names if len(names) <= ALL_PAIRS else names[:LANDMARKS]
    outputs = np.array([samples[name].values for name in names], dtype=np.float64)
    with np.errstate(all="ignore"):
        between = [np.abs(outputs[: len(peers)] - output).max(axis=1, initial=0) for output in outputs]
    rows = [(name, gaps[name], _or_infinity(row).tolist()) for name, row in zip(names, between, strict=True)]
    return Distances(setting, peers, rows)


def _or_infinity(values: np.ndarray) -> np.ndarray:
    """An output that holds NaN is as far away as can be."""
    return np.where(np.isnan(values), np.inf, values)
