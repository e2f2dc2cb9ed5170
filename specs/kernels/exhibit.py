"""What a report shows of a kernel beside its outcomes."""

import numpy as np

from causalcheck.specs.kernels.case import Case
from causalcheck.specs.kernels.clauses.example import example_weights, fits_example
from causalcheck.specs.kernels.inputs import random_inputs
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.kernels.pictures import grid
from causalcheck.specs.kernels.plan import whole_plan
from causalcheck.specs.kernels.reference import attention
from causalcheck.specs.result import Exhibit, Sample

# Nearly every kernel takes this length. The values kept are few, as each goes into the results file.
LENGTH = 128
KEPT = np.s_[0, 0, 1::18, ::2]


def exhibit(kernel: Kernel) -> Exhibit:
    """Its weights on the golden example, and in each dtype its output on inputs that all kernels share."""
    declared = kernel.declaration
    example = next(
        (case for case in whole_plan(kernel, "quick").example_cases if fits_example(kernel, case)), None
    )
    comparable = declared.softmax and declared.pattern is None
    cases = [Case(q_len=LENGTH, kv_len=LENGTH, dtype=dtype) for dtype in declared.dtypes if comparable]
    return Exhibit(
        golden=grid(example_weights(kernel, example)) if example else None,
        samples=tuple(_sample(kernel, case) for case in cases if declared.admits(case)),
    )


def _sample(kernel: Kernel, case: Case) -> Sample:
    arrays = random_inputs(case, sharpest=1)
    values = kernel.forward(case, arrays)[KEPT]
    distance = np.abs(values - attention(case, arrays)[KEPT]).max()
    return Sample(setting=case.label, values=tuple(values.ravel().tolist()), distance=float(distance))
