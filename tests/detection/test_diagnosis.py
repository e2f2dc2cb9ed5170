import pytest

from causalcheck.backends.declare import as_kernel
from tests.detection.verdicts import explained
from tests.subjects.faulty import FAULTS

CAUSES = {
    "faulty:zero-fill": "a 0 fill",
    "faulty:no-mask": "no causal mask",
    "faulty:one-ahead": "a shifted diagonal: the mask is j <= i + 1",
    "misses-itself": "a shifted diagonal: the mask is j <= i − 1",
    "transposed": "transposed",
    "inverted": "polarity",
    "boolean-added": "added to the logits as 0 and 1",
    "prefix-ignored": "pattern is ignored",
    "with-bias": "dropped on one path",
    "chunks-unmasked": "dropped on one path",
    "selected-1e4": "a finite fill (−1e4 selected)",
    "added-100": "a finite fill (−100 added)",
    "added-1e4-in-float16": "a finite fill",
    "finite-for-padding": "a finite fill",
    "softcap-after-mask": "softcap is applied after the mask",
    "faulty:mask-after-softmax": "applied after the softmax",
    "faulty:top-left": "the diagonal is top-left",
    "bottom-right-for-top-left": "the diagonal is bottom-right",
    "window-top-left": "the window ignores the cache's offset",
    "faulty:wide-window": "window off by one",
    "window-of-whole-tiles": "window off by one: a query sees 65 keys",
    "window-rounded-to-tiles": "rounded out to a tile edge of 16",
    "window-ignored-in-decoding": "window is ignored",
    "padding-ignored-in-decoding": "key_mask is ignored",
    "segments-lost-with-window": "segment_ids is ignored",
    "tile-edge-128": "off by one at a tile edge of 128",
    "tile-start-misses-itself": "off by one at a tile edge of 512",
    "ragged-tile-dropped": "a ragged last tile of 128 keys",
    "tail-seen-by-step": "the padded tail is not masked",
    "tail-seen-past-last-key": "the padded tail is not masked",
    "blocks-skipped-by-score": "skipped by their score",
    "faulty:tiled-heads": "wrong GQA grouping",
    "values-tiled": "reads value head h % kv_heads",
    "layout-misdeclared": "check the declared layout",
    "scale-ignored": "scale is ignored",
    "backward-ignores-window": "in the backward pass alone, window is ignored",
}

# Each looks like one of the above on its smallest case, and is something else.
LOOK_ALIKES = [
    "chunks-by-query-index",
    "exponent-clamped",
    "first-query-sees-all",
    "offset-rounded-up",
    "segments-by-parity",
    "window-keeps-first-key",
]


def finding_of(name):
    return explained(as_kernel(FAULTS[name].function), FAULTS[name].clause)


@pytest.mark.parametrize("name", CAUSES)
def test_a_known_fault_gets_its_cause(name):
    assert CAUSES[name] in (finding_of(name).likely or "")


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_no_cause_is_given_unless_it_matches_exactly(name):
    assert finding_of(name).likely is None


@pytest.mark.parametrize(
    ("name", "cell", "passes"),
    [
        ("faulty:tile-edge", (1023, 1024), "at 1,024 tokens"),
        ("with-window-and-padding", (0, 1), "without window, or without key_mask"),
        ("in-float16", (0, 1), "in float32, or in bfloat16, or in float64"),
        ("at-head-size-128", (0, 1), "at head size 64"),
        ("in-grad-mode", (0, 1), "without grad"),
        ("selected-1e4", (0, 1), None),
        ("rope-one-cell", (600, 603), "at 603 tokens"),
    ],
)
def test_a_finding_names_its_cell_and_the_nearest_setting_that_passes(name, cell, passes):
    finding = finding_of(name)
    assert ((finding.query, finding.key), finding.passes) == (cell, passes)


def test_a_short_finding_is_drawn_whole():
    expected, observed, wrong = finding_of("faulty:one-ahead").heatmaps
    assert expected.values[0] == (1, 0)
    assert observed.values[0][1] > 0
    assert wrong.values == ((0, 1), (0, 0))


def test_a_long_finding_has_an_overview_and_a_zoom_on_its_cell():
    overview, *_, wrong = finding_of("faulty:tile-edge").heatmaps
    assert overview.values[1023 // overview.step][1024 // overview.step] == 1
    assert wrong.values[1023 - wrong.first_row][1024 - wrong.first_column] == 1
    assert sum(map(sum, wrong.values)) == 1
