import json
import math
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from causalcheck.reports.files import (
    FILES,
    RESULTS_LIMIT,
    read_limited,
    read_results,
    write_atomically,
    write_reports,
)
from causalcheck.specs.errors import UsageError
from causalcheck.specs.result import Exhibit, Heatmap, Sample
from tests.reports.runs import SCHEMA_1, awkward, failure, mixed, result, run_of


def test_a_results_file_of_schema_1_still_opens():
    """schema-1.json stands for the files that users have kept. Never rewrite it."""
    run = read_results(SCHEMA_1)
    leak = next(result for result in run.results if result.outcome == "fail").findings[0]
    assert (run.verdict, len(run.subjects), len(run.results), len(run.observations)) == ("violated", 5, 15, 6)
    assert (leak.query, leak.key, leak.heatmaps[1].values[2]) == (1023, 1024, (0.5, None, 0.25))


@pytest.mark.parametrize("make", [mixed, awkward, run_of])
def test_a_run_comes_back_as_it_was_written(make, tmp_path):
    write_reports(make(), tmp_path)
    assert read_results(tmp_path / "results.json") == make()


def test_results_have_a_schema_number_and_a_results_list_at_the_top(tmp_path):
    write_reports(run_of(failure()), tmp_path)
    document = json.loads((tmp_path / "results.json").read_bytes())
    assert (document["schema"], document["verdict"]) == (1, "violated")
    assert (
        document["results"][0].items() >= {"subject": "torch", "clause": "golden", "outcome": "fail"}.items()
    )


def test_numbers_that_are_not_finite_survive_in_strict_json(tmp_path):
    sample = Sample(setting="float16", values=(math.nan, -math.inf, 1.0), distance=math.inf)
    heatmap = Heatmap(title="Observed", values=((math.nan, math.inf),))
    exhibit = Exhibit(golden=((math.nan, math.inf, None, 0.0),) * 4, samples=(sample,))
    write_reports(run_of(failure(heatmaps=(heatmap,)), exhibit=exhibit), tmp_path)
    json.loads((tmp_path / "results.json").read_bytes(), parse_constant=pytest.fail)
    assert repr(read_results(tmp_path / "results.json").subjects[0].exhibit) == repr(exhibit)


def test_a_numpy_scalar_in_a_finding_loses_no_result(tmp_path):
    write_reports(run_of(failure(query=np.int64(3))), tmp_path)
    assert read_results(tmp_path / "results.json").results[0].findings[0].query == 3


def edited(**changes):
    return json.dumps(json.loads(SCHEMA_1.read_bytes()) | changes).encode()


BAD_FILES = {
    "truncated": (SCHEMA_1.read_bytes()[:40], "cut short"),
    "empty": (b"", "cut short"),
    "html": (b"<!doctype html>", "not JSON"),
    "nested": (b"[" * 100_000, "not JSON"),
    "binary": (b"\x80\x04\x95", "not UTF-8"),
    "list": (b"[1, 2]", "not a causalcheck results file"),
    "foreign": (b'{"results": []}', "not a causalcheck results file"),
    "lookalike": (b'{"schema": 1, "results": [{"name": "x"}]}', "not a causalcheck results file"),
    "boolean schema": (edited(schema=True), "not a causalcheck results file"),
    "newer": (b'{"schema": 2, "cells": {}}', "schema 2.*Upgrade causalcheck"),
    "outcome": (edited(results=[{"subject": "a", "clause": "b", "outcome": "ok"}]), r"results\[0\]\.outcome"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_results_file_gets_one_line_that_names_it(name, tmp_path):
    content, reason = BAD_FILES[name]
    (path := tmp_path / "shard.json").write_bytes(content)
    with pytest.raises(UsageError, match=reason) as error:
        read_results(path)
    assert str(path) in str(error.value)
    assert "\n" not in str(error.value)


def test_an_oversized_results_file_is_refused_with_the_limit(tmp_path):
    (path := tmp_path / "huge.json").touch()
    os.truncate(path, RESULTS_LIMIT + 1)
    with pytest.raises(UsageError, match="the limit is 256 MiB"):
        read_results(path)


def test_a_file_at_the_limit_is_read_and_one_past_it_is_not(tmp_path):
    (path := tmp_path / "baseline").write_bytes(b"x" * 1024)
    assert len(read_limited(path, 1024, "baseline")) == 1024
    with pytest.raises(UsageError, match=r"The baseline .* is too large"):
        read_limited(path, 1023, "baseline")


@pytest.mark.parametrize("name", ["missing.json", "."])
def test_a_path_that_is_no_file_gets_a_clear_error(name, tmp_path):
    with pytest.raises(UsageError, match="Cannot read the results file"):
        read_results(tmp_path / name)


def test_a_file_saved_on_windows_or_with_a_later_field_opens(tmp_path):
    (path := tmp_path / "results.json").write_bytes(b"\xef\xbb\xbf" + edited(later=1) + b"\r\n")
    assert read_results(path) == mixed()


def test_only_the_three_files_are_touched(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    write_reports(mixed(), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {*FILES, "mine.txt"}
    assert (tmp_path / "report.html").stat().st_mode == (tmp_path / "mine.txt").stat().st_mode


def test_a_reader_keeps_the_whole_old_file_while_it_is_replaced(tmp_path):
    write_atomically(path := tmp_path / "new" / "file", "old")
    with path.open() as reader:
        write_atomically(path, "new")
        assert (reader.read(), path.read_text()) == ("old", "new")


def test_a_write_that_fails_leaves_no_draft_and_no_earlier_report(tmp_path):
    write_reports(run_of(result()), tmp_path)
    (tmp_path / "junit.xml").unlink()
    (tmp_path / "junit.xml").mkdir()
    with pytest.raises(UsageError, match=r"Cannot write .*junit\.xml"):
        write_reports(run_of(failure()), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"results.json", "junit.xml"}
    assert read_results(tmp_path / "results.json").verdict == "violated"


def test_a_failure_whose_subject_is_not_listed_is_in_every_file(tmp_path):
    write_reports(replace(run_of(failure("unlisted")), subjects=()), tmp_path)
    for name in FILES:
        assert "query 0 sees key 1" in (tmp_path / name).read_text(encoding="utf-8")


def test_writing_the_files_imports_nothing_slow(tmp_path):
    """Every run waits for this, and ml_dtypes alone takes longer to import than the page takes to build."""
    script = (
        "import sys, pathlib; from causalcheck.reports.files import read_results, write_reports;"
        "results, out = map(pathlib.Path, sys.argv[1:]);"
        "write_reports(read_results(results), out); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, SCHEMA_1, tmp_path], text=True).split()
    assert {"ml_dtypes", "hypothesis", "torch", "jax"}.intersection(modules) == set()
