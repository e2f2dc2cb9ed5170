"""Which cuts are tried, and what the report says of them."""

import pytest
import torch
from torch import nn

import causalcheck
from causalcheck.backends.models.declare import as_model
from causalcheck.specs.models.suite import SUITE
from tests.specs.models.verdicts import finding, results
from tests.specs.models.zoo import WIDTH, ahead, at, floats


def test_a_pass_names_the_axis_its_length_and_the_cuts():
    coverage = results(lambda x: x.cumsum(1), floats())["future-independence"].coverage
    assert coverage.startswith("Time axis 1, length 16. Every cut, 1 to 15")


def test_a_long_example_costs_far_fewer_passes_than_it_has_steps():
    calls = []
    model = nn.Sequential(nn.ConstantPad1d((2, 0), 0), nn.Conv1d(2, 2, 3))
    model.register_forward_pre_hook(lambda *_: calls.append(1))
    report = causalcheck.assert_causal(model, floats(1, 2, 2048), time_axis=2)
    assert 0 < len(calls) < 2048 / 5
    assert "of 2,047 cuts: 1-4, " in report.results[0].coverage


@pytest.mark.parametrize(("position", "edges"), [(0, []), (63, []), (1023, []), (2046, []), (299, [300])])
def test_a_long_example_is_cut_at_its_ends_and_at_chunk_edges(position, edges):
    found = finding(lambda x: x.cumsum(1) + at(ahead(x), position), floats(1, 2048, 2), edges=edges)
    assert (found.query, found.key) == (position, position + 1)
    assert max(len(found.heatmaps[0].values), len(found.heatmaps[0].values[0])) <= 64


def test_a_leak_past_some_length_is_found_at_a_further_length():
    def sparse(x):
        return x.cumsum(1) + (x.shape[1] > 100) * ahead(x)

    assert causalcheck.assert_causal(sparse, floats()).passed
    assert "128 steps" in finding(sparse, floats(), lengths=[128]).setting


def test_fuzzing_adds_cases_that_a_seed_fixes():
    model = as_model(nn.GRU(WIDTH, WIDTH, batch_first=True), floats(), decode=lambda m, x, h: m(x, h))
    assert SUITE.fuzz(model, 20, 1) == SUITE.fuzz(model, 20, 1) != SUITE.fuzz(model, 20, 2)
    assert causalcheck.check(model, fuzz=10).passed


@pytest.mark.parametrize("size", [14, 100, 384])
def test_a_long_example_is_cut_at_an_edge_of_chunks_of_a_round_size(size):
    last = (torch.arange(2048) % size == size - 1)[:, None]
    assert finding(lambda x: x.cumsum(1) + last * ahead(x), floats(1, 2048, 2)).key % size == 0
