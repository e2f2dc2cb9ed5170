import re
from pathlib import Path

import causalcheck
from benchmarks import matrix
from causalcheck.backends import registry


def rows(name, folder, capsys):
    causalcheck.check(name, profile="quick").write(folder)
    matrix.main([str(folder / "results.json")])
    lines = capsys.readouterr().out.splitlines()
    return [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines if f"`{name}`" in line]


def test_the_tables_give_outcomes_observations_and_distances(tmp_path, capsys):
    outcomes, observations, distances = rows("numpy", tmp_path, capsys)
    assert outcomes[1:] == ["9", "", "`gradients`"]
    assert observations == ["−∞ selected", "zeros", "spreads from V", "bottom-right"]
    float32, bfloat16, float16, float64 = map(float, distances)
    assert float64 < float32 < float16 < bfloat16


def test_a_failure_is_named_with_its_count_of_cases(tmp_path, capsys):
    outcomes, _, _ = rows("faulty:finite-fill", tmp_path, capsys)
    assert re.match(r"`mask-fill`: \*\*fail\*\* in \d+ of \d+ cases", outcomes[2])


def test_the_page_names_every_built_in_backend():
    page = (Path(__file__).parents[2] / "docs" / "backends.md").read_text(encoding="utf-8")
    assert [entry.name for entry in registry.BUILT_IN if f"| `{entry.name}` |" not in page] == []
