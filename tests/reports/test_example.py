from causalcheck.reports.example import measured
from causalcheck.reports.matrix import Record
from causalcheck.specs.result import Column, Exhibit

RIGHT = ((1, 0, 0, 0), (0.27, 0.73, 0, 0), (0.11, 0.24, 0.65, 0), (0.07, 0.08, 0.12, 0.73))
ZERO_FILL = ((0.71, 0.1, 0.1, 0.1), (0.24, 0.65, 0.05, 0.05), (0.1, 0.22, 0.6, 0.08), RIGHT[3])


def groups(**grids):
    subjects = [Record(Column(name=name, exhibit=Exhibit(golden=grid))) for name, grid in grids.items()]
    return [(group.likeness, group.names) for group in measured(subjects)]


def test_kernels_are_grouped_by_the_fill_that_their_weights_show():
    assert groups(mine=ZERO_FILL, torch=RIGHT, jax=RIGHT, model=None) == [
        ("As with the −∞ fill", ["torch", "jax"]),
        ("As with the 0 fill", ["mine"]),
    ]


def test_a_faint_leak_is_never_grouped_with_the_right_weights():
    assert groups(faint=((1, 1e-9, 0, 0), *RIGHT[1:])) == [("Like neither fill", ["faint"])]
