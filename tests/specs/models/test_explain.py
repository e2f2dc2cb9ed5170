"""What a failure says."""

import msgspec
import numpy as np
import pytest
import torch
from torch import nn

from causalcheck.backends.models.declare import as_model
from causalcheck.specs.models.case import Case
from causalcheck.specs.models.clauses import future_independence
from tests.specs.models.verdicts import finding
from tests.specs.models.zoo import (
    LEAKY,
    SOUND,
    WIDTH,
    Apply,
    Attention,
    Conv,
    OverTime,
    ahead,
    at,
    floats,
    stack,
)


def test_a_failure_says_how_far_the_module_sees_and_where():
    found = finding(stack(Conv(0, 3)), floats())
    assert (
        "the leak starts in 1.conv (Conv1d), which sees up to 3 steps ahead at positions 0-14" in found.seen
    )
    assert (found.query, found.key) == (0, 3)


def test_a_failure_draws_which_inputs_each_output_depends_on():
    heatmap, leaks = finding(Conv(1, 1), floats(1, 4, WIDTH)).heatmaps
    assert (heatmap.rows, heatmap.columns) == ("output", "input")
    assert (np.array(heatmap.values) > 0).tolist() == [[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 1]]
    assert leaks.shows == "wrong"
    assert leaks.values == ((0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1), (0, 0, 0, 0))


def test_a_declared_lookahead_is_not_drawn_as_a_leak():
    leaks = finding(Conv(1, 2), floats(1, 4, WIDTH), lookahead=1).heatmaps[1]
    assert leaks.values == ((0, 0, 1, 0), (0, 0, 0, 1), (0, 0, 0, 0), (0, 0, 0, 0))


def test_a_second_leak_changes_what_a_baseline_records():
    def signature(*leaks, seed=0):
        def model(x):
            return x.cumsum(1) + sum(at(ahead(x, steps), position) for position, steps in leaks)

        return finding(model, floats(), seed=seed).signature

    assert signature((3, 1)) == signature((3, 1), seed=1) == "leak from output 3, 1 step ahead, at 1 cut"
    assert len({signature((3, 1)), signature((3, 1), (9, 1)), signature((3, 2))}) == 3


def test_a_failure_names_its_mode_and_those_that_pass():
    found = finding(stack(OverTime(nn.BatchNorm1d(WIDTH))), floats())
    assert found.setting.startswith("train mode")
    assert found.passes == "in eval and grad mode"
    assert "over time" in found.likely


def test_a_failure_that_only_livelier_weights_show_says_so():
    found = finding(stack(LEAKY["a zero gate"][0]()), floats())
    assert "on a copy with livelier weights" in found.seen
    assert "with its own weights" in found.passes


def test_the_first_of_two_leaking_modules_is_blamed():
    assert finding(stack(Conv(1, 1), after=Conv(1, 1)), floats()).module == "1.conv"


def test_a_module_whose_look_ahead_is_undone_is_not_blamed():
    model = stack(SOUND["a centred convolution, shifted back"](), after=Conv(1, 1))
    assert finding(model, floats()).module == "2.conv"


def test_a_leak_between_modules_is_blamed_on_the_one_that_holds_them():
    block = Apply(lambda m, x: m.out(m.into(x).flip(1)), into=nn.Linear(WIDTH, 4), out=nn.Linear(4, WIDTH))
    assert finding(stack(block), floats()).module == "1"


def test_a_module_that_sees_batch_and_time_flattened_is_blamed():
    block = Apply(lambda m, x: m.norm(x.flatten(0, 1)).view_as(x), norm=nn.BatchNorm1d(WIDTH))
    assert finding(stack(block), floats()).module == "1.norm"


def test_a_leak_on_the_encoder_fast_path_is_located():
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 16, batch_first=True)
    model = stack(Apply(lambda m, x: m.layer(x, is_causal=True), layer=layer))
    assert finding(model, floats(), modes=["eval"]).module == "1.layer"


def test_the_stored_case_fails_again_on_a_model_built_anew():
    def build():
        torch.manual_seed(0)
        return stack(LEAKY["1e-6 under a large output"][0]())

    case = msgspec.convert(finding(build(), floats()).case, Case)
    assert case.cuts == (10,)
    assert future_independence.check(as_model(build(), floats()), case).query == 9


@pytest.mark.parametrize(("before", "after"), [(0, 20), (5, 0)], ids=["to a block", "by a prompt"])
def test_a_module_is_blamed_though_time_is_padded_inside_the_model(before, after):
    def padded(self, x):
        length = x.shape[1]
        return self.inner(nn.functional.pad(x, (0, 0, before, after and after - length)))[:, before:][
            :, :length
        ]

    assert finding(Apply(padded, inner=stack(Attention(diagonal=1))), floats()).module == "inner.1"


def test_a_module_whose_look_ahead_its_parent_undoes_is_not_blamed():
    def shifted(self, x):
        return self.bad(nn.functional.pad(self.good(x.mT), (1, -1))).mT

    model = Apply(shifted, good=nn.Conv1d(WIDTH, WIDTH, 3, padding=1), bad=nn.GroupNorm(2, WIDTH))
    assert finding(model, floats()).module == "bad"


def test_a_module_whose_result_is_dropped_is_not_blamed():
    aux = nn.GRU(WIDTH, WIDTH, batch_first=True, bidirectional=True)
    model = Apply(lambda m, x: (m.aux(x), m.bad(x))[1], aux=aux, bad=Conv(1, 1))
    assert finding(model, floats()).module == "bad.conv"
