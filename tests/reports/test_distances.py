import math

from causalcheck.reports.distances import distances
from causalcheck.reports.matrix import Record
from causalcheck.specs.result import Column, Exhibit, Sample


def kernel(name, values, distance, setting="float32"):
    sample = Sample(setting=setting, values=values, distance=distance)
    return Record(Column(name=name, exhibit=Exhibit(samples=(sample,))))


def test_a_distance_is_the_largest_absolute_difference():
    (table,) = distances([kernel("far", (1.0, -2.0), 2.0), kernel("near", (0.5, 0.0), 0.0)])
    assert table.peers == ["near", "far"]
    assert table.rows == [("near", 0.0, [0.0, 2.0]), ("far", 2.0, [2.0, 0.0])]


def test_samples_of_different_settings_are_not_compared():
    tables = distances([kernel("a", (1.0,), 0.0), kernel("b", (2.0,), 1.0, setting="bfloat16")])
    assert [(table.setting, table.peers) for table in tables] == [("float32", []), ("bfloat16", [])]


def test_an_output_with_nan_is_the_farthest_of_all():
    (table,) = distances([kernel("nan", (math.nan,), math.nan), kernel("far", (9.0,), 9.0)])
    assert table.rows[-1] == ("nan", math.inf, [math.inf, math.inf])


def test_a_crowd_is_compared_with_the_few_nearest_the_reference():
    (table,) = distances([kernel(f"k{n}", (float(n),), float(n)) for n in reversed(range(200))])
    assert table.peers == ["k0", "k1", "k2", "k3", "k4", "k5"]
    assert table.rows[-1] == ("k199", 199, [199, 198, 197, 196, 195, 194])
