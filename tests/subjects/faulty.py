"""Every planted fault, by the kind of mistake that it stands for. A pass of any of them is a miss."""

from causalcheck.backends.faulty import kernels
from tests.subjects.faults import arithmetic, masks, positions
from tests.subjects.faults.fault import Fault


def _built_in(clauses):
    return {
        f"faulty:{name}": Fault(clause, getattr(kernels, name.replace("-", "_")))
        for name, clause in clauses.items()
    }


KINDS = {
    "Wrong mask": masks.WRONG_MASK | _built_in({"no-mask": "golden", "one-ahead": "future-weight-zero"}),
    "Mask dropped on one path": masks.ONE_PATH | _built_in({"padding-drops-mask": "future-weight-zero"}),
    "Finite fill": arithmetic.FINITE_FILL | _built_in({"zero-fill": "golden", "finite-fill": "mask-fill"}),
    "Mask in the wrong place": arithmetic.WRONG_PLACE | _built_in({"mask-after-softmax": "rows-sum-to-one"}),
    "Cache alignment": positions.CACHE_ALIGNMENT | _built_in({"top-left": "cache-consistent"}),
    "Window": positions.WINDOW | _built_in({"wide-window": "visible-set"}),
    "Tiles": positions.TILES | _built_in({"tile-edge": "visible-set"}),
    "Padding and packing": positions.PADDING_AND_PACKING | _built_in({"packing-leak": "future-weight-zero"}),
    "Index range and stale state": positions.INDEX_RANGE,
    "GQA": positions.GQA | _built_in({"tiled-heads": "matches-reference"}),
    "Statistics over the sequence": arithmetic.STATISTICS
    | _built_in({"future-scale": "future-independence"}),
    "Backward": arithmetic.BACKWARD_PASS,
    "Strides, logits and side effects": masks.OTHER,
}

FAULTS = {name: fault for faults in KINDS.values() for name, fault in faults.items()}
