"""The data behind the panel that a cell opens, compressed for the page's script to unpack."""

import json
import math
import zlib
from base64 import b64encode
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from causalcheck.reports.matrix import Record
from causalcheck.reports.text import facts, one_line, printable
from causalcheck.specs.plurals import counted
from causalcheck.specs.result import Finding, Heatmap, Result, Statement

Cells = Mapping[str, tuple[Record, str]]
"""Each cell's subject and clause, by its link."""

LONGEST_TEXT = 4000
"""In characters: a traceback fits. Of a longer text the page keeps both ends, and results.json all."""

MOST_SIGNATURES = 5
"""So many sorts of failure show whether a clause fails in one way or in many."""

MOST_UNPACKED = 32_000_000
"""In bytes. Attachments that compress very well must still unpack at once in a phone's browser."""

_BASE64_GROWTH = 4 / 3


def pack_cells(cells: Cells, statements: Sequence[Statement]) -> str:
    """All the words of every panel: JSON, deflated, in base64."""
    sentences = {(statement.kind, statement.name): statement.sentence for statement in statements}
    packed = {}
    for link, (record, clause) in cells.items():
        result, reading = record.results.get(clause), record.readings.get(clause)
        packed[link] = {
            "subject": one_line(record.name),
            "clause": one_line(clause),
            "sentence": _clipped(sentences.get((record.column.kind or "kernel", clause), "")),
            "notes": [_clipped(note) for note in record.column.about.notes],
            "result": result and _result(result),
            "reading": reading
            and {
                "value": _clipped(reading.value),
                "detail": _clipped(reading.detail),
                "holds": reading.holds,
            },
        }
    return b64encode(zlib.compress(_json(packed).encode())).decode()


def pack_attachments(cells: Cells, budget: int) -> str:
    """As many heatmaps and case lists as fit in about `budget` bytes: JSON lines, deflated, in base64.

    The last line gives the line number of each attachment that is there.
    """
    row_text = cache(_row_text)  # Rows repeat within a mask, and from one subject to the next.
    deflate = zlib.compressobj()
    packed = bytearray()
    unpacked = 0
    lines: dict[Hashable, int] = {}
    index = {}
    for name, content in _attachments(cells):
        if len(packed) * _BASE64_GROWTH > budget or unpacked > MOST_UNPACKED:
            break
        known = len(lines)
        index[name] = lines.setdefault(content, known)
        if len(lines) > known:
            items = [
                {**_axes(item), "values": [row_text(row) for row in item.values]}
                if isinstance(item, Heatmap)
                else [one_line(text) for text in item]
                for item in content
            ]
            line = f"{_json(items)}\n".encode()
            unpacked += len(line)
            packed += deflate.compress(line)
    packed += deflate.compress(_json(index).encode()) + deflate.flush()
    return b64encode(packed).decode()


def _attachments(cells: Cells) -> Iterator[tuple[str, Sequence[Heatmap | tuple[str, ...]]]]:
    """Every subject's first picture comes before any subject's second, and all before the case lists."""
    results = {
        link: record.results[clause] for link, (record, clause) in cells.items() if clause in record.results
    }
    drawn: dict[tuple[str, int], int] = {}
    pictures = []
    for link, result in results.items():
        for number, finding in enumerate(result.findings):
            if finding.heatmaps:
                turn = drawn[result.subject, number] = drawn.get((result.subject, number), 0) + 1
                pictures.append(((number, turn), f"{link} {number}", finding.heatmaps))
    for _, name, heatmaps in sorted(pictures, key=lambda picture: picture[0]):
        yield name, heatmaps
    for link, result in sorted(results.items(), key=lambda item: not item[1].failures):
        failures = result.failures
        yield (
            link,
            tuple((label, failures[label]) if label in failures else (label,) for label in result.cases),
        )


def _result(result: Result) -> dict[str, Any]:
    signatures: dict[str, list[str]] = {}
    for label, signature in result.failures.items():
        signatures.setdefault(signature, []).append(label)
    commonest = sorted(signatures.items(), key=lambda item: -len(item[1]))[:MOST_SIGNATURES]
    return {
        "outcome": result.outcome,
        "message": _clipped(result.message),
        "coverage": _clipped(result.coverage),
        "cases": len(result.cases),
        "failed": len(result.failures),
        "seconds": f"{result.seconds:.2f}",
        "signatures": [
            [_clipped(signature), counted(len(labels), "case"), _clipped(labels[0])]
            for signature, labels in commonest
        ],
        "otherSignatures": len(signatures) - len(commonest),
        "findings": [_finding(finding) for finding in result.findings],
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "seen": _clipped(finding.seen),
        "facts": [[label, _clipped(text)] for label, text in facts(finding)],
        "query": finding.query,
        "key": finding.key,
        "drawn": bool(finding.heatmaps),
    }


def _axes(heatmap: Heatmap) -> dict[str, Any]:
    return {
        name: one_line(value) if isinstance(value, str) else value for name, value in vars(heatmap).items()
    }


def _row_text(row: tuple[float | None, ...]) -> str:
    """Three digits: as many as a cell or its tooltip shows."""
    return " ".join([f"{value:.3g}" if value is not None and math.isfinite(value) else "?" for value in row])


def _clipped(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        half = LONGEST_TEXT // 2
        text = f"{text[:half]}\n[… the rest is in results.json …]\n{text[-half:]}"
    return printable(text)


def _json(value: object) -> str:
    # A NumPy integer may stand for a position.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=lambda scalar: scalar.item())
